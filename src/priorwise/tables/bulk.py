"""Parsing a text file's rows all at once, which is many times faster than checking them one by one."""

import io
import re
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pandas as pd

from priorwise.arrays import Flags, Ints
from priorwise.tables.grid import Grid
from priorwise.tables.layout import Row, summary_label

BLOCK = 2**17


def parse_in_bulk(grid: Grid, file: BinaryIO, start: int, separator: str) -> pd.DataFrame | None:
    """The table from byte `start` on, or None if some row needs a closer look."""
    if separator != " " and (table := _parse_directly(grid, file, start, separator)) is not None:
        return table
    file.seek(start)
    width = grid.named
    if (tidy := _tidied(file, separator, width)) is None:
        return None
    head = [Row(line, cells[:width]) for line, cells in grid.head]
    return _parse_directly(replace(grid, headers=grid.headers[:width], head=head), tidy, 0, separator)


def _tidied(file: BinaryIO, separator: str, width: int) -> BinaryIO | None:
    """With plain line ends and no spare separators, unless a line has something past `width` fields."""
    tidy = io.BytesIO()
    while block := file.read(BLOCK) + file.readline():
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\n") + b"\n"
        codes = np.frombuffer(block, np.uint8)
        ends, quoted = codes == ord("\n"), _odd_so_far(codes == ord('"'))
        if (ends & quoted).any():
            return None
        marks = (codes == ord(separator)) & ~quoted
        if separator == " ":
            # Of a run of spaces the last separates, unless the run starts or ends its line.
            kept = np.flatnonzero(~(marks & np.roll(marks | ends, -1)))
            codes, ends, marks = codes[kept], ends[kept], marks[kept]
            spare = marks & np.roll(ends, 1)
        else:
            spare = np.zeros_like(marks)
        fields = np.cumsum(marks & ~spare, dtype=np.int32)
        beyond = fields - np.maximum.accumulate(fields * ends) >= width
        if (beyond & ~marks).any():
            return None
        tidy.write(codes[~(spare | beyond)].tobytes())
    return tidy


def _parse_directly(grid: Grid, file: BinaryIO, start: int, separator: str) -> pd.DataFrame | None:
    """The table, if each line from `start` is empty or one full row."""
    first = grid.head[0]
    if len(first.cells) != len(grid.headers):
        return None
    table = _parse_full_lines(
        grid, file, start, separator, lambda count: range(first.line, first.line + count)
    )
    # A row of bare separators is not a row with missing values, and only the whole line can tell.
    if table is not None and not (
        all(table[name].hasnans for name in table) and table.isna().all(axis=1).any()
    ):
        return table
    file.seek(start)
    parts = re.split(rf'\n(?:[ \r{separator}]|"")*+(?=\n|\Z)'.encode(), file.read())
    empty = np.cumsum([part.count(b"\n") + 1 for part in parts[:-1]], dtype=int)
    return _parse_full_lines(
        grid,
        io.BytesIO(b"".join(parts)),
        0,
        separator,
        lambda count: first.line + np.delete(np.arange(count + len(empty)), empty),
    )


def _parse_full_lines(
    grid: Grid, file: BinaryIO, start: int, separator: str, number: Callable[[int], range | Ints]
) -> pd.DataFrame | None:
    """None unless each line is one row of data. `number` gives the line numbers of so many rows."""
    file.seek(max(start, file.seek(0, io.SEEK_END) - BLOCK))
    tail = file.read()
    trimmed = tail.rstrip(b"\r\n")
    last = trimmed.rpartition(b"\n")[2].decode(errors="ignore")
    cells = last.replace('"', "").split(separator)
    if summary_label(cells) or not "".join(cells).strip():
        return None
    file.seek(start)
    breaks, separators, padded = _survey(file, separator)
    count = breaks + 1 - tail.count(b"\n", len(trimmed))
    # The parser refuses a long row, so with the right total no row is short either.
    if separators != count * (len(grid.headers) - 1):
        return None
    file.seek(start)
    try:
        return grid.parse(file, separator, number(count), padded)
    except pd.errors.ParserError:
        return None


def _survey(file: BinaryIO, separator: str) -> tuple[int, int, bool]:
    """How many line breaks, how many separators outside quotes, and whether a space precedes a quote."""
    breaks = separators = 0
    padded = inside = False
    previous = b""
    while block := file.read(BLOCK):
        codes = np.frombuffer(block, np.uint8)
        found = codes == ord(separator)
        if inside or b'"' in block:
            quotes = codes == ord('"')
            padded = padded or (b" " in block and bool((quotes[1:] & (codes[:-1] == ord(" "))).any()))
            quoted = _odd_so_far(quotes) ^ inside
            inside = bool(quoted[-1])
            found &= ~quoted
        padded = padded or previous + block[:1] == b' "'
        previous = block[-1:]
        separators += int(np.count_nonzero(found))
        breaks += int(np.count_nonzero(codes == ord("\n")))
    return breaks, separators, padded


def _odd_so_far(flags: Flags) -> Flags:
    """np.logical_xor.accumulate, 64 flags at a time."""
    packed = np.packbits(flags, bitorder="little").tobytes()
    words = np.frombuffer(packed + bytes(-len(packed) % 8), "<u8").copy()
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return np.unpackbits(words.view(np.uint8), count=len(flags), bitorder="little").view(bool)
