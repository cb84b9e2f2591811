"""New distributions from old: shifted and scaled, truncated, or logged."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import special

from priorwise.arrays import Floats
from priorwise.priors.kernels import INF, Law, from_smaller, log_complement

T = TypeVar("T")
# An interval with less than this share of the tail beyond it is integrated, not subtracted.
NARROW = 1e-5
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class Affine(Law):
    """The law of loc + scale * Z. A negative scale mirrors it."""

    law: Law
    loc: float
    scale: float

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = self._ordered(self.law.bounds)
        return self.loc + self.scale * lower, self.loc + self.scale * upper

    @property
    def rates(self) -> tuple[float, float]:
        left, right = self._ordered(self.law.rates)
        return left / abs(self.scale), right / abs(self.scale)

    @property
    def powers(self) -> tuple[float, float]:
        return self._ordered(self.law.powers)

    def logpdf(self, z: Floats) -> Floats:
        return self.law.logpdf((z - self.loc) / self.scale) - math.log(abs(self.scale))

    def logtails(self, z: Floats) -> tuple[Floats, Floats]:
        return self._ordered(self.law.logtails((z - self.loc) / self.scale))

    def quantile(self, logp: Floats, logq: Floats) -> Floats:
        return self.loc + self.scale * self.law.quantile(*self._ordered((logp, logq)))

    def log_mgf(self, k: float) -> float | None:
        inner = self.law.log_mgf(k * self.scale)
        return None if inner is None else k * self.loc + inner

    def mean_and_variance(self) -> tuple[float, float] | None:
        inner = self.law.mean_and_variance()
        return None if inner is None else (self.loc + self.scale * inner[0], self.scale**2 * inner[1])

    def _ordered(self, pair: tuple[T, T]) -> tuple[T, T]:
        return pair if self.scale > 0 else (pair[1], pair[0])


@dataclass(frozen=True)
class Truncated(Law):
    law: Law
    lower: float
    upper: float

    @property
    def bounds(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def rates(self) -> tuple[float, float]:
        return self._open(self.law.rates)

    @property
    def powers(self) -> tuple[float, float]:
        return self._open(self.law.powers)

    @cached_property
    def log_mass(self) -> float:
        return float(self._between(np.asarray(self.lower), np.asarray(self.upper)))

    @property
    def has_quantiles(self) -> bool:
        """Most laws' quantiles fail where the probabilities underflow."""
        if not -1e6 < self.log_mass < -600:
            return self.log_mass > -1e6
        logs = np.log([1e-6, 0.5, 1 - 1e-6])
        return bool(np.allclose(self.logtails(self.quantile(logs, logs[::-1]))[0], logs, atol=0.01))

    def logpdf(self, z: Floats) -> Floats:
        return np.where((z < self.lower) | (z > self.upper), -INF, self.law.logpdf(z) - self.log_mass)

    def logtails(self, z: Floats) -> tuple[Floats, Floats]:
        z = np.clip(z, self.lower, self.upper)
        logp = self._between(np.asarray(self.lower), z) - self.log_mass
        logq = self._between(z, np.asarray(self.upper)) - self.log_mass
        return from_smaller(logp, logq)

    def quantile(self, logp: Floats, logq: Floats) -> Floats:
        below, above = self.law.logtails(np.array(self.bounds))
        z = self.law.quantile(
            np.logaddexp(below[0], logp + self.log_mass), np.logaddexp(above[1], logq + self.log_mass)
        )
        z, lower = np.clip(z, self.lower, self.upper), logp <= logq
        # Next to a bound the sums above lose the probability's digits, and Newton's method restores them.
        edge = np.where(lower, self.lower, self.upper)
        share = np.where(lower, logp - below[0], logq - above[1]) + self.log_mass
        if (near := share < math.log(1e-3)).any():
            for _ in range(3):
                found, density = np.where(lower, *self.logtails(z)), self.logpdf(z)
                step = np.exp(np.minimum(logp, logq) - density) - np.exp(found - density)
                z = np.clip(np.where(near, z + np.where(lower, step, -step), z), self.lower, self.upper)
        return np.where(np.minimum(logp, logq) == -INF, edge, z)

    def _open(self, pair: tuple[float, float]) -> tuple[float, float]:
        return pair[0] if self.lower == -INF else INF, pair[1] if self.upper == INF else INF

    def _between(self, a: Floats, b: Floats) -> Floats:
        (below_a, above_a), (below_b, above_b) = self.law.logtails(a), self.law.logtails(b)
        left = below_b < above_a
        whole = np.where(left, below_b, above_a)
        cut = np.minimum(np.where(left, below_a, above_b) - whole, 0)
        mass = whole + log_complement(cut)
        if (narrow := cut > -NARROW).any():
            half = (b - a) / 2
            logs = self.law.logpdf(a[..., None] + half[..., None] * (1 + NODES))
            top = logs.max(axis=-1)
            mass = np.where(narrow, top + np.log(half * (np.exp(logs - top[..., None]) @ WEIGHTS)), mass)
        return np.where((a == b) | (whole == -INF), -INF, mass)


@dataclass(frozen=True)
class Logged(Law):
    """The law of log Z, for a Z that is never negative and has a finite density at its lower bound."""

    law: Law

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = self.law.bounds
        return math.log(lower) if lower else -INF, math.log(upper)

    @property
    def rates(self) -> tuple[float, float]:
        return INF if self.law.bounds[0] else 1.0, self.law.powers[1]

    def logpdf(self, z: Floats) -> Floats:
        lower, upper = self.bounds
        inside = self.law.logpdf(np.clip(np.exp(z), *self.law.bounds)) + np.minimum(z, 1e3)
        return np.where((z < lower) | (z > upper), -INF, inside)

    def logtails(self, z: Floats) -> tuple[Floats, Floats]:
        return self.law.logtails(np.exp(z))

    def quantile(self, logp: Floats, logq: Floats) -> Floats:
        return np.log(self.law.quantile(logp, logq))


def integrate(law: Law, integrand: Callable[[Floats, Floats], Floats]) -> float:
    """The integral of integrand(z, log density), in pieces between quantiles so that no peak is missed."""
    from scipy.integrate import tanhsinh

    scores = np.array([-37, -25, -15, -10, -7, -5, -3, -1.5, 0, 1.5, 3, 5, 7, 10, 15, 25, 37])
    inner = law.quantile(special.log_ndtr(scores), special.log_ndtr(-scores))
    edges = np.unique([*law.bounds, *inner[np.abs(inner) < 1e150]])
    # Each unbounded piece is measured in units of its neighbour's width.
    origin, unit, start, stop = (
        edges[:-1].copy(),
        np.diff(edges),
        np.zeros(len(edges) - 1),
        np.ones(len(edges) - 1),
    )
    if edges[0] == -INF:
        origin[0], unit[0], start[0], stop[0] = edges[1], unit[1], -INF, 0
    if edges[-1] == INF:
        unit[-1], stop[-1] = unit[-2], INF

    def piece(t: Floats, origin: Floats, unit: Floats) -> Floats:
        z = origin + unit * t
        return np.nan_to_num(integrand(z, law.logpdf(z)) * unit, posinf=0, neginf=0)

    return float(tanhsinh(piece, start, stop, args=(origin, unit), rtol=1e-13, minlevel=4).integral.sum())
