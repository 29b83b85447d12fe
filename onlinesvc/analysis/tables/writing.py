"""Writing files whole or not at all."""

import gzip
import os
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from onlinesvc.analysis.tables.cells import defuse
from onlinesvc.analysis.tables.frames import as_column
from onlinesvc.errors import InvalidInput


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete. "-" is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        return
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe must stay one
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InvalidInput(f"cannot write {path}: there is no folder {Path(path).parent}")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_table(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """Write Parquet, TSV or CSV, by the extension; `.gz` compresses. NaN and None are absent."""
    frame = pl.DataFrame({name: as_column(values, name) for name, values in columns.items()})
    ending = os.fspath(path).lower()
    if ending.endswith((".xlsx", ".xls", ".ods", ".json", ".jsonl")):
        raise InvalidInput(f"cannot write {path}: end its name in .csv, .tsv or .parquet")
    with replacing(path) as file:
        if ending.endswith((".parquet", ".pq")):
            frame.write_parquet(file)
            return
        frame = frame.with_columns(defuse(c) for c in frame if c.dtype == pl.String)
        frame.columns = defuse(pl.Series(frame.columns, dtype=pl.String)).to_list()
        separator = "\t" if ending.removesuffix(".gz").endswith(".tsv") else ","
        # Quotes keep a ";=..." inside a cell from starting a new one where ";" is the separator.
        if ending.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file) as packed:
                text = frame.write_csv(separator=separator, quote_style="non_numeric")
                packed.write(text.encode())
        else:
            frame.write_csv(file, separator=separator, quote_style="non_numeric")
