"""A row of units, or a second header, between the column names and the data."""

import re
from collections.abc import Sequence

from priorwise.errors import DataError
from priorwise.tables.cells import is_missing_number, looks_numeric
from priorwise.tables.layout import Row

_UNIT = re.compile(
    r"[\[(].+[\])]|.*/\s*\d*[^\W\d].*|[%‰]|°[CF]?|[kdcmµμunp]?(g|l|m|mol|s|iu)|mmhg"
    r"|(h|hr|hour|min|minute|sec|second|d|day|wk|week|mo|month|y|yr|year|point|percent|lb)s?",
    re.IGNORECASE,
)


def is_units_row(rows: Sequence[Row], unit: str = "line") -> bool:
    """Whether the first row has units, and no numbers, over the columns of numbers. Refuses other words."""
    if len(rows) < 2:
        return False
    cells, words = [cell.strip() for cell in rows[0].cells], []
    if any(map(looks_numeric, cells)):
        return False
    for place, cell in enumerate(cells):
        below = [row.cells[place].strip() for row in rows[1:] if place < len(row.cells)]
        below = [value for value in below if not is_missing_number(value)]
        if not is_missing_number(cell) and 2 * sum(map(looks_numeric, below)) > len(below):
            words.append(cell)
    # A dash stands for no unit. With nothing else beside its words, a row cannot be data.
    rest = [cell for cell in cells if cell not in words]
    is_bare = bool(rest) and not "".join(rest).strip("-–—")
    if is_bare or any(map(_UNIT.fullmatch, words)):
        return True
    if len(set(words)) > 1:
        raise DataError(
            f"{unit.capitalize()} {rows[0].line} has words ({words[0][:40]!r}, {words[1][:40]!r}) where the "
            "rows below have numbers, so it looks like a second header or a row of units. Delete it."
        )
    return False
