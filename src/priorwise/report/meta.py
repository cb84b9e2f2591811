"""What a report says of a meta-analysis. Each part is empty for any other model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from priorwise.report.document import Block, Heading, Paragraph, Picture, Table
from priorwise.report.view import INTERVALS, View, capital, fixed, probability, short, significant
from priorwise.workflow.wording import listed

Record = Mapping[str, Any]
MOST_MODELS = 12
NOUNS = {"effect": "an effect", "heterogeneity": "heterogeneity", "bias": "publication bias"}
QUANTITIES = {
    "mu": "Effect (mu)",
    "pooled": "Pooled effect",
    "tau": "Between-study SD (tau)",
    "I2": "I² (a proportion)",
    "prediction": "Effect in a new study",
    "intercept": "Intercept",
}
_ORIGINS = {"treatment": "its first level", "meandif": "the mean of its levels"}
LABELLING = "Bayes factors beyond 3 or 1/3 are called moderate evidence, and beyond 10 or 1/10 strong."
ROBMA = (
    "robust Bayesian meta-analysis (Maier, Bartoš and Wagenmakers, 2023, doi:10.1037/met0000405; Bartoš et "
    "al., 2023, doi:10.1002/jrsm.1594)"
)
PICTURES = {
    "forest": (
        "The studies' estimates and their shrunken effects",
        "Estimates have 95% confidence intervals. The rest are posterior medians and 95% credible intervals.",
    ),
    "funnel": (
        "Estimates against their standard errors",
        "Asymmetry can come from selective publication, but also from real differences between small and "
        "large studies.",
    ),
    "bubbles": (
        "The effect against each moderator",
        "Larger points are more precise studies. The other moderators are held at their averages.",
    ),
    "densities": ("Priors and posteriors", ""),
    "weights": (
        "The weight function",
        "Weights are relative to the most significant studies. The p-values are not to scale.",
    ),
    "pet_peese": (
        "The PET-PEESE regression on the standard error",
        "Its value at zero is the adjusted effect.",
    ),
    "bayes_factors": (
        "Each Bayes factor against the scale of its own prior",
        "A wide prior expects large values, so it favours the null when the data show small ones.",
    ),
}


def part(view: View, name: str = "fit") -> Any:
    return view.record.get("meta", {}).get(name)


def finding(view: View) -> str:
    if not (fit := part(view)):
        return ""
    if _is_unadjusted(view):
        return pooled_text(fit, "In a single model, without adjustment for publication bias, the")
    return pooled_text(fit, "In a single model, the" if part(view, "average") else "The")


def evidence(view: View) -> str:
    if not (average := part(view, "average")):
        return ""
    text, stretch = evidence_text(average), part(view, "average_figures").get("bayes_factors")
    if stretch and stretch["log_bf"]:
        ranges = [
            f"from {bayes_factor(min(logs))} to {bayes_factor(max(logs))} for {NOUNS.get(name, name)}"
            for name, logs in stretch["log_bf"].items()
        ]
        times = f"{max(stretch['factors']):g} times"
        text += f" With its prior up to {times} narrower or wider, the Bayes factor runs {listed(ranges)}."
    return text


def scope(view: View) -> str:
    """The priors are compared in the single model, so its verdict must not pass for the average's."""
    return "What follows is about that model, not the average. " if part(view, "average") else ""


def remarks(view: View) -> list[str]:
    records = filter(None, [part(view), part(view, "average")])
    return list(
        dict.fromkeys(text for one in records for p in one["priors"].values() for text in p["remarks"])
    )


def pooled_text(fit: Record, start: str = "The") -> str:
    pooled, new, share = fit["pooled"]["pooled"], fit["pooled"]["prediction"], fit["posterior"]["I2"]
    median, low, high = _numbers(pooled)
    text = f"{start} pooled {fit['scale']['familiar']} is {median} (95% credible interval {low} to {high})."
    if share["q97.5"] == 0:
        return f"{text} All studies are taken to share one effect."
    low, high = _numbers(new)[1:]
    where, which = (" with average moderators", "the residual ") if len(fit["coefficients"]) > 1 else ("", "")
    return (
        f"{text} The true effect in a new study{where} lies between {low} and {high} with probability 95%, "
        f"and {which}I² is {share['median']:.0%} ({share['q2.5']:.0%} to {share['q97.5']:.0%})."
    )


