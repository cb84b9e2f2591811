"""What the report says of a nonlinear model's population and residual error."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from priorwise.report.document import Block, Heading, Paragraph, Picture, Table
from priorwise.report.view import View, significant
from priorwise.workflow.wording import listed

# A mode with less probability than this is not mentioned.
NOTABLE = 0.01


def section(view: View) -> Iterator[Block]:
    if not (records := view.record.get("residual_error")):
        return
    if population := records[0].get("population"):
        yield _population(view, population)
    yield Heading("Residual error")
    for record in records:
        where = f" of outcome {record['outcome']}" if record["outcome"] else ""
        yield Paragraph(
            f"The residual model{where} is {record['label']}: {record['equation']}, where f is the "
            "individual prediction."
        )
        header, *rows = zip(*record["table"], strict=True)
        yield Table(
            f"What the primary priors imply for an observation{where}",
            header,
            [[name, *map(_bracketed, cells)] for name, *cells in rows],
            "Prior medians and 95% intervals, at the 5th, 50th and 95th percentiles of the data, rounded.",
        )
        for k, text in enumerate(record["sentences"]):
            opening = "From the priors alone, before the data: " * (k == 0)
            yield Paragraph(opening + text, "caution" if text in record["findings"] else "body")
    shrinkage = [
        f"{_percent(r['shrinkage'])}%" + f" for outcome {r['outcome']}" * bool(r["outcome"])
        for r in records
        if r.get("shrinkage") is not None
    ]
    title = "Residual error over the range of predictions, under the primary priors"
    note = "The crossover, drawn with its interval, is the prediction at which the two components are equal."
    yield Picture("error_model", title, note * any(record["curves"]["crossover"] for record in records))
    yield Picture(
        "residuals",
        "Goodness of fit",
        "IWRES is the residual from the individual prediction, in SDs of the error. Lines and bands are "
        "medians and 80% ranges in bins of equal size, and dashed lines are what a correct model would give. "
        "Any censored observations are left out. "
        "A trend or a funnel calls for another model, not another prior. "
        "With few samples a subject, residuals shrink towards zero."
        + (f" Their shrinkage, 1 − SD(IWRES), is {listed(shrinkage)}." if shrinkage else ""),
    )


def _population(view: View, parameters: Sequence[Mapping[str, Any]]) -> Table:
    posterior, rows = view.primary["posterior"], []
    for p in parameters:
        cv = "–"
        if "sd" in p:
            sds = (min(posterior[p["sd"]][key], 20) for key in ("median", "q2.5", "q97.5"))
            cv = "{} [{}, {}]".format(*(significant(100 * math.sqrt(math.expm1(sd**2)), 2) for sd in sds))
        shrinkage = "–" if p.get("shrinkage") is None else _percent(p["shrinkage"])
        rows.append([p["name"], view.interval(p["name"], posterior[p["name"]]), cv, shrinkage])
    return Table(
        f"Population parameters under the primary condition ({view.primary['label']})",
        ["Parameter", "Typical value", "Between-subject CV, %", "Shrinkage, %"],
        rows,
        "Posterior medians, with central 95% credible intervals, in the units of the data. Between-subject "
        "effects are log-normal and independent. With ω the SD of the log, the CV is the root of "
        "exp(ω²) − 1, and shrinkage is 1 less the SD of the subjects' posterior mean effects over ω.",
    )


def _percent(share: float) -> str:
    return str(round(100 * share)).replace("-", "−")


def _bracketed(cell: str) -> str:
    """An interval as the report's other tables write it."""
    cell = re.sub(r"\(?([^\s(]+) to ([^\s)]+)\)?", r"[\1, \2]", cell)
    return re.sub(r"(?<!e)-", "−", cell)


def twins(view: View) -> list[str]:
    """A caution for each condition whose posterior has several modes."""
    found = []
    for condition in view["conditions"].values():
        modes = [m for m in condition.get("diagnostics", {}).get("modes", ()) if m["probability"] > NOTABLE]
        if len(modes) > 1:
            parts = [
                f"{mode['probability']:.0%} near "
                + ", ".join(f"{k} = {significant(v)}" for k, v in mode["typical"].items())
                for mode in modes
            ]
            found.append(
                f"Under {condition['label']}, the posterior has {len(modes)} modes, as flip-flop kinetics "
                f"give: {listed(parts)}. The summaries cover them all."
            )
    return found
