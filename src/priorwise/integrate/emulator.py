"""Sampling a costly log density through a cheap stand-in, with a polynomial that makes up the difference.

With much data the posterior is close to normal, and the normal at the mode is stand-in enough.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from priorwise.arrays import Floats
from priorwise.errors import IntegrationError
from priorwise.integrate.marginals import Pair
from priorwise.integrate.modes import Mode
from priorwise.integrate.sampler import DEPTH, Sample, importance_sample
from priorwise.integrate.sobol import SCRAMBLES, uniforms

# The most design points, and the most points whose powers are held at once.
MOST, CHUNK = 1024, 4096
# The root mean square error allowed over the posterior: in the log density, and in the SD of a kept row.
MISFIT, KEPT_MISFIT = 0.01, 0.03


@dataclass(frozen=True)
class StandIn:
    """An approximation of a log density that keeps no rows, and its `share` of that one's cost."""

    log_density: Callable[[Floats], Floats]
    share: float


def emulated_sample(
    log_density: Callable[[Floats], Pair],
    modes: Sequence[Mode],
    tolerance: float,
    stand_ins: Sequence[StandIn] = (),
) -> Sample | None:
    """None unless there is one mode, about which some emulator predicts values that it was not given."""
    if not modes or any(mode.log_mass > modes[0].log_mass - DEPTH for mode in modes[1:]):
        return None
    mode, d = modes[0], len(modes[0].point)
    exact = _Values(lambda x: np.vstack(log_density(x)), mode)
    bases = [_Values(None, mode), *(_Values(each.log_density, mode) for each in stand_ins)]
    least, doubt = [2, *[1] * len(stand_ins)], 1.0
    for b, degree, size in _plans(d, [0.0, *(each.share for each in stand_ins)]):
        if degree < least[b]:
            continue
        z, values = exact.design(max(size, exact.size))
        if not np.isfinite(values).all() or not np.isfinite(bases[b].design(exact.size)[1]).all():
            return None
        emulator = _Emulator(z, values, bases[b], degree)
        if (excess := emulator.excess * doubt) < 1:
            if (cloud := emulator.sample(tolerance)) is None:
                return None
            misses = emulator.misses(cloud, exact, max(16, size // 8) if b == 0 else 64)
            if (excess := float((misses / emulator.allowed).max())) < 1:
                points = mode.point + cloud.points @ mode.root.T
                return Sample(points, cloud.log_ratios + mode.log_mass, cloud.kept, float(misses[0]))
            # The design flatters a posterior that reaches beyond it, and will flatter the next emulator too.
            doubt = max(doubt, min(excess / emulator.excess, 5))
        # Past the first term that the stand-in lacks, each degree gains a factor of five at best.
        if degree > 1 + (b == 0):
            least[b] = degree + math.ceil(math.log(min(excess, 1e9), 5))
    return None


def _plans(d: int, shares: Sequence[float]) -> list[tuple[int, int, int]]:
    """Each stand-in, degree and size of design that would save work, the cheapest first."""
    direct, plans = 1024 * max(d, 3), []
    for degree in range(1, 9):
        size = SCRAMBLES * math.ceil(2 * math.comb(d + degree, d) / SCRAMBLES + 2)
        plans += [(size + share * direct, b, degree, size) for b, share in enumerate(shares) if size <= MOST]
    return [(b, degree, size) for work, b, degree, size in sorted(plans) if work < 0.8 * direct]


def _width(d: int) -> float:
    """How much more spread the design points are than the posterior."""
    return 1 + 1 / math.sqrt(max(d, 4))


class _Values:
    """A log density less the mode's height, above any kept rows, at points (d, N) in the mode's own units.

    Without a function it is the normal at the mode.
    """

    def __init__(self, function: Callable[[Floats], Floats] | None, mode: Mode) -> None:
        self.function, self.mode, self.size, self.known = function, mode, 0, list[Floats]()

    def __call__(self, z: Floats) -> Floats:
        if self.function is None:
            return np.asarray(-(z**2).sum(axis=0, keepdims=True) / 2)
        with np.errstate(all="ignore"):
            values = np.array(self.function(self.mode.point + z.T @ self.mode.root.T), ndmin=2)
        values[0] -= self.mode.height
        return values

    def design(self, size: int) -> Pair:
        d = len(self.mode.point)
        z = _width(d) * special.ndtri(uniforms(0, size, d, 0))
        if size > self.size:
            self.known.append(self(z[:, self.size :]))
            self.size = size
        return z, np.hstack(self.known)


class _Emulator:
    """`excess` is its error in leave-one-out prediction, as a multiple of what is allowed."""

    def __init__(self, z: Floats, values: Floats, base: _Values, degree: int) -> None:
        d, squares = len(z), (z**2).sum(axis=0)
        self.terms = [term for k in range(degree + 1) for term in combinations_with_replacement(range(d), k)]
        logs = values[0] + squares / 2 / _width(d) ** 2
        weights, emphasis = special.softmax(logs), np.exp(np.maximum(logs - logs.max(), -20) / 4)
        spreads = np.sqrt((values - (values @ weights)[:, None]) ** 2 @ weights)
        self.allowed = np.append(
            MISFIT, KEPT_MISFIT * spreads[1:] + 1e-9 * np.abs(values[1:]).max(axis=1) + 1e-300
        )
        gaps = np.vstack([values[:1] - base.design(len(squares))[1], values[1:]])
        self.base, self.radius, self.level = base, math.sqrt(squares.max()), gaps[:, :1]
        basis, triangle = np.linalg.qr((self._powers(z) * emphasis).T)
        self.coefficients = np.linalg.solve(triangle, (((gaps - self.level) * emphasis) @ basis).T).T
        misses = (gaps - self._polynomial(z)) / np.maximum(1 - (basis**2).sum(axis=1), 1e-9)
        self.excess = float((np.sqrt(misses**2 @ weights) / self.allowed).max())

    def __call__(self, z: Floats) -> Floats:
        pieces = np.array_split(z, math.ceil(z.shape[1] / CHUNK), axis=1)
        values = np.hstack([self._polynomial(piece) for piece in pieces])
        values[:1] += self.base(z)
        return values

    def sample(self, tolerance: float) -> Sample | None:
        def log_density(z: Floats) -> Pair:
            values = self(z.T)
            return values[0], values[1:]

        d = len(self.base.mode.point)
        try:
            return importance_sample(
                log_density, [Mode(np.zeros(d), np.eye(d), 0.0)], tolerance=tolerance, most=2**16
            )
        except IntegrationError:
            return None

    def misses(self, cloud: Sample, exact: _Values, size: int) -> Floats:
        """Each row's error at fresh points, from the sample's centre to its far tail."""
        chosen, weights = cloud.strata((cloud.points**2).sum(axis=1), size)
        z = cloud.points[chosen].T
        return np.asarray(np.nan_to_num(np.sqrt((exact(z) - self(z)) ** 2 @ weights), nan=np.inf))

    def _polynomial(self, z: Floats) -> Floats:
        """Level beyond the design points, where only the stand-in's own decline goes on."""
        inside = z / np.maximum(np.linalg.norm(z, axis=0) / self.radius, 1)
        return self.level + self.coefficients @ self._powers(inside)

    def _powers(self, z: Floats) -> Floats:
        found, half = {(): np.ones(z.shape[1])} | dict[tuple[int, ...], Floats](), z / 2
        for term in self.terms[1:]:
            found[term] = found[term[:-1]] * half[term[-1]]
        return np.array(list(found.values()))