def evidence_text(average: Record) -> str:
    said = [
        f"{_strength(row['log_bf'])} {NOUNS.get(name, f'moderation by {name}')} (inclusion Bayes factor "
        f"{bayes_factor(row['log_bf'])})"
        for name, row in average["inclusion"].items()
    ]
    median, low, high = _numbers(average["pooled"]["pooled"])
    effect = average["posterior"].get("pooled", average["posterior"]["mu"])
    text = f"Averaged over {len(average['models']):,} models, the pooled {average['scale']['familiar']} is "
    text += f"{median} (posterior median; 95% credible interval {low} to {high})."
    if effect["median"] == 0:
        text += (
            " That median falls among the models with no effect; the posterior mean of the "
            f"{average['scale']['label']} is {_numbers(effect, 'mean')[0]}."
        )
    if present := average.get("if_effect"):
        text += f" Over the models with an effect, the {average['scale']['familiar']} is "
        text += "{} ({} to {}).".format(*_numbers(present))
    if said:
        text += f" Under the stated priors, the data give {listed(said)}."
    if any(abs(row["log_bf"]) < math.log(3) for row in average["inclusion"].values()):
        text += " Weak evidence leaves a question open; it does not show that something is absent."
    return text


def bayes_factor(log: float) -> str:
    """From its log, since the number itself can overflow."""
    if abs(log) < math.log(1000):
        return significant(math.exp(log))
    power = math.floor(log / math.log(10) + 0.002)
    return f"{10 ** (log / math.log(10) - power):.1f}e{power}".replace("-", "−")


def studies(view: View) -> Iterator[Block]:
    if not (fit := part(view)):
        return
    average = part(view, "average")
    yield Heading("A single model" if average else "The meta-analysis")
    said = f"Everything in this section is under the primary condition ({view.primary['label']})."
    if average:
        said += " It and the sections after it are about one model, not the average"
        said += ", with no adjustment for publication bias." if _is_unadjusted(view) else "."
    yield Paragraph(said, "small")
    yield estimates(fit)
    forest = _picture("forest", fit)
    yield replace(forest, note=forest.note + " None is adjusted for publication bias." * _is_unadjusted(view))
    if fit["marginal_means"]:
        yield marginal_means(fit)
        yield _picture("bubbles", fit)
    drawn = part(view, "figures")
    names = ("funnel", "densities", "weights", "pet_peese")
    yield from (_picture(name, fit) for name in names if drawn.get(name))
    read = any(p["reading"] for p in fit["priors"].values())
    rows = [
        [key, _prior_text(p["text"], key), *[p["reading"]] * read, _origin(fit, key)]
        for key, p in fit["priors"].items()
    ]
    header = ["Parameter", "Prior", *["It describes"] * read, "Origin"]
    yield Table("Every prior", header, rows, _sources(fit), text_columns=len(header))


def averaging(view: View) -> Iterator[Block]:
    if not (average := part(view, "average")):
        return
    drawn = part(view, "average_figures")
    yield Heading("Model averaging")
    if average["inclusion"]:
        yield Paragraph(
            "An inclusion Bayes factor is how much more likely the data are under the models with a "
            "component than under those without it. It depends on the prior under the alternative as much as "
            "on the data."
        )
        yield inclusion(average)
    yield estimates(average)
    if average["marginal_means"]:
        yield replace(marginal_means(average), title="Model-averaged marginal means")
    if drawn.get("bayes_factors", {}).get("log_bf"):
        yield _picture("bayes_factors", average, "averaged_")
    if average["bias"]:
        yield _tests(
            "The adjustments for publication bias, each against all others", "Adjustment", average["bias"]
        )
    yield from (
        _picture(name, average, "averaged_")
        for name in ("densities", "weights", "pet_peese")
        if drawn.get(name)
    )
    yield _models(average)
    yield _options(average)


