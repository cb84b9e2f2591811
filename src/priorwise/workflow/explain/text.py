"""An explanation in sentences and tables."""

import math
from typing import TYPE_CHECKING

from priorwise.priors import Prior
from priorwise.priors.beliefs import percent
from priorwise.priors.scales import LABELS
from priorwise.workflow.terminal import columns, paragraphs

if TYPE_CHECKING:
    from priorwise.workflow.explain.prior import Explanation, Range

READINGS = {
    "q2.5": "SD at its 2.5% point",
    "median": "SD at its median",
    "q97.5": "SD at its 97.5% point",
    "marginal": "averaged over the prior",
}


def page(e: "Explanation") -> str:
    rows = {LABELS[on]: values for on, values in e.quantiles.items()} | ({"ICC": e.icc} if e.icc else {})
    quantiles = [["", "2.5%", "25%", "median", "75%", "97.5%"]]
    quantiles += [[name, *map(figure, values.values())] for name, values in rows.items()]
    ranges = [row for of in ("group", "pair") for row in [*_range_rows(e, of), []]]
    title = e.prior.text(6) + ("" if e.link.name == "identity" else f", {e.link.name} link")
    text = paragraphs([" ".join(e.sentences), *(f"Caution: {note}" for note in e.cautions)])
    return "\n\n".join([title, columns(quantiles), columns(ranges[:-1]), text])


def sentences(e: "Explanation") -> list[str]:
    sd, share = e.quantiles["sd"], percent(e.coverage)
    group, pair = e.range("group"), e.range("pair")
    found = [
        f"The SD has a prior median of {figure(sd['median'])}, and lies between {figure(sd['q2.5'])} and "
        f"{figure(sd['q97.5'])} with probability 0.95.",
        f"It is below {figure(e.near_zero[0])} with probability {probability(e.near_zero[1])}, and above "
        f"{figure(e.tail[0])} with probability {probability(e.tail[1])}.",
    ]
    if e.over:
        found.append(
            f"What follows is each group's change as the covariate goes from {e.over[0]:g} to {e.over[1]:g}."
        )
    centre = f"the population's {e.link.ratio}" if e.link.ratio else "the population"
    found += [
        f"If the SD is at its median, {share} of groups lie within {_size(e, group)} of {centre}, and "
        f"{share} of pairs within {_size(e, pair)} of each other.",
        f"Averaged over the prior, those limits are {_size(e, e.range('group', 'marginal'))} and "
        f"{_size(e, e.range('pair', 'marginal'))}.",
    ]
    for baseline, (low, high) in list(group.responses.items())[:2]:
        down, up = figure(baseline - low), figure(high - baseline)
        uneven = "" if down == up else f": {down} down but {up} up"
        found.append(
            f"At the median SD and a baseline of {figure(baseline)}, "
            f"groups run from {span(low, high)}{uneven}."
        )
    return found


def far_from(prior: Prior, sd: float, what: str) -> str:
    view = prior.to("sd")
    if (median := view.median()) > sd:
        how, side, p = f"{times(median / sd)} times", "smaller", view.cdf(sd)
    else:
        how, side, p = f"1/{times(sd / median)} of" if median else "nothing beside", "larger", view.sf(sd)
    return (
        f"The prior is far from {what}, {figure(sd)}. Its median is {how} that, and it gives a {side} SD a "
        f"probability of {probability(p)}. Calibrate a prior to this scale."
    )


def too_wide(e: "Explanation", large: float) -> str:
    return (
        f"The prior is very wide for the {e.link.name} link. It gives an SD above {figure(large)} a "
        f"probability of {probability(e.prior.to('sd').sf(large))}, and at its median it takes "
        f"{_size(e, e.range())} either way to hold {percent(e.coverage)} of groups. Calibrate a prior to a "
        "plausible difference."
    )


def figure(value: float, digits: int = 3) -> str:
    if math.isinf(value):
        return "over 1e+308" if value > 0 else "-inf"
    if 0.999 < value < 1:
        # A probability short of certainty should not read as 1.
        digits = max(digits, min(1 - math.floor(math.log10(1 - value)), 6))
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e6 else f"{value:.{digits}g}"


def times(ratio: float) -> str:
    return figure(float(f"{ratio:.2g}"))


def probability(p: float) -> str:
    """With enough digits to tell it from certainty."""
    if 0.99 < p < 1:
        return f"{p:.4f}" if p < 0.9999 else "over 0.9999"
    return f"{p:.{2 if p < 1e-3 else 3}g}"


def span(low: float, high: float) -> str:
    """With enough digits to tell the ends apart."""
    digits = 3
    if 0 < high - low < math.inf:
        digits = min(max(3, 2 + math.ceil(math.log10(max(-low, high) / (high - low)))), 15)
    return f"{figure(low, digits)} to {figure(high, digits)}"


def _size(e: "Explanation", r: "Range") -> str:
    if r.ratio is not None:
        return f"a factor of {_factor(r.ratio)}"
    return figure(r.shift) + ("" if e.link.name == "identity" else f" {e.link.name}s")


def _factor(ratio: float) -> str:
    return span(1, ratio).removeprefix("1 to ")


def _range_rows(e: "Explanation", of: str) -> list[list[str]]:
    who = "groups about the population" if of == "group" else "gaps between two groups"
    ratio = [f"{e.link.ratio} ratio"] if e.link.ratio else []
    rows = [[f"{percent(e.coverage)} of {who}", "shift", *ratio, *(f"from {figure(b)}" for b in e.baselines)]]
    for reading, label in READINGS.items():
        r = e.range(of, reading)
        factor = [] if r.ratio is None else [_factor(r.ratio)]
        rows.append(
            [
                f"  {label}",
                "±" * math.isfinite(r.shift) + figure(r.shift),
                *factor,
                *(span(*ends) for ends in r.responses.values()),
            ]
        )
    return rows
