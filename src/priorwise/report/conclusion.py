"""What was found, in a few sentences: the start of the report, and what the command line prints."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from priorwise.report.view import View, capital, short, significant
from priorwise.workflow.wording import counted, listed

# Ranges of a result, in posterior SDs under the primary prior or in doublings, from small to large.
SMALL, NOTABLE, LARGE = 0.25, 0.5, 1.0
# A prior predictive tail probability under this is called a conflict. Under the floor, it is not accurate.
CONFLICT, FLOOR = 0.05, 0.001


def finding(view: View) -> str:
    posterior, parts = view.primary["posterior"], []
    for name in view.scales:
        row, values = posterior[name], view["estimate"]["values"] if view["estimate"] else {}
        ml = f"; ML estimate {view.number(name, values[name])}" if name in values else ""
        parts.append(
            f"the {view.label(name)} is {view.number(name, row['median'])} (95% credible interval "
            f"{view.number(name, row['q2.5'])} to {view.number(name, row['q97.5'])}{ml})"
        )
    text = f"Under the primary prior ({view.primary['label']}), {listed(parts)}."
    if "icc" in posterior:
        latent = " on the latent scale" * (view.link != "identity")
        text += f" The ICC{latent} is {view.interval('icc', posterior['icc'])}."
    return text + f" SDs are on the {view.link} scale." * (view.link != "identity")


def verdict(view: View) -> str:
    """Whether the results are robust to the prior, in plain words."""
    count = len(view["conditions"])
    if len(view.fits) == 1 and not view.maps:
        return "Only one set of priors was fitted, so nothing is known here of how much they matter."
    near, far = _changes(view, False), _changes(view, True)
    between = [name for name in view.of_kind("sd") if name in view.maps]
    if near:
        text = (
            f"Some results are not robust: the choice among the {count} main priors changes {listed(near)}."
        )
    elif moved := [
        name for name in _followed(view) if _change(view, name, _fits(view, name, False)) > NOTABLE
    ]:
        text = f"The results are only partly robust: the choice among the {count} main priors has some "
        text += f"effect on the estimate or interval for {_the(view, moved)}."
        text += f" One centred elsewhere or made stronger could change {listed(far)}." if far else ""
    elif far and not all(_is_shared(view, name) for name in between or view.maps or view.scales):
        text = f"The results are robust across the {count} main priors, but one centred elsewhere or made "
        text += f"stronger could change {listed(far)}."
    elif far:
        text = f"Another prior could change {listed(far)}."
    else:
        is_weak = any(one["is_weak"] for one in view.maps.values())
        what = "the choice among weakly informative priors" if is_weak else "the prior"
        text = f"The results are robust to {what}."
    steady = []
    if (stated := _stated(view, True)) and not any(stated.values()):
        steady.append("the stated conclusions")
    if (effects := _effects(view, True)) and not any(effects.values()):
        mapped = [name for name in effects if len(_fits(view, name, True)) > len(view.fits)]
        first = f" (the maps follow the first {len(mapped)})" if 0 < len(mapped) < len(effects) else ""
        steady.append(f"whether a coefficient's 95% interval includes zero{first}")
    if steady:
        text += f" No prior that was tried changes {listed(steady, 'or')}."
    if not near and (kept := [name for name in view.scales if _is_kept(view, name)]):
        text += f" {capital(_the(view, kept))} had the same prior throughout."
    if clashing := [name for name, check in view.checks.items() if check["conflict_p"] < CONFLICT]:
        text += f" The primary prior conflicts with the data on {_the(view, clashing)}."
    return text


def robustness(view: View) -> str:
    """The numbers behind the verdict."""
    conditions, sentences = list(view["conditions"].values()), []
    steady = [name for name in view.scales if _change(view, name, _fits(view, name, True)) <= LARGE]
    steady = [name for name in steady if _change(view, name, conditions) <= SMALL and len(conditions) > 1]
    # Among many SDs, those that stay put share a sentence.
    steady = steady if len(view.scales) > 2 and len(steady) > 1 else []
    for name in view.scales:
        every = _fits(view, name, True)
        if len(every) == 1 or name in steady:
            continue
        shift = _change(view, name, conditions if len(conditions) > 1 else every)
        word = (
            "hardly depends" if shift <= SMALL else f"depends {'somewhat' if shift <= LARGE else 'strongly'}"
        )
        spans = []
        if len(conditions) > 1:
            spans.append(f"from {_span(view, name, conditions)} over the {len(conditions)} conditions")
        if len(every) > len(conditions):
            tried = f"the {len(every)} conditions and variations"
            if name in view.maps:
                tried = f"all {len(every)} priors tried"
            spans.append(f"from {_span(view, name, every)} over {tried}")
        what = "the other parameters' priors" if _is_kept(view, name) else "the prior"
        if is_moved_further := shift <= LARGE < _change(view, name, every):
            what = "which of the main priors is used, but others move it further"
        evidence = [f"its median runs {', and '.join(spans)}."]
        if _widening(name, conditions) > max(SMALL, _shift(view, name, conditions)):
            low, high = (_span(view, name, conditions, key) for key in ("q2.5", "q97.5"))
            ends = (
                f"over the conditions, its interval's lower end runs from {low}, and its upper from {high}."
            )
            # The evidence for the sentence's last claim comes first.
            evidence.insert(int(is_moved_further), ends)
        sentences += [f"The {view.label(name)} {word} on {what}: {evidence[0]}", *map(capital, evidence[1:])]
    if steady:
        sentences.append(f"{capital(_the(view, steady))} hardly depend on the priors that were tried.")
    return " ".join([*sentences, *_tipping_points(view), *_against_data(view)])


def p_value(p: float) -> str:
    return f"< {FLOOR}" if p < FLOOR else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def worth(count: float) -> str:
    return (
        f"{count:.1f}"
        if count < 9.95
        else f"{float(f'{count:.2g}'):,.0f}"
        if count < 1e7
        else significant(count)
    )


def _the(view: View, names: Iterable[str]) -> str:
    return listed([f"the {view.label(name)}" if name in view.scales else name for name in names])


def _followed(view: View) -> list[str]:
    return [*view.scales, *view.effects]


def _is_kept(view: View, name: str) -> bool:
    """Whether an SD that is estimated had the same prior throughout."""
    row = view.primary["posterior"][name]
    is_varied = name in view.maps or any(name in fit["priors"] for fit in view["sensitivity"])
    return _is_shared(view, name) and not is_varied and row["q2.5"] < row["q97.5"]


def _is_shared(view: View, name: str) -> bool:
    return all(fit["priors"][name] == view.primary["priors"][name] for fit in view["conditions"].values())


def _fits(view: View, name: str, everywhere: bool) -> list[Mapping[str, Any]]:
    """The conditions; or those, their variations and the cells of every map that reports on a quantity."""
    if not everywhere:
        return list(view["conditions"].values())
    cells = [cell for one in view.maps.values() for cell in one["cells"] if name in (cell["posterior"] or ())]
    return [*view.fits, *cells]


def _shift(view: View, name: str, fits: Sequence[Mapping[str, Any]]) -> float:
    """How far apart the lowest and highest medians are."""
    own = view.primary["posterior"][name]
    medians = [fit["posterior"][name]["median"] for fit in fits]
    gap, spread = max(medians) - min(medians), (own["q97.5"] - own["q2.5"]) / 3.92
    # With few groups the posterior is as wide as the prior, and following the prior is under one such SD.
    doublings = _doublings(medians) if name in view.scales else 0.0
    return max(float(gap / spread if spread else 2 * LARGE * (gap > 0)), doublings)


def _widening(name: str, fits: Sequence[Mapping[str, Any]]) -> float:
    """How far apart the narrowest and widest intervals are."""
    return _doublings([fit["posterior"][name]["q97.5"] - fit["posterior"][name]["q2.5"] for fit in fits])


def _change(view: View, name: str, fits: Sequence[Mapping[str, Any]]) -> float:
    return max(_shift(view, name, fits), _widening(name, fits))


def _doublings(values: Iterable[float]) -> float:
    logs = [math.log2(value) for value in values if value > 0]
    return max(logs, default=0.0) - min(logs, default=0.0)


def _span(view: View, name: str, fits: Iterable[Mapping[str, Any]], key: str = "median") -> str:
    values = [fit["posterior"][name][key] for fit in fits]
    return f"{view.number(name, min(values))} to {view.number(name, max(values))}"


def _changes(view: View, everywhere: bool) -> list[str]:
    """What differs among the conditions, or among all the priors that were tried."""
    found = [f"whether {text}" for text, changes in _stated(view, everywhere).items() if changes]
    if names := [name for name, changes in _effects(view, everywhere).items() if changes]:
        found.append(f"whether the 95% interval for {listed(names, 'or')} includes zero")
    fits = {name: _fits(view, name, everywhere) for name in _followed(view)}
    if moved := [name for name in fits if _shift(view, name, fits[name]) > LARGE]:
        found.append(f"the size of {_the(view, moved)}")
    if names := [name for name in fits if name not in moved and _widening(name, fits[name]) > LARGE]:
        found.append(f"the width of the interval for {_the(view, names)}")
    if len(found) == 2:
        # Without the comma, "includes zero and the size of" reads as one phrase.
        found[0] += ","
    return found


def _stated(view: View, everywhere: bool) -> dict[str, bool]:
    """Whether each of the study's own conclusions changes."""
    count = None if everywhere else len(view["conditions"])
    changes = {text: {True, False} <= set(truths[:count]) for text, truths in view.stated.items()}
    for one in view.maps.values() if everywhere else ():
        for point in one["tipping_points"]:
            if point["coefficient"] is None:
                changes[point["conclusion"]] = changes.get(point["conclusion"]) or bool(point["turns"])
    return changes