def estimates(fit: Record) -> Table:
    conditional, rows, effect = fit.get("conditional"), [], _spread(fit["posterior"]["mu"], False)
    for name, row in fit["posterior"].items():
        if name.startswith(("mean(", "omega[0,")) or name == "tau^2":
            continue
        # Rows on one scale get the same decimals.
        is_share = name.startswith("omega[") or name in ("I2", "rho")
        spread = 0.1 if is_share else min(filter(None, [_spread(row, False), effect]), default=0)
        cells = [_quantity(name), _numbers(row, "mean", spread)[0], _interval(row, spread)]
        if conditional is not None:
            cells.append(_interval(conditional[name], spread) if name in conditional else "")
        rows.append(cells)
    note = "Intervals are central 95% credible intervals. "
    note += f"Effects are on the scale of the {fit['scale']['label']}."
    if len(fit["coefficients"]) > 1:
        note += (
            " Slopes are per original unit. mu is at the covariates' means, the intercept at 0, and the "
            "pooled effect at the studies' average. tau and I² are of what the moderators leave."
        )
        note += "".join(
            f" The rows of {name}, and mu, refer to {_ORIGINS[kind]}."
            for name, kind in fit["contrasts"].items()
            if kind in _ORIGINS
        )
    if any(name.startswith("omega[") for name in fit["posterior"]):
        note += " A weight is the relative chance of publication within a range of the one-sided p-value."
    header = ["Quantity", "Mean", "Median [interval]"]
    if conditional is None:
        return Table("Posterior estimates", header, rows, note)
    note += " A conditional estimate uses only the models that have the parameter."
    return Table("Model-averaged estimates", [*header, "Conditional median [interval]"], rows, note)


def marginal_means(fit: Record) -> Table:
    spread = min(map(_spread, fit["marginal_means"].values()))
    rows = [
        [name.replace("=", " = ", 1), _interval(row, spread)] for name, row in fit["marginal_means"].items()
    ]
    note = (
        f"{INTERVALS} A covariate is shown at its mean and one SD to either side. Other covariates are at "
        "their means, and other factors' levels count equally."
    )
    return Table("Marginal means", ["Moderator", capital(fit["scale"]["familiar"])], rows, note)


def inclusion(average: Record) -> Table:
    return _tests("The evidence for each component", "Component", average["inclusion"])


def methods(view: View) -> str:
    if not (fit := part(view)):
        return ""
    said = [f"Effects were analysed as the {fit['scale']['label']}."]
    if any(p["is_default"] for p in fit["priors"].values()):
        base = f"the published priors {fit['informed']!r}" if fit["informed"] else None
        base = base or (fit["uisd"] and f"a unit-information SD of {fit['uisd']:.4g}")
        times = f", with scales multiplied by {fit['rescale']:g}" * (fit["rescale"] != 1)
        said += [f"Default priors followed {base}{times}."] if base else []
    said += _readings(fit, "was")
    said.append(_sources(fit))
    said += [
        f"Publication bias was adjusted for by {member}{_towards(fit)}." for member in fit["adjustments"]
    ]
    if average := part(view, "average"):
        how = f", following {ROBMA}" * bool(average["adjustments"])
        said.append(
            f"We also averaged over {len(average['models']):,} models{how}"
            f"{_towards(average, ', with selection')}. They combined these independent choices."
        )
        said += [f"For {key}: {_choices(own)}." for key, own in average["options"].items() if len(own) > 1]
        said.append(_weights_prior(average))
        said += [LABELLING] * bool(average["inclusion"])
        said += [f"In the average, {name} had {c} contrasts." for name, c in average["contrasts"].items()]
    return " ".join(filter(None, said))


def computation(view: View) -> str:
    if not (average := part(view, "average")):
        return ""
    errors = [row["error"] for row in average["inclusion"].values()]
    worst = (
        f"; the numerical error of any inclusion Bayes factor was at most {max(*errors, 0.001):.1%}"
        if errors
        else ""
    )
    return f"The averaged models were integrated separately, by quadrature or importance sampling{worst}."


def _is_unadjusted(view: View) -> bool:
    average = part(view, "average")
    return bool(average and average["adjustments"] and not part(view)["adjustments"])


def _towards(fit: Record, start: str = "") -> str:
    return f"{start} towards {fit['direction']} effects" if fit["direction"] and fit["adjustments"] else ""


def _strength(log: float) -> str:
    word = "weak" if abs(log) < math.log(3) else "moderate" if abs(log) < math.log(10) else "strong"
    return f"{word} evidence {'for' if log > 0 else 'against'}"


def _spread(row: Mapping[str, float], may_be_ratio: bool = True) -> float:
    quarter = (row["q97.5"] - row["q2.5"]) / 4
    # A ratio's interval can be so lopsided that its top says nothing of the digits that its foot needs.
    return min(quarter, row["median"]) if may_be_ratio and row["q2.5"] > 0 else quarter


def _numbers(row: Mapping[str, float], centre: str = "median", spread: float = 0) -> list[str]:
    spread = spread or _spread(row) or abs(row[centre])
    return [fixed(row[key], spread) for key in (centre, "q2.5", "q97.5")]


def _interval(row: Mapping[str, float], spread: float) -> str:
    return "{} [{}, {}]".format(*_numbers(row, spread=spread))


