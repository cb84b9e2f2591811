"""The methods paragraph. It gives the user's reasons where there are any, and never makes one up."""

from collections.abc import Mapping
from typing import Any

from priorwise.report import meta
from priorwise.report.chains import sampling
from priorwise.report.uncertain import pooling_methods
from priorwise.report.view import View, capital, short, significant
from priorwise.workflow.wording import counted, listed

TUTORIAL = (
    "“A tutorial on selecting, translating, and reporting variance priors in Bayesian multilevel models” "
    "(doi:10.3758/s13428-026-03201-y)"
)


def methods(view: View) -> str:
    parts = (
        _model,
        benchmarks,
        _calibration,
        rationale,
        _other_priors,
        meta.methods,
        _checks,
        _computation,
        meta.computation,
        sampling,
    )
    return " ".join(text for part in parts if (text := part(view)))


def sample(rows: int, groups: dict[str, int], noun: str = "row") -> str:
    sizes = [f"{size:,} levels of {name}" for name, size in groups.items()]
    return counted(rows, noun) + (f" in {listed(sizes)}" if sizes else "")


def analysed(view: View) -> str:
    return _sample(view, view["model"])


def _sample(view: View, facts: Mapping[str, Any]) -> str:
    if view.has_subjects:
        # A PK data set also has rows for doses, which are not counted.
        subjects = "".join(f" from {counted(size, 'subject')}" for size in facts["groups"].values())
        return counted(facts["rows"], "observation") + subjects
    return sample(facts["rows"], facts["groups"], "estimate" if meta.part(view) else "row")


def formula(view: View, template: str) -> str:
    """Nothing for a meta-analysis without terms, whose formula would only puzzle a reader."""
    text = view["model"]["formula"]
    return "" if meta.part(view) and text.endswith(" ~ 1") else template.format(text)


def source(view: View) -> str:
    """Where the benchmarks came from, and whether that is independent of the analysed data."""
    sentences, reference = [], view["reference"]
    if reference and any(b["origin"] != "typed" for b in view["benchmarks"].values()):
        how = "maximum likelihood" if reference["method"] == "ML" else "restricted maximum likelihood"
        how = "Bayesian inference" if reference["method"] == "pooled" else how
        named = f" ({reference['source']})" if reference["source"] else ""
        if view.is_priors_only:
            tie = ""
        elif reference["kind"] == "split":
            tie = (
                f"It was split off from the same data set by {'subject' if view.has_subjects else 'group'}, "
                "so it shares no rows with the analysed data but is not an external source."
            )
        elif reference["shared_rows"] is None:
            tie = "Its rows are too alike to check whether any are among those analysed."
        elif reference["shared_rows"]:
            tie = (
                f"It shares {counted(reference['shared_rows'], 'row')} with the analysed data, so it is not "
                "independent of them."
            )
        else:
            tie = "No rows were found in both it and the analysed data."
        sentences += [
            f"Benchmarks were estimated by fitting the same model by {how} to a reference sample of "
            f"{_sample(view, reference)}{named}.",
            tie,
        ]
    alike: dict[tuple[str, bool | None], list[str]] = {}
    for name, benchmark in view["benchmarks"].items():
        if benchmark["origin"] == "typed":
            key = benchmark["source"], benchmark["adjusted"]
            alike.setdefault(key, []).append(f"the {view.label(name)}")
    for (cited, adjusted), names in alike.items():
        noun, was, is_ = ("benchmark", "was", "is") if len(names) == 1 else ("benchmarks", "were", "are")
        origin = f"taken from {cited}" if cited else "given without a source"
        if adjusted is not None:
            origin += f" and {is_} {'' if adjusted else 'not '}adjusted for covariates"
        sentences.append(f"The {noun} for {listed(names)} {was} {origin}.")
    return " ".join(filter(None, [*sentences, pooling_methods(view)]))


def _model(view: View) -> str:
    model = view["model"]
    dropped = (
        f", after leaving out {counted(model['dropped'], 'row')} with missing values"
        if model["dropped"]
        else ""
    )
    targets = [f"the {view.label(name)}" for name in view["targets"] or view.scales]
    verb = "component of interest was" if len(targets) == 1 else "components of interest were"
    return (
        f"We fitted a {model['name']}{formula(view, ', {},')} to "
        f"{analysed(view)}{dropped}. {' '.join([*model['notes'], 'The'])} variance "
        f"{verb} {listed(targets)}."
    )


def benchmarks(view: View) -> str:
    if not view["benchmarks"]:
        return "No outside benchmark was used."
    values = [f"{significant(sd, 4)} for the {view.label(name)}" for name, sd in view.benchmarks.items()]
    return f"{source(view)} The benchmark{' was' if len(values) == 1 else 's were'} {listed(values)}."


