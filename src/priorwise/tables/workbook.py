"""A sheet of an Excel or OpenDocument workbook, read by the same rules as a text file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile

import pandas as pd

from priorwise.errors import DataError
from priorwise.tables.columns import spell
from priorwise.tables.extras import reader_of
from priorwise.tables.grid import Grid
from priorwise.tables.layout import HEAD_ROWS, Row, find_header, not_empty
from priorwise.tables.names import Request, fold, match_columns
from priorwise.tables.units import is_units_row

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# The first and the last row and column of merged cells.
Span: TypeAlias = tuple[tuple[int, int], tuple[int, int]]


def read_workbook(path: Path, sheet: str | None, request: Request) -> pd.DataFrame:
    is_open = path.suffix.lower() == ".ods"
    with reader_of(path, "Excel", "python_calamine") as calamine, calamine.load_workbook(path) as book:
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        else:
            shown = [book.sheet_names[match_columns(book.sheet_names, [sheet], kind="sheet")[sheet]]]
        sheets, spans = {}, _spans(path) if is_open else {}
        for name in shown:
            found = book.get_sheet_by_name(name, load_merged_cells=not is_open)
            sheets[name] = _rows(found, spans.get(name, []) if is_open else found.merged_cell_ranges)
    rows = _only_table(path, {name: rows for name, rows in sheets.items() if rows}, request)
    header, *body = rows[find_header(rows[:HEAD_ROWS], request) :]
    body = body[is_units_row(body[:HEAD_ROWS], "row") :]
    headers = [cell.strip() for cell in header.cells]
    return Grid(headers, body[:HEAD_ROWS], request, mark=".", unit="row").parse_rows(body)


def _rows(sheet: Any, merged: Sequence[Span]) -> list[Row]:
    # An error such as #DIV/0! keeps its text, so that it does not pass for an empty cell.
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = [[spell(getattr(cell, "value", cell)) for cell in row] for row in values]
    # A label that is merged down over its group's rows is stored in the first of them only.
    for (top, left), (bottom, _) in merged:
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return list(not_empty(Row(number, row) for number, row in enumerate(cells, 1)))


def _spans(path: Path) -> dict[str, list[Span]]:
    """The merged cells of each sheet of an OpenDocument file, which the reading library does not give."""
    with ZipFile(path) as archive:
        content = archive.read("content.xml")
    spans: dict[str, list[Span]] = {}
    if not re.search(rb'number-rows-spanned="(?!1")', content):
        return spans
    for table in ElementTree.fromstring(content).iter(f"{_TABLE}table"):
        top, own = 0, spans.setdefault(table.attrib[f"{_TABLE}name"], [])
        for row in table.iter(f"{_TABLE}table-row"):
            left = 0
            for cell in row:
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    own.append(((top, left), (top + height - 1, left)))
                left += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            top += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return spans


def _only_table(path: Path, sheets: dict[str, list[Row]], request: Request) -> list[Row]:
    """The one sheet that has anything in it, or else the one that has the columns."""
    if len(sheets) <= 1:
        return next(iter(sheets.values()), [])
    wanted = set(map(fold, request.columns or ()))
    fitting = [
        name
        for name, rows in sheets.items()
        if any(wanted <= set(map(fold, row.cells)) for row in rows[:HEAD_ROWS])
    ]
    if len(fitting) == 1:
        return sheets[fitting[0]]
    problem = "several sheets that could hold the data" if fitting else "no sheet with all of the columns"
    names = fitting or list(sheets)
    raise DataError(
        f"{path.name!r} has {problem}. Name one of {', '.join(map(repr, names[:20]))}, "
        f"as in '{path.name}#{names[0]}'."
    )
