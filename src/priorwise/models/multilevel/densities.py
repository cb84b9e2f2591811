"""The log likelihood of single rows of binary or count data, with its first two derivatives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from priorwise.arrays import Floats, Ints
from priorwise.integrate.marginals import Pair
from priorwise.models.multilevel.outcome import Outcome

Triple = tuple[Floats, Floats, Floats]
# Nothing is exponentiated beyond this, so that sums stay within single precision.
TOP = 60.0


@dataclass(frozen=True)
class State:
    """The parameters at N points: the rows' fixed predictors (n, N), log shape (N,) and covariance roots.

    `anchor` is a quadratic that stands in for each row's log likelihood, as its slope at 0 and curvature.
    """

    fixed: Floats
    log_shape: Floats
    factors: Sequence[Floats]
    anchor: Pair

    def take(self, points: Ints) -> "State":
        if len(points) == len(self.log_shape):
            return self
        factors = [factor.take(points, axis=-1) for factor in self.factors]
        return replace(
            self, fixed=self.fixed.take(points, axis=1), log_shape=self.log_shape[points], factors=factors
        )


class Terms(ABC):
    """Independent log likelihoods (n, N), each concave in a `shift` (n, N), which they may overwrite."""

    @abstractmethod
    def values(self, shift: Floats, state: State) -> Floats: ...

    @abstractmethod
    def slopes(self, shift: Floats, state: State) -> Triple:
        """The values, their slopes, and minus their curvatures."""

    @abstractmethod
    def rough(self, shift: Floats, state: State) -> Pair:
        """The slopes and minus the curvatures of the anchor."""


class Rows(Terms):
    """Row i is a function of `signs[i]` times the predictor of the data's row `rows[i]`, `weights[i]` times.

    A row of successes and failures becomes two. `either` marks counts, which bound the predictor both ways.
    """

    # Roughly the nanoseconds that a row adds to a node of a quadrature.
    cost = 8

    def __init__(self, outcome: Outcome, design: Floats) -> None:
        self.is_binary, self.link = outcome.link.is_probability, outcome.link.name
        y, trials = outcome.y, outcome.trials
        keys = np.column_stack([design, outcome.offset, *([] if self.is_binary else [y])])
        _, rows, members, counts = np.unique(keys, True, True, True, axis=0)
        self.weights: Floats
        if self.is_binary:
            weights = np.concatenate([np.bincount(members, y), np.bincount(members, trials - y)], dtype=float)
            kept = weights > 0
            self.rows, self.weights = np.tile(rows, 2)[kept], weights[kept].astype(float)
            self.signs = np.repeat([-1.0, 1.0], len(rows))[kept]
            ways = special.gammaln([trials + 1, y + 1, trials - y + 1]).sum(axis=1)
            self._constant = float(ways[0] - ways[1] - ways[2])
        else:
            self.rows, self.weights, self.signs = rows, counts.astype(float), np.ones(len(rows))
            self._constant = -float(special.gammaln(y + 1).sum())
        self.y = y[self.rows, None]
        self.either = (self.y[:, 0] > 0) & (not self.is_binary)
        if self.is_binary:
            share = ((np.bincount(members, y) + 0.5) / (np.bincount(members, trials) + 1))[members[self.rows]]
            self.saturated = (self.signs * outcome.link(share))[:, None]
        else:
            self.saturated = np.log(self.y + 0.5)

    def constant(self, log_shape: Floats) -> Floats | float:
        return self._constant

    def anchor_at(self, predictor: Floats, log_shape: float) -> Pair:
        state = State(predictor, np.array([log_shape]), [], (predictor, predictor))
        _, slope, bend = self.slopes(np.zeros(predictor.shape), state)
        return slope + bend * predictor, bend

    def rough(self, shift: Floats, state: State) -> Pair:
        slope, bend = state.anchor
        shift += state.fixed
        shift *= bend
        return np.subtract(slope, shift, out=shift), bend


@dataclass(frozen=True)
class Tempered(Terms):
    """Likelihoods raised to a power."""

    terms: Terms
    power: float

    def values(self, shift: Floats, state: State) -> Floats:
        return self.power * self.terms.values(shift, state)

    def slopes(self, shift: Floats, state: State) -> Triple:
        values, slope, bend = (self.power * each for each in self.terms.slopes(shift, state))
        return values, slope, bend

    def rough(self, shift: Floats, state: State) -> Pair:
        slope, bend = self.terms.rough(shift, state)
        return self.power * slope, self.power * bend


def _softplus(t: Floats, power: Floats) -> Floats:
    """log(1 + exp(t)), from `power`, its capped exponential, which is overwritten."""
    if t.dtype == np.float64:
        return np.maximum(np.log1p(power, out=power), t, out=power)
    # In single precision log is five times as fast as log1p.
    power += 1
    return np.maximum(np.log(power, out=power), t, out=power)


def _exp(t: Floats) -> Floats:
    capped: Any = t.clip(-TOP, TOP)
    return np.asarray(np.exp(capped, out=capped))


class Logit(Rows):
    def values(self, shift: Floats, state: State) -> Floats:
        shift += state.fixed
        return np.negative(_softplus(shift, _exp(shift)), out=shift)

    def slopes(self, shift: Floats, state: State) -> Triple:
        shift += state.fixed
        power = _exp(shift)
        rest = -1 / (1 + power)
        slope = power * rest
        rest *= slope
        return np.negative(_softplus(shift, power), out=shift), slope, rest


class Probit(Rows):
    cost = 20

    def values(self, shift: Floats, state: State) -> Floats:
        t = -(shift + state.fixed)
        # ndtr and log together take a third of the time of log_ndtr.
        values, far = np.log(special.ndtr(np.maximum(t, -10))), t < -10
        values[far] = special.log_ndtr(t[far])
        return np.asarray(values)

    def slopes(self, shift: Floats, state: State) -> Triple:
        values, t = self.values(shift, state), shift + state.fixed
        hazard = _exp(-t * t / 2 - values) / math.sqrt(2 * math.pi)
        far = t > 8
        hazard[far] = math.sqrt(2 / math.pi) / special.erfcx(t[far] / math.sqrt(2))
        return values, -hazard, np.where(t > 30, 1, hazard * (hazard - t))


class Cloglog(Rows):
    def values(self, shift: Floats, state: State) -> Floats:
        return self._terms(shift + state.fixed)[0]

    def slopes(self, shift: Floats, state: State) -> Triple:
        values, rate, chance = self._terms(shift + state.fixed)
        slope, bend, own = -rate, rate, rate[: len(chance)]
        ratio = own * _exp(-own) / chance * (own < TOP)
        slope[: len(chance)], bend[: len(chance)] = -ratio, np.maximum(ratio * (own + ratio - 1), 0)
        return values, slope, bend

    def _terms(self, t: Floats) -> Triple:
        """The successes come first, with their predictors' signs changed."""
        count = int((self.signs < 0).sum())
        t[:count] *= -1
        rate = _exp(t)
        values, chance = -rate * np.maximum(t - TOP + 1, 1), -np.expm1(-rate[:count])
        values[:count] = np.minimum(np.log(chance), t[:count])
        return values, rate, chance