def _calibration(view: View) -> str:
    described, shared = [], view.shared_scales
    for condition in view["conditions"].values():
        varied = [name for name in view.scales if name not in shared]
        priors = [f"{short(condition['priors'][name]['text'])} for {name}" for name in varied]
        described.append(f"{condition['label']}, {listed(priors)}")
    if view["benchmarks"]:
        how = (
            "The gamma, inverse-gamma, half-t and half-Cauchy priors were placed on the SD scale. In each, "
            "the shape or degrees of freedom was fixed, and the rate or scale was solved so that the prior "
            "median equalled the benchmark. The baseline was weakly informative and used no benchmark."
        )
    elif view["targets"]:
        how = (
            "The half-normal, half-t and half-Cauchy priors were placed on the SD scale and were weakly "
            "informative, with scales that follow the outcome as it was modelled."
        )
    else:
        how = ""
    declared = (
        "was declared primary" if "primary" in view["study"] else "is primary by the software's default"
    )
    return (
        f"{how} The conditions were: {'; '.join(described)}. The {view.primary['label']} condition "
        f"{declared}."
    ).strip()


def rationale(view: View) -> str:
    if given := (view["rationale"] or "").strip():
        return capital(given) + ("" if given[-1] in ".!?" else ".")
    if not view["targets"]:
        return "No rationale for these priors was recorded."
    what = "shapes and degrees of freedom are" if view["benchmarks"] else "half-t's degrees of freedom are"
    if view["settings"]["are_defaults"]:
        return f"The {what} the illustrative settings of {TUTORIAL}, and were not chosen for this study."
    return f"The {what} as set by the analyst; no rationale for them was recorded."


def _other_priors(view: View) -> str:
    others = [name for name in view["parameters"] if name not in view.scales]
    others[:0] = view.shared_scales
    if not others:
        return ""
    texts = {name: {c["priors"][name]["text"] for c in view["conditions"].values()} for name in others}
    scope = (
        "In every condition"
        if all(len(found) == 1 for found in texts.values())
        else "In the primary condition"
    )
    priors = view.primary["priors"]
    # Only coefficients have a table of their priors.
    tabulated = [name for name in view.coefficients if name in others[8:]]
    alike: dict[str, list[str]] = {}
    for name in others:
        if name not in tabulated:
            alike.setdefault(short(priors[name]["text"]), []).append(name)
    shown = []
    for text, names in alike.items():
        are_correlations = len(names) > 1 and names == view.of_kind("cor")
        each = "each of " * (len(names) > 1) + listed(names)
        shown.append(f"{text} for {'the correlations' if are_correlations else each}")
    shown += [f"those tabulated for {len(tabulated)} more"] if tabulated else []
    centred = any(priors[name]["on"] == "centred" for name in others)
    return f"{scope} the other priors were {listed(shown)}" + (
        "; the intercept's prior applies at the predictors' means." if centred else "."
    )


def _checks(view: View) -> str:
    text = (
        f"Prior predictive checks used {view['simulated']['data_sets']:,} simulated data sets for each "
        "condition."
    )
    for statistic in view.primary["prior_predictive"]:
        rows = {c["label"]: c["prior_predictive"][statistic] for c in view["conditions"].values()}
        sides = {
            "below": [label for label, row in rows.items() if row["observed"] < row["q2.5"]],
            "above": [label for label, row in rows.items() if row["observed"] > row["q97.5"]],
        }
        places = [
            f"{side} the central 95% of simulated values "
            + ("in every condition" if len(labels) == len(rows) else f"under {listed(labels)}")
            for side, labels in sides.items()
            if labels
        ]
        place = listed(places) or "within the central 95% of simulated values in every condition"
        text += f" The observed {statistic.replace('sd', 'SD')} lay {place}."
    if changes := list(dict.fromkeys(variation["change"] for variation in view["sensitivity"])):
        text += (
            f" Sensitivity was assessed in {len(view['sensitivity'])} further fits ({', '.join(changes)})."
        )
    if count := sum(len(one["cells"]) for one in view.maps.values()):
        families = {cell["family"] for one in view.maps.values() for cell in one["cells"]}
        text += (
            f" Another {count} priors varied the {'family, ' * (len(families) > 1)}strength and median for "
            f"{listed([f'the {view.label(name)}' for name in view.maps])}."
        )
    return text


def _computation(view: View) -> str:
    how = listed(list(dict.fromkeys(fit["diagnostics"]["method"] for fit in view.fits)))
    return (
        f"Posteriors were computed by {how} in priorwise {view['versions']['priorwise']}. The estimated "
        f"numerical error of any posterior median was at most {worst_error(view.fits):.1g} posterior SDs."
    )


def worst_error(fits: list[dict[str, dict[str, dict[str, float]]]]) -> float:
    """The largest error of a median, in posterior SDs as judged from the interval."""
    rows = [row for fit in fits for row in fit["posterior"].values() if row["q97.5"] > row["q2.5"]]
    return max((3.92 * row["error"] / (row["q97.5"] - row["q2.5"]) for row in rows), default=0.0)