def _quantity(name: str) -> str:
    if name.startswith("omega["):
        return "Weight, p from {} to {}".format(*name[6:-1].split(","))
    return QUANTITIES.get(name, name)


def _picture(name: str, fit: Record, prefix: str = "") -> Picture:
    title, note = PICTURES[name]
    if name == "densities":
        note = "Slopes are in their covariates' original units. " * (len(fit["coefficients"]) > 1)
        note = (note + "A stem is a point mass, whose height shows its probability." * bool(prefix)).strip()
    elif name == "bayes_factors" and "bias" in fit["inclusion"]:
        note += " For bias, only the priors of PET and PEESE are stretched."
    elif name == "funnel" and len(fit["coefficients"]) > 1:
        note += " These are the estimates and not residuals, so the moderators' effects spread them further."
    return Picture(prefix + name, title + ", averaged" * (bool(prefix) and name != "bayes_factors"), note)


def _tests(title: str, what: str, rows: Record) -> Table:
    cells = [
        [
            _component(name),
            f"{row['prior']:.3f}",
            probability(row["posterior"]),
            bayes_factor(row["log_bf"]),
            _percent(row["error"]),
        ]
        for name, row in rows.items()
    ]
    header = [what, "Prior probability", "Posterior probability", "Inclusion Bayes factor", "Numerical error"]
    return Table(title, header, cells, "The error is that of the Bayes factor, for these priors.")


def _component(name: str) -> str:
    """A moderator's name keeps its case."""
    return capital(name) if name in (*NOUNS, "none") else name


def _percent(error: float) -> str:
    return "< 0.1%" if error < 0.001 else f"{error:.1%}"


def _models(average: Record) -> Table:
    models = average["models"]
    keys = list(models[0])[:-4]
    rows = [
        [
            *({True: "yes", False: "no"}.get(model[key], model[key]) for key in keys),
            significant(model["prior"]),
            probability(model["posterior"]),
            fixed(model["log_marginal_likelihood"], 0.1),
        ]
        for model in models[:MOST_MODELS]
    ]
    note = f"These are the first {MOST_MODELS} of {len(models):,} models." * (len(models) > MOST_MODELS)
    header = [*map(_component, keys), "Prior probability", "Posterior probability", "Log marginal likelihood"]
    return Table("The most probable models", header, rows, note, text_columns=len(keys))


def _prior_text(text: str, name: str | None) -> str:
    # PET and PEESE are positive, but they are not SDs.
    return short(text).replace(", on=sd", "") if name in ("PET", "PEESE") else short(text)


def _option(option: Record) -> str:
    member = option["adjustment"]
    prior = option["prior"] and _prior_text(option["prior"], member)
    return str(f"{member} ~ {prior}" if prior and member else prior or member)


def _choices(options: Sequence[Record]) -> str:
    groups = [
        (p, [_option(option) for option in own])
        for p, own in groupby(options, lambda option: f"{option['probability']:.3g}")
    ]
    return "; or ".join(
        f"{listed(own, 'or')}, {'each ' * (len(own) > 1)}with prior probability {p}" for p, own in groups
    )


def _weights_prior(average: Record) -> str:
    return (
        "A weight function lists its steps in the p-value. Unless it says otherwise, its weights fall by "
        "shares with a flat Dirichlet prior."
    ) * any("_sided(" in member for member in average["adjustments"])


def _options(average: Record) -> Table:
    rows = [
        [
            key * (not j),
            "null" if option["is_null"] else "alternative",
            _option(option),
            significant(option["probability"]),
        ]
        for key, own in average["options"].items()
        for j, option in enumerate(own)
    ]
    notes = [*_readings(average, "is"), _weights_prior(average), _sources(average)]
    header = ["Component", "Role", "Prior", "Probability"]
    return Table("Every prior in the average", header, rows, " ".join(filter(None, notes)), 3)


def _readings(fit: Record, verb: str) -> list[str]:
    return [
        f"The prior for {key} {verb} {p['reading'].replace('meandif: ', '').replace('each', 'on each')}."
        for key, p in fit["priors"].items()
        if p["reading"]
    ]


def _origin(fit: Record, key: str) -> str:
    prior = fit["priors"][key]
    return "published" if prior["sources"] else "default" if prior["is_default"] else "chosen"


def _sources(fit: Record) -> str:
    keys: dict[str, list[str]] = {}
    for key, prior in fit["priors"].items():
        for source in prior["sources"]:
            keys.setdefault(source, []).append(key)
    return " ".join(f"For {listed(own)}: {source}" for source, own in keys.items())
