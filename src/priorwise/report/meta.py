"""What a report says of a meta-analysis. Each part is empty for any other model."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from priorwise.report.document import Block, Heading, Paragraph, Picture, Table
from priorwise.report.view import INTERVALS, View, capital, fixed, short, significant
from priorwise.workflow.wording import listed

Record = Mapping[str, Any]
MOST_MODELS = 12
NOUNS = {"effect": "an effect", "heterogeneity": "heterogeneity", "bias": "publication bias"}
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
    "weights": ("The weight function", "Weights are relative to the most significant studies."),
    "pet_peese": ("The regression on the standard error", "Its value at zero is the adjusted effect."),
    "bayes_factors": (
        "Each Bayes factor against the scale of its own prior",
        "A wide prior expects large values, so it favours the null when the data show small ones. For bias, "
        "the priors of PET and PEESE are stretched.",
    ),
}


def part(view: View, name: str = "fit") -> Any:
    return view.record.get("meta", {}).get(name)


def finding(view: View) -> str:
    if not (fit := part(view)):
        return ""
    is_plain = part(view, "average") and part(view, "average")["adjustments"] and not fit["adjustments"]
    if is_plain:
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
    return (
        f"{text} The true effect in a new study lies between {low} and {high} with probability 95%, and I² "
        f"is {share['median']:.0%} ({share['q2.5']:.0%} to {share['q97.5']:.0%})."
    )


def evidence_text(average: Record) -> str:
    said = [
        f"{_strength(row['log_bf'])} {NOUNS.get(name, f'moderation by {name}')} (inclusion Bayes factor "
        f"{bayes_factor(row['log_bf'])})"
        for name, row in average["inclusion"].items()
    ]
    median, low, high = _numbers(average["pooled"]["pooled"])
    text = f"Averaged over {len(average['models']):,} models, the pooled {average['scale']['familiar']} is "
    text += f"{median} (95% credible interval {low} to {high})."
    if present := average.get("if_effect"):
        text += " Over the models with an effect, it is {} ({} to {}).".format(*_numbers(present))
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
    yield Heading("The meta-analysis")
    yield Paragraph(
        f"Everything in this section is under the primary condition ({view.primary['label']}).", "small"
    )
    yield estimates(fit)
    yield _picture("forest", fit)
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
        if drawn.get("bayes_factors", {}).get("log_bf"):
            yield _picture("bayes_factors", average, "averaged_")
    if average["bias"]:
        yield _tests(
            "The adjustments for publication bias, each against all others", "Adjustment", average["bias"]
        )
    yield estimates(average)
    yield from (
        _picture(name, average, "averaged_")
        for name in ("densities", "weights", "pet_peese")
        if drawn.get(name)
    )
    yield _models(average)
    yield _options(average)


def estimates(fit: Record) -> Table:
    conditional, rows = fit.get("conditional"), []
    for name, row in fit["posterior"].items():
        if not name.startswith(("mean(", "omega[0,")) and name != "tau^2":
            own = [] if conditional is None else [_interval(conditional[name]) if name in conditional else ""]
            rows.append([name, _numbers(row, "mean")[0], _interval(row), *own])
    note = f"{INTERVALS} Effects are on the scale of the {fit['scale']['label']}."
    if len(fit["coefficients"]) > 1:
        note += " Slopes are per original unit; mu is at the covariates' means, and intercept at 0."
    if conditional is None:
        return Table("Estimates", ["Quantity", "Mean", "Posterior"], rows, note)
    note += " A conditional estimate uses only the models that have the parameter."
    return Table("Model-averaged estimates", ["Quantity", "Mean", "Averaged", "Conditional"], rows, note)


def marginal_means(fit: Record) -> Table:
    rows = [[name, _interval(row)] for name, row in fit["marginal_means"].items()]
    note = f"{INTERVALS} Other covariates are at their means, and other factors' levels count equally."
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
    said += [
        f"The prior for {key} was {p['reading'].replace('meandif: ', '').replace('each', 'on each')}."
        for key, p in fit["priors"].items()
        if p["reading"]
    ]
    said.append(_sources(fit))
    said += [
        f"Publication bias was adjusted for by {member}{_towards(fit)}." for member in fit["adjustments"]
    ]
    if average := part(view, "average"):
        options = [
            f"{key}, {listed([_weighted(option) for option in own], 'or')}"
            for key, own in average["options"].items()
            if len(own) > 1
        ]
        said.append(
            f"We also averaged over {len(average['models']):,} models"
            f"{_towards(average, ', with selection')}, from "
            f"these independent choices (with their prior probabilities): {'; '.join(options)}."
        )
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


def _towards(fit: Record, start: str = "") -> str:
    return f"{start} towards {fit['direction']} effects" if fit["direction"] and fit["adjustments"] else ""


def _strength(log: float) -> str:
    word = "weak" if abs(log) < math.log(3) else "moderate" if abs(log) < math.log(10) else "strong"
    return f"{word} evidence {'for' if log > 0 else 'against'}"


def _numbers(row: Mapping[str, float], centre: str = "median") -> list[str]:
    low, high = row["q2.5"], row["q97.5"]
    # A ratio's interval can be so lopsided that its top says nothing of the digits that its foot needs.
    spread = min((high - low) / 4, row["median"]) if low > 0 else (high - low) / 4
    return [fixed(value, spread or abs(row[centre])) for value in (row[centre], low, high)]


def _interval(row: Mapping[str, float]) -> str:
    return "{} [{}, {}]".format(*_numbers(row))


def _picture(name: str, fit: Record, prefix: str = "") -> Picture:
    title, note = PICTURES[name]
    if name == "densities":
        note = "Slopes are in their covariates' original units. " * (len(fit["coefficients"]) > 1)
        note = (note + "A stem is a point mass, with its probability." * bool(prefix)).strip()
    return Picture(prefix + name, title + ", averaged" * (bool(prefix) and name != "bayes_factors"), note)


def _tests(title: str, what: str, rows: Record) -> Table:
    cells = [
        [
            name,
            f"{row['prior']:.3f}",
            f"{row['posterior']:.3f}",
            bayes_factor(row["log_bf"]),
            _percent(row["error"]),
        ]
        for name, row in rows.items()
    ]
    header = [what, "Prior probability", "Posterior probability", "Bayes factor", "Its error"]
    return Table(title, header, cells, "The error is numerical, and says nothing of the choice of priors.")


def _percent(error: float) -> str:
    return "< 0.1%" if error < 0.001 else f"{error:.1%}"


def _models(average: Record) -> Table:
    models = average["models"]
    keys = list(models[0])[:-4]
    rows = [
        [
            *({True: "yes", False: "no"}.get(model[key], model[key]) for key in keys),
            significant(model["prior"]),
            significant(model["posterior"]),
            fixed(model["log_marginal_likelihood"], 0.1),
        ]
        for model in models[:MOST_MODELS]
    ]
    note = f"results.json has all {len(models):,}." * (len(models) > MOST_MODELS)
    header = [*keys, "Prior", "Posterior", "Log marginal likelihood"]
    return Table("The most probable models", header, rows, note, text_columns=len(keys))


def _prior_text(text: str, name: str | None) -> str:
    # PET and PEESE are positive, but they are not SDs.
    return short(text).replace(", on=sd", "") if name in ("PET", "PEESE") else short(text)


def _option(option: Record) -> str:
    member = option["adjustment"]
    prior = option["prior"] and _prior_text(option["prior"], member)
    return str(f"{member} ~ {prior}" if prior and member else prior or member)


def _weighted(option: Record) -> str:
    return f"{_option(option)} ({option['probability']:.3g})"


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
    notes = [f"{key}: {p['reading']}." for key, p in average["priors"].items() if p["reading"]]
    if any("_sided(" in member for member in average["adjustments"]):
        notes.append(
            "A weight function lists its steps in the p-value. Unless it says otherwise, its weights fall by "
            "shares with a flat Dirichlet prior."
        )
    header = ["Component", "Role", "Prior", "Probability"]
    return Table("Every prior in the average", header, rows, " ".join([*notes, _sources(average)]).strip(), 3)


def _origin(fit: Record, key: str) -> str:
    prior = fit["priors"][key]
    return "published" if prior["sources"] else "default" if prior["is_default"] else "chosen"


def _sources(fit: Record) -> str:
    keys: dict[str, list[str]] = {}
    for key, prior in fit["priors"].items():
        for source in prior["sources"]:
            keys.setdefault(source, []).append(key)
    return " ".join(f"For {listed(own)}: {source}" for source, own in keys.items())
