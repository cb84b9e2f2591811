"""The rows under a header to typed columns, through the parser of pandas."""

import csv
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from priorwise.arrays import Ints
from priorwise.errors import DataError
from priorwise.tables.cells import MISSING, Cells, interpret, to_labels
from priorwise.tables.layout import Row, only_data, rectangular
from priorwise.tables.names import Request

_WORD = 8
_LONGEST_PACKED = 64
# Multiplying by an odd number spreads similar labels over a hash table, and can be undone.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_UNMIXER = np.uint64(pow(int(_MIXER), -1, 2**64))


@dataclass(frozen=True)
class Grid:
    """`head` is the first rows of data, `mark` the decimal mark, and `unit` what messages call a row."""

    headers: list[str]
    head: list[Row]
    request: Request
    mark: str
    unit: str = "line"

    @property
    def named(self) -> int:
        """How many columns there are, up to the last that has a name."""
        return max(i for i, header in enumerate(self.headers, 1) if header or i == 1)

    def parse_rows(self, rows: Iterable[Row]) -> pd.DataFrame:
        """Check each row, and write it out again for the parser."""
        lines, text = [], io.StringIO()
        writer = csv.writer(text)
        for row in rectangular(only_data(rows, self.unit), len(self.headers), self.named):
            lines.append(row.line)
            writer.writerow(row.cells)
        if not lines:
            raise DataError("The file has column names but no rows of data. Check that it was saved whole.")
        return self.parse(io.BytesIO(text.getvalue().encode()), ",", lines)

    def parse(
        self, file: BinaryIO, separator: str, lines: Sequence[int] | Ints, padded: bool = False
    ) -> pd.DataFrame:
        """Parse one row for each of `lines`, or raise ParserError. `padded`: spaces may precede quotes."""
        start, index = file.tell(), pd.Index(lines, name=self.unit)

        def read(**options: Any) -> pd.DataFrame:
            file.seek(start)
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                raw: pd.DataFrame = pd.read_csv(
                    file,
                    sep=separator,
                    decimal=self.mark,
                    header=None,
                    na_values=list(MISSING),
                    keep_default_na=False,
                    skipinitialspace=padded,
                    **options,
                )
            if len(raw) != len(index):
                raise pd.errors.ParserError("The rows are not one to a line.")
            raw.index = index
            return raw

        places = self.request.places(self.headers)
        labels = {place for name, place in places.items() if name in self.request.text}
        # Unused columns are cut to one byte. With `usecols` the parser would let long rows pass.
        unused = dict.fromkeys(set(range(len(self.headers))) - set(places.values()), "S1")
        raw = read(dtype=unused | {place: self._label_type(place) for place in labels})
        coded = {place: _coded(raw[place]) for place in places.values() if raw[place].dtype.kind not in "fiu"}
        if again := [place for place, cells in coded.items() if cells is None]:
            text = read(usecols=again, dtype=object)
            coded |= {place: _coded(text[place]) for place in again}
        columns: dict[str, Any] = {}
        for name, place in places.items():
            if (cells := coded.get(place)) is None:
                columns[name] = raw[place]
            elif place in labels:
                columns[name] = to_labels(name, cells, index)
            else:
                columns[name] = interpret(name, cells, index, self.mark)
        return pd.DataFrame(columns, index=index, copy=False)

    def _label_type(self, place: int) -> str:
        """Labels are read as bytes of a fixed width, which is much faster than a string for each row."""
        longest = max(
            (len(row.cells[place].encode()) for row in self.head if place < len(row.cells)), default=0
        )
        # Later labels tend to be longer: room for two more digits, or for a longer name.
        room = longest + 2 if longest < 2 * _WORD else 2 * longest
        return f"S{-(-room // _WORD) * _WORD}" if room <= _LONGEST_PACKED else "object"


def _coded(column: "pd.Series[Any]") -> Cells | None:
    """The distinct cells of a column that is not numbers, or None if it must be read again as text."""
    if column.dtype.kind == "S":
        return _unpack(np.ascontiguousarray(column.to_numpy()))
    codes, distinct = column.array.factorize()
    spellings = distinct.tolist()
    # The parser works in blocks, and may have taken some of them for numbers.
    return Cells.of(codes, spellings) if all(isinstance(cell, str) for cell in spellings) else None


def _unpack(cells: NDArray[np.bytes_]) -> Cells | None:
    """None if a label may have been cut short, or if two have the same hash."""
    words = cells.view(np.uint64).reshape(len(cells), -1)
    keys = words[:, 0] * _MIXER
    for word in words.T[1:]:
        keys ^= keys >> np.uint64(32)
        keys += word
        keys *= _MIXER
    codes, distinct = pd.factorize(keys, size_hint=min(len(keys), 2**16))
    if words.shape[1] == 1:
        distinct = distinct * _UNMIXER
    else:
        examples = np.empty(len(distinct), np.intp)
        examples[codes] = np.arange(len(codes))
        distinct = words[examples]
        blocks = (slice(start, start + 4096) for start in range(0, len(codes), 4096))
        if not all(np.array_equal(distinct.take(codes[rows], axis=0), words[rows]) for rows in blocks):
            return None
    labels = distinct.view(cells.dtype).ravel()
    if np.strings.str_len(labels).max() == cells.itemsize:
        return None
    return Cells.of(codes, map(bytes.decode, labels.tolist()))
