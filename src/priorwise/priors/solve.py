"""Finding the member of a family that meets one or two targets."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import special

from priorwise.errors import CalibrationError
from priorwise.priors.continuous import LOCATIONS, Family
from priorwise.priors.families import Beta, Uniform
from priorwise.priors.roots import (
    STEPS,
    NoRootError,
    bracketed,
    broyden,
    guarded,
    in_a_dip,
    root,
    searched,
    secant,
)
from priorwise.priors.scales import rescale
from priorwise.priors.targets import Mass, Mean, Mode, Quantile, Statistic, Target

# How closely a target must be met: relative for a positive value, else in the problem's own unit.
TOLERANCE = 1e-7


def solve(
    kind: type[Family], given: Mapping[str, Any], free: Sequence[str], targets: Sequence[Target]
) -> Family:
    """`given` holds the fixed parameters, the scale and any bounds. There is a target for each of `free`."""
    problem = _Problem(kind, given, sorted(free, key=lambda name: name != kind.size), targets)
    try:
        with np.errstate(all="ignore"):
            if len(free) == 1:
                result, misses = problem.one()
            else:
                result, misses = problem.uniform() if kind is Uniform else problem.two()
    except NoRootError:
        raise CalibrationError(problem.explain()) from None
    if not all(abs(miss) <= TOLERANCE for miss in misses):
        raise CalibrationError(problem.explain())
    return result


# A member of the family, and how far it is from each target.
Trial = tuple[Family, list[float]]


class _Problem:
    """Each unknown is solved as t, a number on the whole line that is near 0 at the answer."""

    def __init__(
        self, kind: type[Family], given: Mapping[str, Any], free: Sequence[str], targets: Sequence[Target]
    ) -> None:
        self.kind, self.given, self.free, self.targets = kind, given, free, targets
        self.values = [self.own_scale(target.value, target.on) for target in targets]
        ends = [*self.values, *(given[key] for key in ("mean", "loc", "lower") if given.get(key) is not None)]
        self.unit = (max(ends) - min(ends)) or abs(self.values[0]) or 1.0
        # The size of a scale, and of a step in location. Between heavy tails, `unit` would be far too long.
        bound = given.get("lower") if kind is not Uniform else None
        near = min(self.values) - bound if bound is not None else 0
        self.stride = (
            given.get("scale") or given.get("sd") or (math.sqrt(near * self.unit) if near > 0 else self.unit)
        )
        self.trials: dict[tuple[float, ...], Trial] = {}
        # Quantiles are the usual targets, and one call finds them all, on the prior's own scale.
        tails = [self.log_tails(t.above, t.on) for t in targets if isinstance(t, Quantile)]
        self.tails = tuple(np.array(tails).T) if len(tails) == len(targets) else None

    def own_scale(self, value: float, on: str | None) -> float:
        own = self.given.get("on")
        return value if on in (None, own) else float(rescale(value, str(on), str(own)))

    def is_mirrored(self, on: str | None) -> bool:
        return on is not None and (on == "precision") != (self.given.get("on") == "precision")

    def log_tails(self, above: float, on: str | None) -> tuple[float, float]:
        logp, logq = math.log1p(-above), math.log(above)
        return (logq, logp) if self.is_mirrored(on) else (logp, logq)

    def value(self, name: str, t: float) -> float:
        kind, typical = self.kind, self.values[0]
        if kind is Uniform:
            other, sign = ("lower", 1) if name == "upper" else ("upper", -1)
            return float(self.given[other] + sign * self.unit * math.exp(t))
        if kind.limits[0] < 0:
            return (
                typical + self.stride * t
                if name in LOCATIONS
                else math.exp(t) * (3 if name == "df" else self.stride)
            )
        if name in LOCATIONS:
            return math.log(typical) + t
        if name == kind.size and kind is not Beta:
            return math.exp(t) * (1 / typical if name == "rate" else typical)
        return 3 * math.exp(t) if name in ("shape", "df", "a", "b") else math.exp(t)

    def build(self, *unknowns: float) -> Family:
        solved: dict[str, Any] = {n: self.value(n, t) for n, t in zip(self.free, unknowns, strict=True)}
        return self.kind(**self.given, **solved)

    def trial(self, *unknowns: float) -> Trial:
        if unknowns not in self.trials:
            prior = self.build(*unknowns)
            self.trials[unknowns] = prior, self.misses(prior)
        return self.trials[unknowns]

    def misses(self, prior: Family) -> list[float]:
        if self.tails is None:
            return [
                t.miss(prior) / (self.unit if isinstance(t, Statistic) and t.is_linear(prior) else 1)
                for t in self.targets
            ]
        found = prior.law.quantile(*self.tails)
        if not prior.is_log:
            if prior.support[0] < 0 or min(self.values) <= 0:
                return [(z - value) / self.unit for z, value in zip(found.tolist(), self.values, strict=True)]
            found = np.log(found)
        return [z - math.log(value) for z, value in zip(found.tolist(), self.values, strict=True)]

    def one(self) -> Trial:
        first, _ = self.trial(0.0)  # So that a fault in the fixed parameters is reported as itself.
        if isinstance(target := self.targets[0], Mass):
            t = self.slide_to_mass(first, target)
            return self.trial(_widest(self.build, target) if t is None else t)
        with suppress(NoRootError):
            return self.trial(root(lambda t: self.trial(t)[1][0]))
        return self.trial(in_a_dip(lambda t: self.trial(t)[1][0]))

    def slides(self, prior: Family) -> bool:
        """Whether the first unknown only shifts the prior's law."""
        return self.free[0] == self.kind.size and self.kind not in (Beta, Uniform) and not prior.is_truncated

    def slide_to_mass(self, prior: Family, target: Mass) -> float | None:
        """Start from the prior that has the whole mass below the interval's top, and narrow it."""
        if not (self.slides(prior) and prior.is_log) or (target.on != "log_sd" and target.lower <= 0):
            return None
        ends = np.log([self.own_scale(target.lower, target.on), self.values[0]])
        sign = -1 if self.is_mirrored(target.on) else 1

        def miss(shift: float) -> float:
            low, high = prior.law.logtails(ends - shift)[0].tolist()
            return sign * (math.exp(high) - math.exp(low)) - target.mass

        top = prior.law.quantile(*map(np.asarray, self.log_tails(1 - target.mass, target.on)))
        found = secant(miss, start := float(ends[1] - top), start - sign * 0.01)
        if found is None or sign * found[1] > 0:
            return None
        return -found[0] if self.free[0] == "rate" else found[0]

    def two(self) -> Trial:
        first, second = self.targets
        alike = isinstance(first, Statistic) and isinstance(second, Statistic) and first.on == second.on
        if self.slides(self.build(0.0, 0.0)) and (alike or self.tails is not None):
            return self.sized(root(self.spread))
        is_truncated = self.build(0.0, 0.0).is_truncated
        # A mode can sit on a bound, where no search has a slope to follow, so it gets every method.
        is_smooth = not any(isinstance(target, Mode) for target in self.targets)
        for start in self.starts()[: 2 if is_truncated and is_smooth else None]:
            if found := broyden(lambda s, t: self.trial(s, t)[1], *start):
                return self.trial(*found)
        if is_truncated:
            try:
                return self.trial(*searched(lambda s, t: self.trial(s, t)[1], patient=not is_smooth))
            except NoRootError:
                if is_smooth:
                    raise
        return self.sized(root(lambda t: self.sized(t)[1][1]))

    def spread(self, shape: float) -> float:
        """The size moves both statistics alike, so their distance settles the shape."""
        prior, (first, second) = self.trial(0.0, shape)
        if self.tails is None or self.values[0] == self.values[1]:
            return second - first
        low, high = self.values
        wanted = math.log(high / low) if prior.is_log else (high - low) / self.unit
        ratio = 1 + (second - first) / wanted
        return math.log(ratio) if ratio > 0 else -math.inf

    def sized(self, shape: float) -> Trial:
        """With this shape, the member that meets the first target."""
        if self.tails is not None and self.slides((trial := self.trial(0.0, shape))[0]):
            return self.trial(trial[1][0] if self.free[0] == "rate" else -trial[1][0], shape)
        return self.trial(root(lambda size: self.trial(size, shape)[1][0]), shape)

    def starts(self) -> list[tuple[float, float]]:
        if self.kind is not Beta or self.tails is None:
            return [(0.0, 0.0), (0.0, -2.0), (-1.0, -1.0), (-3.0, -2.0), (3.0, -2.0)]
        # A beta's logit is nearly normal, with mean log(a / b) and variance 1 / a + 1 / b.
        scores, logits = special.ndtri_exp(self.tails[0]), special.logit(self.values)
        sd = (logits[1] - logits[0]) / (scores[1] - scores[0])
        mean = logits[0] - sd * scores[0]
        a, b = np.log(((1 + np.exp([mean, -mean])) / sd**2 + 0.3) / 3).tolist()
        return [(a, b)]

    def uniform(self) -> Trial:
        if self.tails is None:
            raise CalibrationError(
                "To solve both ends of a uniform, give an interval, or a median and a tail."
            )
        shares = np.exp(self.tails[0]).tolist()
        width = (self.values[1] - self.values[0]) / (shares[1] - shares[0]) if shares[0] != shares[1] else 0
        lower = self.values[0] - shares[0] * width
        if width <= 0 or (lower < 0 and self.given.get("on") not in (None, "log_sd")):
            raise NoRootError
        prior = Uniform(**self.given, lower=lower, upper=lower + width)
        return prior, self.misses(prior)

    def explain(self) -> str:
        fixed = ", ".join(
            f"{key}={value:g}" for key, value in self.given.items() if isinstance(value, int | float)
        )
        name = f"{self.kind.family} with {fixed}" if fixed else self.kind.family
        wanted = " and ".join(target.describe() for target in self.targets)
        reason = "Change the target, free a fixed parameter or bound, or choose another family."
        if len(self.free) == 1:
            target, trial = self.targets[0], self.build(0.0)
            view = target.view(trial)
            if isinstance(target, Mode) and view.mode() == view.support[0]:
                reason = (
                    f"Its density is highest at {view.support[0]:g} whatever its {self.free[0]}. Calibrate "
                    "its median, or use a family with a peak, such as gamma with a shape above 1."
                )
            elif isinstance(target, Mean) and not math.isfinite(view.mean()):
                reason = "Its tail is so heavy that it has no finite mean. Calibrate its median."
        return f"There is no {name} for which {wanted}. {reason}"


def _widest(build: Callable[[float], Family], target: Mass) -> float:
    """An interval's mass rises and falls with one parameter, so take the more cautious of the answers."""
    from scipy.optimize import minimize_scalar

    miss = guarded(lambda t: target.miss(build(t)))
    grid = np.sinh(np.linspace(-3.5, 3.5, 29))
    best = int(np.nanargmax([miss(t) for t in grid[1:-1]])) + 1
    peak = minimize_scalar(lambda t: -miss(t), bounds=grid[[best - 1, best + 1]], method="bounded").x
    if abs(miss(peak)) < TOLERANCE:
        return float(peak)
    if miss(peak) < 0:
        raise CalibrationError(
            f"No {build(peak).family} has {target.describe()}: the most that it can put there is "
            f"{miss(peak) + target.mass:.4g}. Lower the mass, widen the interval, or use a family with two "
            "free parameters, such as lognormal."
        )
    ends = [next((t for step in STEPS if miss(t := peak + side * step) < 0), None) for side in (1, -1)]
    found = [bracketed(miss, peak, end) for end in ends if end is not None]
    if not found:
        raise NoRootError
    return max(found, key=lambda t: np.ptp(target.view(build(t)).ppf([0.25, 0.75])))
