"""Roots of functions that are nearly linear about zero, in few evaluations."""

import math
from collections.abc import Callable, Sequence

from priorwise.errors import PriorError

STEPS = [0.5 * 2.0**k for k in range(12)]
# A step this small leaves an error that is lost in rounding.
SETTLED = 1e-12


class NoRootError(Exception):
    pass


def guarded(function: Callable[[float], float]) -> Callable[[float], float]:
    """Far from the answer a parameter can overflow, and then there is no value, not a fault."""

    def value(t: float) -> float:
        try:
            return max(min(function(t), 1e300), -1e300)
        except (PriorError, OverflowError, NoRootError):
            return math.nan

    return value


def root(function: Callable[[float], float]) -> float:
    miss = guarded(function)
    if found := secant(miss, 0.0, 0.5):
        return found[0]
    start, step = miss(0.0), miss(0.5)
    first = 1 if abs(step) < abs(start) or start * step < 0 else -1
    for direction in (first, -first):
        near, at_near = 0.0, start
        for far in (direction * size for size in STEPS):
            at_far = miss(far)
            if at_near == 0:
                return near
            if at_near * at_far < 0:
                return bracketed(miss, near, far)
            if not math.isnan(at_far):
                near, at_near = far, at_far
    raise NoRootError


def in_a_dip(function: Callable[[float], float]) -> float:
    """Two roots can lie within one step: a truncated t's quantiles fall and then rise with its location."""
    from scipy.optimize import minimize_scalar

    miss = guarded(function)
    grid = [math.sinh(k / 5) for k in range(-50, 51)]
    points = [(t, value) for t in grid if not math.isnan(value := miss(t))]
    sign = math.copysign(1, points[0][1]) if points else 1
    dips = [
        (sign * value, a, b)
        for (a, at_a), (_, value), (b, at_b) in zip(points, points[1:], points[2:], strict=False)
        if sign * value < min(sign * at_a, sign * at_b)
    ]
    for _, a, b in sorted(dips)[:3]:
        low = minimize_scalar(lambda t: sign * miss(t), bounds=(a, b), options={"xatol": 1e-10})
        if low.fun <= 0:
            return bracketed(miss, low.x, min(a, b, key=abs))
    raise NoRootError


def secant(miss: Callable[[float], float], a: float, b: float) -> tuple[float, float] | None:
    """A root and the slope there, or None if the steps do not close in on one."""
    at_a, at_b = miss(a), miss(b)
    for _ in range(12):
        slope = (at_b - at_a) / (b - a)
        if not 0 < abs(slope) < 1e100:
            break
        step = -at_b / slope
        if abs(step) < SETTLED:
            return (b, slope) if abs(at_b) < 1e-9 * max(abs(at_a), 1) else None
        if not abs(b + step) < 700:
            break
        a, at_a, b, at_b = b, at_b, b + step, miss(b + step)
    return None


def bracketed(miss: Callable[[float], float], a: float, b: float) -> float:
    from scipy.optimize import brentq

    try:
        return float(brentq(miss, a, b, xtol=1e-13, maxiter=200))
    except ValueError:
        raise NoRootError from None


def broyden(
    misses: Callable[[float, float], Sequence[float]], s: float, t: float
) -> tuple[float, float] | None:
    """A root of two equations, or None if the steps do not close in on one."""
    try:
        (f, g), h = misses(s, t), 1e-4
        (fs, gs), (ft, gt) = misses(s + h, t), misses(s, t + h)
        a, b, c, d = (fs - f) / h, (ft - f) / h, (gs - g) / h, (gt - g) / h
        for _ in range(30):
            ds, dt = (b * g - d * f) / (a * d - b * c), (c * f - a * g) / (a * d - b * c)
            length = math.hypot(ds, dt)
            if length < SETTLED:
                return (s, t) if math.hypot(f, g) < 1e-9 else None
            ds, dt = ds / max(length, 1), dt / max(length, 1)
            s, t = s + ds, t + dt
            new_f, new_g = misses(s, t)
            u = (new_f - f - a * ds - b * dt) / (ds * ds + dt * dt)
            v = (new_g - g - c * ds - d * dt) / (ds * ds + dt * dt)
            f, g, a, b, c, d = new_f, new_g, a + u * ds, b + u * dt, c + v * ds, d + v * dt
    except (PriorError, ArithmeticError):
        pass
    return None


def searched(misses: Callable[[float, float], Sequence[float]], patient: bool) -> tuple[float, float]:
    """A root of two equations, from the best points of a wide scan. Slow, so it is the last resort."""
    from scipy.optimize import least_squares

    def at(point: Sequence[float]) -> Sequence[float]:
        try:
            found = misses(math.sinh(point[0]), math.sinh(point[1]))
        except (PriorError, ArithmeticError):
            return [1e3, 1e3]
        return found if math.hypot(*found) < 1e3 else [1e3, 1e3]

    def distance(point: Sequence[float]) -> float:
        return math.hypot(*at(point))

    # A start for each value of the second unknown, since the best points can all lie in one false valley.
    ftol = 1e-10 if patient else 1e-4
    floors: list[float] = []
    for t in (0, -2, 2, -1, 1, -4, 3, -3):
        start = min(((k / 2, t / 2) for k in range(-10, 11)), key=distance)
        found = least_squares(at, start, method="lm", xtol=1e-14, ftol=ftol, gtol=1e-15, max_nfev=300)
        if (floor := math.hypot(*found.fun)) < 1e-8:
            return math.sinh(found.x[0]), math.sinh(found.x[1])
        floors.append(floor)
        # Five searches that stop equally far off have found the nearest that the family comes.
        if not patient and sum(0.05 < other < min(1.02 * min(floors), 1e3) for other in floors) == 5:
            break
    raise NoRootError
