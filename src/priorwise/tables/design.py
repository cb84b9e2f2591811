"""A formula and a table to the arrays that a model needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorwise.arrays import Floats, Ints
from priorwise.errors import DataError, FormulaError
from priorwise.tables.columns import Factor, has_codes
from priorwise.tables.formula import Formula, GroupEffects, parse_formula
from priorwise.tables.matrix import model_matrix
from priorwise.tables.sample import Sample
from priorwise.tables.variables import Plain, label_of

MAX_GROUPS = 5_000_000


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Correlated effects that vary by group: row i adds `values[i] @ effects[codes[i]]`."""

    group: str
    codes: Ints
    levels: tuple[str, ...]
    names: tuple[str, ...]
    values: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """A model's arrays, over the complete rows. None shares memory with the table.

    `response` is (n, 2) for cbind(), and indexes `response_levels` for a text outcome. `terms` gives
    each term's columns of `fixed`, and leaves out the intercept, which is column 0. `rows` are the
    positions in the table that were kept, and `missing` counts the gaps in each column that has any.
    """

    formula: Formula
    response: Floats | None
    response_name: str | None
    response_levels: tuple[str, ...] | None
    fixed: Floats
    names: tuple[str, ...]
    terms: Mapping[str, tuple[int, ...]]
    has_intercept: bool
    offset: Floats | None
    random: tuple[RandomTerm, ...]
    rows: Ints
    n_dropped: int
    missing: Mapping[str, int]


def build_design(formula: Formula | str, frame: pd.DataFrame) -> Design:
    """Evaluate the formula on the rows of `frame` that have every value that it needs."""
    if not isinstance(formula, Formula):
        formula = parse_formula(formula)
    sample = Sample(formula, frame)
    response, name, levels = _response(formula, sample)
    fixed = model_matrix(formula.fixed, sample)
    random = tuple(term for effects in formula.random for term in _random_terms(effects, sample))
    _check_distinct(formula, random)
    return Design(
        formula=formula,
        response=response,
        response_name=name,
        response_levels=levels,
        fixed=fixed.values,
        names=fixed.names,
        terms=fixed.terms,
        has_intercept=formula.fixed.intercept,
        offset=np.sum([sample.numbers(node) for node in formula.offsets], axis=0)
        if formula.offsets
        else None,
        random=random,
        rows=sample.rows,
        n_dropped=len(frame) - sample.size,
        missing=sample.missing,
    )


def _response(formula: Formula, sample: Sample) -> tuple[Floats | None, str | None, tuple[str, ...] | None]:
    if formula.left is None:
        return None, None, None
    match formula.response:
        case [Plain(_, successes), Plain(_, failures)]:
            counts = np.column_stack([sample.numbers(successes), sample.numbers(failures)])
            return counts, label_of(formula.left), None
    (variable,) = formula.response
    values = sample.value(variable)
    if isinstance(values, Factor):
        # A rating from SPSS or Stata is a number, even with a label on every point.
        if (
            len(values.levels) > 2
            and isinstance(variable, Plain)
            and has_codes(sample.series[variable.label])
        ):
            return sample.numbers(variable.node), variable.label, None
        return values.codes.astype(float), variable.label, values.levels
    return values.copy(), variable.label, None


def _random_terms(term: GroupEffects, sample: Sample) -> Iterator[RandomTerm]:
    group, factor = ":".join(term.grouping), sample.groups(term.grouping)
    if len(factor.levels) < 2:
        raise DataError(
            f"{group!r} has only one group ({factor.levels[0]!r}) in the complete rows, and variation "
            "between groups needs at least two. Check that this is the column that labels the groups."
        )
    if len(factor.levels) > MAX_GROUPS:
        raise DataError(
            f"{group!r} has {len(factor.levels):,} groups, and the limit is {MAX_GROUPS:,}. Check that this "
            "is the column that labels the groups, or fit a sample of them."
        )
    values, names, _ = model_matrix(term.effects, sample)
    blocks = [slice(None)] if term.correlated else [slice(j, j + 1) for j in range(len(names))]
    for block in blocks:
        yield RandomTerm(group, factor.codes, factor.levels, names[block], values[:, block])


def _check_distinct(formula: Formula, random: tuple[RandomTerm, ...]) -> None:
    seen = set()
    for term in random:
        for name in term.names:
            key = (name, *sorted(term.group.split(":")))
            if key in seen:
                raise FormulaError(
                    f"In {formula.text!r}, {name} varies by {term.group} twice. Keep it in one group term: "
                    f"(x | {term.group}) includes an intercept, and (0 + x | {term.group}) does not."
                )
            seen.add(key)
