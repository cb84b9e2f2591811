"""The likelihood given the group effects, at draws from chains, which hold those effects."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from priorwise.arrays import Floats
from priorwise.models.multilevel.specification import Specification
from priorwise.models.posterior import Posterior

# Draws times rows, and draws times group effects, that take about a second.
MOST_ROWS, MOST_EFFECTS = 40_000_000, 6_000_000
CHUNK = 2**20


def sample_likelihood(
    spec: Specification, posterior: Posterior, size: int, rng: np.random.Generator
) -> tuple[Mapping[str, Floats], Floats] | None:
    rows, effects = len(spec.x), sum(len(grouping.effects) for grouping in spec.groupings)
    if size * rows > MOST_ROWS or size * effects > MOST_EFFECTS:
        return None
    draws = posterior.draw(size, rng, ("parameters", "derived", "groups"))
    coefficients = np.reshape([draws[name] for name in spec.coefficients], (-1, size))
    values = [
        np.reshape([draws[name] for name in g.effects], (g.width, g.size, size)) for g in spec.groupings
    ]
    dispersion = draws[spec.outcome.dispersion] if spec.outcome.dispersion else np.ones(size)
    total, step = np.empty(size), max(1, CHUNK // rows)
    for start in range(0, size, step):
        some = slice(start, start + step)
        predictor = spec.x @ coefficients[:, some] + spec.outcome.offset[:, None]
        for grouping, own in zip(spec.groupings, values, strict=True):
            for column, effect in zip(grouping.values.T, own, strict=True):
                predictor += column[:, None] * effect[grouping.codes, some]
        total[some] = _log_likelihood(spec, predictor, dispersion[some])
    return draws, total


def _log_likelihood(spec: Specification, predictor: Floats, dispersion: Floats) -> Floats:
    """Summed over the rows of `predictor`, without the terms that no parameter enters."""
    outcome, y = spec.outcome, spec.outcome.y
    if outcome.family == "gaussian":
        squares = ((y[:, None] - predictor) ** 2).sum(axis=0)
        return np.asarray(-len(y) * np.log(dispersion) - squares / dispersion**2 / 2)
    mean = outcome.link.inverse(predictor)
    if outcome.link.is_probability:
        mean = np.clip(mean, 1e-300, 1 - 1e-16)
        return np.asarray(y @ np.log(mean) + (outcome.trials - y) @ np.log1p(-mean))
    if outcome.family == "poisson":
        return np.asarray(y @ predictor - mean.sum(axis=0))
    counts, times = np.unique(y[y > 0], return_counts=True)
    mixing = (y[:, None] + dispersion) * np.log1p(mean / dispersion)
    constant = -times @ special.betaln(counts[:, None], dispersion) - y.sum() * np.log(dispersion)
    return np.asarray(constant + y @ predictor - mixing.sum(axis=0))
