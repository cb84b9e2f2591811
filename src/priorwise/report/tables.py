"""The report's tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from priorwise.report.chains import is_sampled
from priorwise.report.document import Table
from priorwise.report.methods import worst_error
from priorwise.report.view import INTERVALS, View, fixed, short, significant
from priorwise.workflow.wording import counted

RATIOS = {"logit": "an odds ratio", "log": "a rate ratio", "cloglog": "a hazard ratio"}


def variance_scale(view: View) -> Table:
    rows = [
        [
            view.title(name),
            significant(b["sd"], 4),
            significant(b["sd"] ** 2, 5),
            *(f"{b['on_variance'][key]:.4g}" for key in ("strength", "shape", "rate")),
            significant(b["on_variance"]["mode"], 4),
        ]
        for name, b in view["benchmarks"].items()
    ]
    return Table(
        "Benchmarks, and the gamma priors that express them on the variance scale",
        ["Component", "SD", "Variance s²", "Strength ν", "Shape", "Rate", "Mode"],
        rows,
        "The gamma has shape ν/2 and rate ν/(2s²), so its mean is s². It shows the benchmark on the variance "
        "scale; the priors to compare are in the next table.",
    )


def sd_priors(view: View) -> Table:
    rows: list[list[str]] = []
    strong = []
    for name in view.scales:
        known = {
            key: condition for key, condition in view["conditions"].items() if name in condition["priors"]
        }
        if name in view.shared_scales:
            known = {view["primary"]: {**view.primary, "label": "All"}}
        for i, (key, condition) in enumerate(known.items()):
            prior = condition["priors"][name]
            sd, solved = prior["on_sd"], prior.get("calibration", {}).get("solved", {})
            strong += [len(rows)] if key == view["primary"] and len(known) > 1 else []
            rows.append(
                [
                    "" if i else view.title(name),
                    condition["label"],
                    short(prior["text"]).replace(", on=sd", ""),
                    ", ".join(solved) or "–",
                    "–" if sd["mode"] is None else significant(sd["mode"]),
                    significant(sd["median"]),
                    f"[{significant(sd['q2.5'])}, {significant(sd['q97.5'])}]",
                ]
            )
    header = ["Component", "Condition", "Prior", "Solved", "Mode", "Median", "95% interval"]
    note = (
        "Each prior is on the SD unless it names another scale, and so are all modes, medians and intervals."
    )
    note += " The primary condition is in bold." * bool(strong)
    if any(row[3] != "–" for row in rows):
        note += " Parameters that were not solved for were fixed."
    else:
        for row in (header, *rows):
            del row[3]
    title = "The priors for the variance components"
    return Table(title, header, rows, note, len(header) - 3, strong, is_grouped=True)


def _simulated(value: float, unit: float) -> str:
    """A vague prior's draws are capped before they overflow, so the largest values are only bounds."""
    if abs(value) > 1e100:
        return "over 1e+100" if value > 0 else "under −1e+100"
    return fixed(value, max(unit, abs(value) / 100) if abs(value) >= 1e7 + 1e6 * unit else unit)


def prior_predictive(view: View) -> Table:
    observed = view.primary["prior_predictive"]

    def cell(statistic: str, row: Mapping[str, float]) -> str:
        unit = observed.get("sd", observed[statistic])["observed"] / 10
        median, lower, upper = (_simulated(row[key], unit) for key in ("median", "q2.5", "q97.5"))
        return f"{median} [{lower}, {upper}]"

    first = [fixed(row["observed"], observed.get("sd", row)["observed"] / 10) for row in observed.values()]
    rows = [["Observed", *first]]
    rows += [
        [c["label"], *(cell(*item) for item in c["prior_predictive"].items())]
        for c in view["conditions"].values()
    ]
    simulated = view["simulated"]
    note = (
        f"Medians and central 95% intervals over {simulated['data_sets']:,} data sets simulated from the "
        "priors"
    )
    note += "." if simulated["rows"] == view["model"]["rows"] else f", on {simulated['rows']:,} of the rows."
    if "unexplained sd" in observed:
        note += (
            " The unexplained SD is that of the outcome less the part due to the coefficients (by least "
            "squares, in the observed data)."
        )
    header = ["Condition", *(name.capitalize().replace("sd", "SD").replace("Sd", "SD") for name in observed)]
    return Table(f"Prior predictive summaries of {view['model']['outcome']}", header, rows, note, strong=[0])


