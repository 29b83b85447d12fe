"""Formats that hold tables and are not read, so that a refusal can name them."""

import re

from onlinesvc.errors import InvalidInput

_AS_CSV = "save it as CSV or Parquet"
_UNPACK = "unpack it, or compress it with gzip"
_FOREIGN = [
    (rb"(?i)(\s*%[^\n]*\n)*+\s*@relation\s", "an ARFF file", _AS_CSV),
    (rb"\s*\[\s*[{\[]", "a JSON array", "write one object on each line (JSON Lines)"),
    (rb"(?i)\s*<(\?xml|!doctype|html|table)", "HTML or XML", _AS_CSV),
    (rb"[-+]?[\d.]+( \d+:[-+.\de]+)+ ?\r?\n", "a LIBSVM file", _AS_CSV),
    (rb"ARROW1\0|FEA1\0", "a Feather (Arrow) file", _AS_CSV),
    (rb"SQLite format 3\0", "a SQLite database", _AS_CSV),
    (rb"\x89HDF", "an HDF5 file", _AS_CSV),
    (rb"\x93NUMPY", "a NumPy array", _AS_CSV),
    (rb"\x80[\x04\x05]\x95", "a pickle", _AS_CSV),
    (rb"(RDX\d\n)?X\n\0", "an R data file", _AS_CSV),
    (rb"<stata_dta>", "a Stata file", _AS_CSV),
    (rb"\$FL[23]@", "an SPSS file", _AS_CSV),
    (rb"BZh\d1AY", "compressed with bzip2", _UNPACK),
    (rb"\xfd7zXZ", "compressed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    (rb"(?s)PK\x03\x04.{26}[\w ./-]+\.(csv|tsv|txt|jsonl)", "a ZIP archive", _UNPACK),
]


def refuse_foreign(head: bytes, source: str) -> None:
    """Raise an error if a file starts as one of these formats does."""
    for start, name, advice in _FOREIGN:
        if re.match(start, head.removeprefix(b"\xef\xbb\xbf")):
            raise InvalidInput(f"{source} is {name}; {advice}")
