"""A file's column of text to numbers or labels: missing values, decimal marks and slips of the pen."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorwise.arrays import Floats, Ints
from priorwise.errors import DataError
from priorwise.tables.columns import from_text, locate
from priorwise.tables.spelling import check_spelling, tidy

MISSING = frozenset(
    {"", ".", "-", "--", "–", "—", "?", "NaN", "nan", "NAN", "NULL", "null", "#NULL!", "\\N"}
    | {"NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>"}
)
# Among labels these can be real, as in a treatment called "None". `.a` to `.z` are Stata's.
_MISSING_NUMBER = re.compile(r"none|missing|null|nan?|n/a|\.\.+|\.[a-z]", re.IGNORECASE)
_TRUTH = {"true": 1.0, "false": 0.0}
_SIGNS_AND_SPACES = str.maketrans("−–\u00a0\u202f\u2009’－．", "--   '-.")
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"
    )
    for mark, other in _OTHER_MARK.items()
}
# A number with a decoration, such as 12%, $5 or <0.1, shows that the column is meant to be numeric.
_NUMBER_LIKE = re.compile(r"[-+<>≤≥~='($€£¥ ]*[\d.,]*\d[\d., ']*(?:[eE][-+]?\d+)?[-%$€£*) ]*")


class Cells(NamedTuple):
    """A column as codes into its trimmed spellings, so that each is examined once. Blank is missing."""

    codes: Ints
    spellings: list[str]

    @classmethod
    def of(cls, codes: Ints, spellings: Iterable[str]) -> "Cells":
        cells = list(map(str.strip, spellings))
        return cls(codes, cells if MISSING.isdisjoint(cells) else ["" if c in MISSING else c for c in cells])


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell.translate(_SIGNS_AND_SPACES)))


def is_missing_number(cell: str) -> bool:
    return cell in MISSING or bool(_MISSING_NUMBER.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells can only be read with: 0,5 says a comma, but 1,500 says nothing."""
    lead = 0
    for cell in cells:
        if "." in cell or "," in cell:
            plain = cell.strip().translate(_SIGNS_AND_SPACES)
            lead += bool(_NUMBER["."].fullmatch(plain)) - bool(_NUMBER[","].fullmatch(plain))
    return None if lead == 0 else "." if lead > 0 else ","


def _are_bands(cells: list[str]) -> bool:
    """Counts with an open top, as in 0, 1, 2, 3+ children, are categories."""
    bands = set(filter(None, cells))
    tops = [band for band in bands if not band.isdecimal()]
    return len(bands) <= 10 and len(tops) == 1 and bool(re.fullmatch(r"\d+\+", tops[0]))


def to_labels(name: str, column: Cells, index: "pd.Index[Any]") -> "pd.Categorical[str]":
    factor = from_text(column.codes, tidy(column.spellings))
    check_spelling(name, factor, index)
    return factor.categorical()


def interpret(name: str, column: Cells, index: "pd.Index[Any]", mark: str) -> "Floats | pd.Categorical[str]":
    """Numbers, if most cells look like numbers, or else labels. `mark` is the file's decimal mark."""
    codes, labels = column
    cells = ["" if _MISSING_NUMBER.fullmatch(cell) else cell.translate(_SIGNS_AND_SPACES) for cell in labels]
    if all(cell.lower() in _TRUTH for cell in cells if cell):
        return np.array([*(_TRUTH.get(cell.lower(), np.nan) for cell in cells), np.nan])[codes]
    filled = np.array([*map(bool, cells), False])[codes]
    numeric = np.array([*(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells), False])[codes]
    if 2 * np.count_nonzero(numeric) <= np.count_nonzero(filled) or _are_bands(cells):
        return to_labels(name, column, index)

    def refuse(flags: list[bool], problem: str) -> None:
        if any(flags):
            position = int(np.argmax(np.array([*flags, False])[codes]))
            value, place = labels[codes[position]], locate(index, position)
            raise DataError(f"Column {name!r} holds numbers, but {value!r} in {place} {problem}.")

    own_mark = decimal_mark(cells)
    mark = own_mark or mark
    other = _OTHER_MARK[mark]
    refuse(
        [bool(cell) and not _NUMBER[mark].fullmatch(cell) for cell in cells],
        f"is not a plain number with {mark!r} as its decimal mark. Correct it, leave the cell empty if the "
        f"value is missing, or write factor({name}) if the column holds categories",
    )
    if own_mark is None:
        refuse(
            [other in cell for cell in cells],
            "could have a decimal mark or a thousands separator. Save the file without thousands "
            f"separators, and with {mark!r} as its decimal mark",
        )
    plain = str.maketrans(mark, ".", f"{other} '")
    return np.array([*(float(cell.translate(plain) or "nan") for cell in cells), np.nan])[codes]