class Poisson(Rows):
    def values(self, shift: Floats, state: State) -> Floats:
        return self._terms(shift, state)[0]

    def slopes(self, shift: Floats, state: State) -> Triple:
        values, mean = self._terms(shift, state)
        return values, self.y.astype(mean.dtype) - mean, mean

    def _terms(self, t: Floats, state: State) -> Pair:
        t += state.fixed
        mean = _exp(t)
        t *= self.y.astype(t.dtype)
        t -= mean
        return t, mean


class NegativeBinomial(Rows):
    cost = 20

    def constant(self, log_shape: Floats) -> Floats:
        y, members = np.unique(self.y[self.either, 0], return_inverse=True)
        y, shape = y[:, None], np.exp(log_shape)
        # Log gammas of a large shape cancel, and leave noise that finite differences cannot bear.
        stirling = (shape - 0.5) * np.log1p(y / shape) + y * (
            np.log(y + shape) - 1 - 1 / (12 * shape * (y + shape))
        )
        ways = np.where(shape > 1e3, stirling - special.gammaln(y + 1), -special.betaln(y, shape) - np.log(y))
        return np.asarray(np.bincount(members, self.weights[self.either]) @ ways)

    def values(self, shift: Floats, state: State) -> Floats:
        t = shift + state.fixed - state.log_shape
        return np.asarray(self.y * t - (self.y + np.exp(state.log_shape)) * _softplus(t, _exp(t)))

    def slopes(self, shift: Floats, state: State) -> Triple:
        t, total = shift + state.fixed - state.log_shape, self.y + np.exp(state.log_shape)
        power = _exp(t)
        rest = 1 / (1 + power)
        mean = total * power * rest
        return self.y * t - total * _softplus(t, power), self.y - mean, mean * rest


def rows_of(outcome: Outcome, design: Floats) -> Rows:
    """Rows with the same `design`, which includes their groups, are merged."""
    kinds: dict[str, type[Rows]] = {"logit": Logit, "probit": Probit, "cloglog": Cloglog, "log": Poisson}
    return (NegativeBinomial if outcome.dispersion else kinds[outcome.link.name])(outcome, design)
