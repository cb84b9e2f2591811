"""Text files, as people, spreadsheets and NONMEM save them."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, TypeAlias

import pandas as pd
from charset_normalizer import from_bytes

from priorwise.errors import DataError
from priorwise.tables.bulk import BLOCK, parse_in_bulk
from priorwise.tables.cells import decimal_mark
from priorwise.tables.grid import Grid
from priorwise.tables.layout import HEAD_ROWS, Row, find_header, not_empty, usual_width
from priorwise.tables.names import Request
from priorwise.tables.units import is_units_row

# A tie goes to the earlier one: the commas in a file of semicolons are decimal marks.
_SEPARATORS = "\t;|,"

# Opens the file afresh, as UTF-8.
_Opener: TypeAlias = Callable[[], BinaryIO]


def read_delimited(path: Path, request: Request) -> pd.DataFrame:
    opener = _as_utf8(path)
    heads = {mark: list(islice(_rows(opener, mark, strict=False), HEAD_ROWS)) for mark in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda mark: usual_width(heads[mark])[1])
    position = find_header(heads[separator], request)
    if not request.recognised(heads[separator][position].cells):
        spaced = list(islice(_rows(opener, " ", strict=False), HEAD_ROWS))
        if _is_spaced(spaced, heads[separator], request):
            separator, heads[" "], position = " ", spaced, find_header(spaced, request)
    header, *first = heads[separator][position:]
    if is_units_row(first):
        position, first = position + 1, first[1:]
    headers = [cell.strip() for cell in header.cells]
    lines = list(islice(_lines(opener), first[0].line - 1 if first else header.line))

    # An unquoted decimal comma, or a space in a label, also gives one field too many. R quotes its names.
    quoted = lines[header.line - 1].startswith('"')
    if (quoted or separator not in ", ") and _has_row_names(len(headers), first):
        headers.insert(0, "")
    places = request.places(headers)
    labels = {places[name] for name in request.text if name in places}
    mark = decimal_mark(cell for row in first for i, cell in enumerate(row.cells) if i not in labels)
    grid = Grid(headers, first, request, mark or ("," if separator == ";" else "."))

    with opener() as file:
        start = _skip_bom(file) + len("".join(lines).encode())
        table = parse_in_bulk(grid, file, start, separator) if first else None
    return grid.parse_rows(islice(_rows(opener, separator), position + 1, None)) if table is None else table


def _is_spaced(spaced: list[Row], separated: list[Row], request: Request) -> bool:
    """Whether the first rows make a table when split at runs of spaces, and not at the likeliest mark."""
    header, width = spaced[find_header(spaced, request)].cells, usual_width(spaced)[0]
    if min(width, len(header)) < 2 or any(mark in cell for cell in header for mark in _SEPARATORS):
        return False
    if request.recognised(header):
        return True
    return width == len(header) and 2 * usual_width(separated)[1] < len(separated)


def _as_utf8(path: Path) -> _Opener:
    # Most files can be parsed where they lie, which saves holding them in memory.
    if path.is_file() and _is_utf8(path):
        return lambda: path.open("rb")
    match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in (text := str(match)):
        raise DataError(
            f"{path.name!r} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8', or give it "
            "the ending of its real format: .xlsx, .sav, .dta or .parquet."
        )
    return partial(io.BytesIO, text.encode())


def _is_utf8(path: Path) -> bool:
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            if not block.isascii():
                block += file.readline()
                try:
                    block.decode()
                except UnicodeDecodeError:
                    return False
            if b"\0" in block:
                return False
    return True


def _skip_bom(file: BinaryIO) -> int:
    return file.seek(len(codecs.BOM_UTF8) * (file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8))


def _lines(opener: _Opener) -> Iterator[str]:
    with io.TextIOWrapper(opener(), encoding="utf-8-sig", newline="") as text:
        yield from text


def _rows(opener: _Opener, separator: str, strict: bool = True) -> Iterator[Row]:
    """The rows that are not empty, each with the line that it starts on."""
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        yield from map(_unpadded, _lines(opener)) if separator == " " else _lines(opener)
        ended = True

    def numbered() -> Iterator[Row]:
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                # Only an open quote makes the reader look past the last line for the end of a row.
                if ended and strict:
                    raise _open_quote(line)
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error:
            if strict:
                raise _open_quote(line) from None

    return not_empty(numbered())


def _unpadded(line: str) -> str:
    """A line of columns between spaces, in which NONMEM's header `# ID` is one name."""
    return re.sub("^# +", "#", line.strip()) + "\n"


def _open_quote(line: int) -> DataError:
    return DataError(f"Line {line} opens a quotation mark that is not closed. Close it or remove it.")


def _has_row_names(width: int, rows: list[Row]) -> bool:
    """R's write.table gives each row a distinct first field that has no header."""
    longer = all(len(row.cells) == width + 1 for row in rows)
    return (
        longer and any(row.cells[-1].strip() for row in rows) and len({r.cells[0] for r in rows}) == len(rows)
    )
