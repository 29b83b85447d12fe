"""Reading a file or a pipe, whose format is told by its content and not by its name."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

import chardet
import polars as pl

from onlinesvc.analysis.tables.delimited import (
    LONGEST_ROW,
    Delimited,
    OnFault,
    OpenQuote,
    shows_layout,
)
from onlinesvc.analysis.tables.formats import refuse_foreign
from onlinesvc.analysis.tables.frames import as_table
from onlinesvc.analysis.tables.json_lines import JsonLines
from onlinesvc.analysis.tables.table import Table
from onlinesvc.analysis.tables.workbook import read_workbook
from onlinesvc.errors import InvalidInput

_BLOCK = 1 << 20  # bytes
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030"),  # Windows
]


def _refuse(fault: InvalidInput) -> None:
    raise fault


def read_table(path: str | os.PathLike[str]) -> Table:
    """All of a file, or of standard input for "-"."""
    with _opened(path) as (stream, source):
        data = stream.read()
    refuse_foreign(data[:_BLOCK], source)
    if data.startswith((_PARQUET, *_WORKBOOKS)):
        return _read_binary(data, source)
    if not data.isascii() or b"\r" in data or b"\0" in data:
        data = b"".join(_as_utf8(iter([data]), source))
    parser = _parser(data, source, _refuse)
    table = parser.table(data[parser.offset :], parser.first_line)
    table.notes += parser.closing_notes()
    return table


def read_pieces(path: str | os.PathLike[str], on_fault: OnFault = _refuse) -> Iterator[Table]:
    """The rows of CSV or JSON Lines as they arrive, in bounded memory. Other formats come whole.

    Together they are the rows of `read_table`. A last piece may have notes and no rows. A line
    that is no row is an error, unless `on_fault` takes that error and returns.
    """
    with _opened(path) as (stream, source):
        first = stream.read1(_BLOCK)
        refuse_foreign(first, source)
        if first.startswith((_PARQUET, *_WORKBOOKS)):
            yield _read_binary(first + stream.read(), source)
            return
        blocks = _as_utf8(chain([first], iter(partial(stream.read1, _BLOCK), b"")), source)
        parser, held, line = None, b"", 1
        for block in chain(blocks, [None]):
            held += block or b""
            end = len(held) if block is None else held.rfind(b"\n") + 1
            if parser is None and (block is None or _is_json(held) or shows_layout(held[:end])):
                parser = _parser(held[:end] or held, source, on_fault)
                held, end, line = held[parser.offset :], end - parser.offset, parser.first_line
            if parser and end:
                try:
                    piece = parser.table(held[:end], line)
                except OpenQuote:
                    if block is None or len(held) > LONGEST_ROW:
                        raise
                    continue
                held, line = held[end:], line + held.count(b"\n", 0, end)
                if len(piece):
                    yield piece
            if len(held) > LONGEST_ROW:
                raise InvalidInput(f"{source}, line {line}: longer than {LONGEST_ROW >> 20} MB")
        if parser and (notes := parser.closing_notes()):
            last = parser.table(b"", line)
            last.notes += notes
            yield last


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[io.BufferedIOBase, str]]:
    source = "standard input" if path == "-" else os.fspath(path)
    with ExitStack() as stack:
        stream = cast(
            io.BufferedIOBase,
            sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb")),
        )
        if not isinstance(stream, io.BufferedReader):
            stream = io.BufferedReader(cast(io.RawIOBase, stream))
            stack.callback(stream.detach)
        if stream.peek(2).startswith(_GZIP):
            stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
        try:
            yield stream, source
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidInput(f"{source} is damaged or cut short: {error}") from None


def _read_binary(data: bytes, source: str) -> Table:
    if not data.startswith(_PARQUET):
        return read_workbook(data, source)
    try:
        return as_table(pl.read_parquet(data), source, first_row=1)
    except pl.exceptions.PolarsError as error:
        raise InvalidInput(f"{source} cannot be read as Parquet: {error}") from None


def _as_utf8(blocks: Iterator[bytes], source: str) -> Iterator[bytes]:
    """Blocks of text in UTF-8, with "\\n" for every line end."""
    first = next(blocks)
    found = chardet.detect(first, max_bytes=len(first) + 1, include_encodings=_ENCODINGS)
    encoding = "utf-8" if found["encoding"] == "ascii" else found["encoding"]
    if encoding is None:
        raise InvalidInput(f"{source} is not text, Parquet or a workbook; save it as CSV in UTF-8")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    try:
        for block in chain([first], blocks):
            yield decoder.decode(block).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise InvalidInput(f"{source} is in no one encoding ({error}); save it in UTF-8") from None


def _is_json(data: bytes) -> bool:
    return bool(re.match(rb"(\s*(#|//|```)[^\n]*\n)*+\s*\{", data))


def _parser(data: bytes, source: str, on_fault: OnFault) -> Delimited | JsonLines:
    return JsonLines(source, on_fault) if _is_json(data) else Delimited(data, source, on_fault)
