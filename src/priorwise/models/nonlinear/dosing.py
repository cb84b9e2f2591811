"""From dosing records to the doses that each observation has behind it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from priorwise.arrays import Flags, Floats, Ints
from priorwise.errors import DataError
from priorwise.models.nonlinear.compartments import Doses, Route
from priorwise.models.nonlinear.events import Events, refuse

# Separate terms behind one observation. Equal doses at equal intervals make a single term.
MAX_TERMS = 1000
# Times this close, as a share of the dosing interval, are the same time.
SAME = 1e-9
# Up to this many doses cost less one by one than as a geometric series.
SHORT = 4


@dataclass
class _Train:
    """Equal doses at equal intervals: those on `rows`, then `additional` more."""

    route: Route
    amount: float
    rate: float
    start: float
    interval: float
    additional: float
    is_steady: bool
    rows: list[int] = field(default_factory=list)

    def absorbs(self, other: "_Train") -> bool:
        same = (self.route, self.amount, self.rate) == (other.route, other.amount, other.rate)
        if not same or self.additional or other.is_steady or not self.amount:
            return False
        interval = self.interval or other.start - self.start
        if abs(self.start + len(self.rows) * interval - other.start) >= SAME * interval:
            return False
        if other.additional and other.interval != interval:
            return False
        self.interval, self.additional = interval, other.additional
        self.rows += other.rows
        return True

    def terms(self, rows: Ints, times: Floats) -> Iterator[tuple[Any, ...]]:
        """Amount, time since, duration, interval and count, for the observations on `rows`."""
        elapsed, interval = times - self.start, self.interval or 1.0
        started = np.searchsorted(self.rows, rows) * 1.0
        if self.additional:
            # A sample at the very time of an ADDL dose is a trough, as in NONMEM.
            due = np.clip(np.ceil(elapsed / interval - SAME), started, len(self.rows) + self.additional)
            started = np.where(started == len(self.rows), due, started)
        since = np.maximum(elapsed - (started - 1) * interval, 0)
        count = np.where(self.is_steady and self.amount > 0, np.inf, 1.0) * np.maximum(started, 1)
        left, ones = started > 0, np.ones(len(rows))
        if self.route != "infusion":
            if count.max() > SHORT:
                yield left * self.amount, since, ones, ones * interval, count
            else:
                for k in range(int(count.max())):
                    yield (started > k) * self.amount, since + k * interval, ones, ones, ones
            return
        if not self.amount:
            yield left * self.rate, since, ones * np.inf, ones, ones
            return
        duration = self.amount / self.rate
        while (running := left & (since < duration)).any():
            yield running * self.rate, 0 * ones, since, ones, ones
            since, count = since + running * interval, count - running
            left = left & (count > 0)
        yield left * self.rate, since - duration, ones * duration, ones * interval, count


class History:
    """The terms of each route, single doses apart from series: their rows, and values (5, terms)."""

    def __init__(
        self, frame: pd.DataFrame, events: Events, subjects: Ints, observed: Flags, is_oral: bool
    ) -> None:
        _check(frame, events, subjects, observed, is_oral)
        found: defaultdict[tuple[Route, bool], list[tuple[Ints, Floats]]] = defaultdict(list)
        used = np.zeros(len(frame), dtype=np.intp)
        for period in _periods(events, subjects):
            rows = period[observed[period]]
            for train in _trains(events, period[events.is_dose[period]], is_oral) if len(rows) else ():
                for term in train.terms(rows, events.time[rows]):
                    if not (active := term[0] > 0).any():
                        continue
                    used[rows] += active
                    if used[rows].max() > MAX_TERMS:
                        raise DataError(
                            f"An observation follows more than {MAX_TERMS:,} irregular or overlapping doses. "
                            "Give early doses at their nominal times, with ADDL and II or with SS."
                        )
                    values = np.array(term)[:, active]
                    found[train.route, values[4].max() > 1].append((rows[active], values))
        self.terms = [
            (route, np.concatenate([rows for rows, _ in parts]), np.hstack([values for _, values in parts]))
            for (route, _), parts in found.items()
        ]
        self.size = len(frame)

    def at(self, rows: Ints, is_real: Flags) -> list[Doses]:
        """The doses behind these rows (observations, subjects). Padding has none."""
        cells = np.full(self.size, -1)
        cells[rows[is_real]] = np.flatnonzero(is_real)
        return [
            Doses(route, rows.shape, cells[owners[wanted]], values[:, wanted])
            for route, owners, values in self.terms
            if (wanted := cells[owners] >= 0).any()
        ]


def _periods(events: Events, subjects: Ints) -> list[Ints]:
    """Each subject's rows, in the table's order, cut wherever earlier doses are wiped out."""
    order = np.argsort(subjects, kind="stable")
    wipes = events.is_reset | (events.is_dose & (events.steady == 1))
    return np.split(order, np.flatnonzero((np.diff(subjects[order]) != 0) | wipes[order[1:]]) + 1)


def _trains(events: Events, rows: Ints, is_oral: bool) -> list[_Train]:
    trains: list[_Train] = []
    for row in rows.tolist():
        rate, swallowed = events.rate[row], is_oral and events.compartment[row] <= 1
        train = _Train(
            "infusion" if rate else "oral" if swallowed else "bolus",
            *(events.amount[row], rate, events.time[row], events.interval[row], events.additional[row]),
            is_steady=events.steady[row] > 0,
            rows=[row],
        )
        if not (trains and trains[-1].absorbs(train)):
            trains.append(train)
    return trains


def _check(frame: pd.DataFrame, events: Events, subjects: Ints, observed: Flags, is_oral: bool) -> None:
    if not events.is_dose.any():
        raise DataError("No row is a dose. Give each dose a row of its own, with its AMT and EVID = 1.")
    matters = observed | events.is_dose | events.is_reset
    refuse(frame, matters & np.isnan(events.time), "TIME is missing", "Give the time of every event")
    order = np.flatnonzero(matters)[np.argsort(subjects[matters], kind="stable")]
    falls = np.zeros(len(frame), dtype=bool)
    falls[order[1:]] = (np.diff(events.time[order]) < 0) & (np.diff(subjects[order]) == 0)
    refuse(
        frame,
        falls & ~events.is_reset,
        "A subject's time runs backwards",
        "Sort each subject's rows by TIME, or start a new period with EVID = 3 or 4",
        "TIME",
    )
    layout = "CMT 1 is the depot and 2 the central compartment"
    if not is_oral:
        layout = "Without ka=, there is no depot and CMT 1 is the central compartment"
    refuse(
        frame,
        events.is_dose & ~np.isin(events.compartment, range(2 + is_oral)),
        "A dose goes to a compartment that is not supported",
        layout,
        "CMT",
    )
    refuse(
        frame,
        events.is_dose & (events.rate > 0) & (events.compartment <= 1) & is_oral,
        "An infusion into the depot is not supported, and is asked for",
        f"{layout}, so give an intravenous infusion CMT = 2",
    )
    longest = np.divide(events.amount, events.rate, out=np.zeros(len(frame)), where=events.rate > 0)
    refuse(
        frame,
        longest > np.where(events.interval > 0, MAX_TERMS * events.interval, math.inf),
        f"An infusion lasts over {MAX_TERMS:,} dosing intervals",
        "Check the units of RATE and II",
    )
