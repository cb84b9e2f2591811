"""The part of results.json on a nonlinear model's residual error. It holds summaries, never rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from priorwise.models.fit import Fit
from priorwise.models.nonlinear import Nonlinear
from priorwise.priors.error_checks import ErrorCheck
from priorwise.workflow.curves import rounded

Record = dict[str, Any]
POINTS, BINS, FEWEST = 40, 10, 10
SHRINKAGE_DRAWS = 1000
LEVELS = (0.1, 0.5, 0.9)


def residual_error(fit: Fit, seed: int) -> list[Record]:
    """A record for each outcome, under the fit's priors. Other models have none."""
    if not isinstance(model := fit.model, Nonlinear):
        return []
    table, draws, records = model.residuals(fit, seed), fit.draws(2000, seed), []
    population = _population(model, fit, seed)
    for label, check in model.error_checks(fit.priors).items():
        curves = check_curves(check)
        values = [draws[name].to_numpy() for name in model.error_names(label)]
        sds = check.model.structure.sd(np.array(curves["x"])[:, None], *values)
        curves["posterior_sd"] = [rounded(row) for row in np.quantile(sds, check.probabilities, axis=1)]
        own = table[table["outcome"] == label] if label else table
        records.append(
            {
                "outcome": label,
                "label": check.model.structure.label,
                "equation": check.model.structure.equation,
                **check.to_dict(),
                "table": check.rows(),
                "sentences": check.sentences(),
                "curves": curves,
                "residuals": residual_summary(own[~own["censored"]]),
                "shrinkage": float(1 - own["residual"].std()),
                "population": population,
            }
        )
    return records


def _population(model: Nonlinear, fit: Fit, seed: int) -> list[Record]:
    """Each positive parameter, with the name of its SD between subjects and the shrinkage of its effects."""
    names, draws = model.names, fit.draws(SHRINKAGE_DRAWS, seed, "groups")
    means = draws[names.effects].to_numpy().mean(axis=0).reshape(-1, len(names.levels))
    found: dict[str, Record] = {name: {"name": name} for name in model.structural.positive}
    for name, sd, own in zip(model.structural.random, names.between, means, strict=True):
        omega = float(draws[sd].median())
        found[name] |= {"sd": sd, "shrinkage": float(1 - own.std(ddof=1) / omega) if omega else None}
    return list(found.values())


def check_curves(check: ErrorCheck) -> Record:
    """Bands over the range of the check's levels, for drawing."""
    sizes = np.abs(check.levels[check.levels != 0]) if check.levels.any() else np.ones(1)
    margin = 2 if sizes.max() > 2 * sizes.min() else 10
    x = np.geomspace(sizes.min() / margin, sizes.max() * margin, POINTS)
    bands = {"sd": (sd := check.sd(x)), "cv": check.cv(x) if check.model.structure.is_log else sd / x}
    bands["observation"] = check.observations(x) / x
    if len(check.values) == 2:
        bands["additive_share"] = check.additive_share(x)
    return {
        "x": rounded(x),
        "unit": check.model.unit,
        "mass": check.mass,
        "crossover": check.crossover().tolist() if len(check.values) == 2 else None,
        **{name: [rounded(row) for row in band] for name, band in bands.items()},
    }


def residual_summary(table: pd.DataFrame) -> Record:
    """Quantiles of the observations and residuals, in bins of a prediction or of time, and a normal plot."""
    residuals, count = table["residual"].to_numpy(), int(np.clip(len(table) // FEWEST, 1, BINS))
    summary: Record = {}
    for name, shown in (("population", "observed"), ("individual", "residual"), ("time", "residual")):
        if name in table:
            x, y = table[name].to_numpy(), table[shown].to_numpy()
            bins = np.array_split(np.argsort(x, kind="stable"), count)
            summary[name] = {
                "x": rounded(np.array([np.median(x[rows]) for rows in bins])),
                "bands": [
                    rounded(row) for row in np.transpose([np.quantile(y[rows], LEVELS) for rows in bins])
                ],
            }
    chances = (np.arange(4 * count) + 0.5) / (4 * count)
    summary["normal"] = {"x": rounded(special.ndtri(chances)), "y": rounded(np.quantile(residuals, chances))}
    return summary