def _effects(view: View, everywhere: bool) -> dict[str, bool]:
    """Whether the side of zero on which each coefficient's interval lies changes."""
    changes = {}
    for name in view.effects:
        rows = [fit["posterior"][name] for fit in _fits(view, name, everywhere)]
        changes[name] = len({(row["q2.5"] > 0, row["q97.5"] < 0) for row in rows}) > 1
    return changes


def _tipping_points(view: View) -> list[str]:
    nearest: dict[str, tuple[str, Any]] = {}
    for name, one in view.maps.items():
        for point in one["tipping_points"]:
            known = nearest.get(point["conclusion"])
            if point["turns"] and (
                not known or point["turns"][0]["distance"] < known[1]["turns"][0]["distance"]
            ):
                nearest[point["conclusion"]] = name, point
    sentences = []
    for name, point in nearest.values():
        turn, coefficient = point["turns"][0], point["coefficient"]
        if coefficient is None:
            change = f"{point['conclusion']} becomes {str(not point['holds']).lower()}"
        else:
            change = f"the interval for {coefficient} {'includes' if point['holds'] else 'excludes'} zero"
        sentences.append(
            f"The nearest prior for the {view.label(name)} under which {change} is "
            f"{short(turn['prior'])}, with median {significant(turn['benchmark'])}."
        )
    more = (
        [f"The report lists {counted(len(sentences) - 3, 'more tipping point')}."]
        if len(sentences) > 3
        else []
    )
    return sentences[:3] + more


def _against_data(view: View) -> list[str]:
    sentences = []
    for name, check in view.checks.items():
        subject = f"the primary prior for the {view.label(name)}"
        unit = view.unit(check["unit"])
        amount = f"worth about {worth(check['worth'])} {unit}, against {check['in_data']:,} in the data"
        if (p := check["conflict_p"]) < CONFLICT:
            side = "less" if check["data_estimate"] < check["prior_median"] else "more"
            sentences.append(
                f"The data show {side} variation than {subject} expects "
                f"(p {'= ' * (p >= FLOOR)}{p_value(p)}); that prior is {amount}."
            )
        elif list(view.maps) == [name]:
            sentences.append(f"{capital(subject)} does not conflict with the data, and is {amount}.")
    if view.checks and not sentences:
        sentences.append("No primary prior for an SD conflicts with the data.")
    return sentences