def posterior(view: View) -> Table:
    found = view.primary["posterior"]
    names = [*view.scales, *(["icc"] if "icc" in found else [])]
    names += [name for name in view["parameters"] if name in found and name not in names + view.coefficients]
    return _by_condition(view, "The variance components under each prior", names)


def coefficients(view: View) -> Table:
    rows = []
    for name in view.coefficients:
        medians = [fit["posterior"][name]["median"] for fit in view.fits]
        rows.append(
            [
                name,
                short(view.primary["priors"][name]["text"]),
                view.interval(name, view.primary["posterior"][name]),
                view.estimate(name),
                " to ".join(dict.fromkeys(view.number(name, end(medians)) for end in (min, max))),
            ]
        )
    note = f"{INTERVALS} The last column is the range over {counted(len(view.fits), 'fit')}."
    if view.link != "identity":
        note += f" Effects are on the {view.link} scale, within a group"
        note += f"; the exponential of a slope is {RATIOS[view.link]}." if view.link in RATIOS else "."
    return Table(
        f"Fixed effects under the primary condition ({view.primary['label']})",
        ["Coefficient", "Prior", "Posterior", "ML", "Medians, all priors"],
        rows,
        note,
        text_columns=2,
    )


def sensitivity(view: View) -> Table:
    rows: list[list[str]] = []
    strong = []
    for key, condition in view["conditions"].items():
        strong += [len(rows)] if key == view["primary"] else []
        for fit in [condition, *(v for v in view["sensitivity"] if v["condition"] == key)]:
            cells = [view.interval(name, fit["posterior"][name]) for name in view.scales]
            rows.append(
                [
                    fit.get("label", ""),
                    fit.get(
                        "change",
                        "as calibrated"
                        if view["benchmarks"] and key != "baseline" and condition["is_standard"]
                        else "as given",
                    ),
                    *cells,
                ]
            )
    return Table(
        "The variance components under each variation",
        ["Condition", "Variation", *map(view.title, view.scales)],
        rows,
        f"{INTERVALS} A variation changes the priors of all target components together.",
        text_columns=2,
        strong=strong,
    )


def diagnostics(view: View) -> Table:
    rows = [
        [
            condition["label"],
            condition["diagnostics"]["method"],
            f"{condition['diagnostics']['points']:,}",
            _small(worst_error([condition])),
            "none from MCMC" if is_sampled(condition) else fixed(condition["log_marginal_likelihood"], 0.1),
            _small(condition["diagnostics"]["error"]),
        ]
        for condition in view["conditions"].values()
    ]
    return Table(
        "Numerical diagnostics",
        ["Condition", "Method", "Points", "Error of medians", "Log marginal likelihood", "Its error"],
        rows,
        "The error of medians is the largest estimated numerical error of any posterior median, in "
        "posterior SDs.",
        text_columns=2,
    )


def _small(value: Any) -> str:
    return f"{value:.1g}".replace("-", "−") if value == value else "–"


def _by_condition(view: View, title: str, names: Sequence[str]) -> Table:
    rows = [
        [c["label"], *(view.interval(n, c["posterior"][n]) for n in names)]
        for c in view["conditions"].values()
    ]
    note = f"{INTERVALS} The primary condition is in bold."
    if view["estimate"]:
        rows.append(["ML, no prior", *map(view.estimate, names)])
        note += " ML intervals are 95% profile-likelihood intervals." if view["estimate"]["intervals"] else ""
    strong = [list(view["conditions"]).index(view["primary"])]
    return Table(title, ["Condition", *map(view.title, names)], rows, note, strong=strong)
