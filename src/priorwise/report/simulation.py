"""What the report of a simulation study says."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from priorwise.errors import StudyError, choices
from priorwise.report.document import Block, Document, Heading, Paragraph, Picture, Table
from priorwise.report.formats.plain import aligned
from priorwise.report.methods import sample
from priorwise.report.view import capital, fixed, made_with, short
from priorwise.workflow.terminal import paragraphs
from priorwise.workflow.wording import counted, listed

Record = Mapping[str, Any]
TITLES = {
    "bias": "Bias",
    "rmse": "RMSE",
    "coverage": "Coverage, %",
    "width": "Interval width",
    "boundary": "At boundary, %",
    "excludes_zero": "Excludes 0, %",
}
RATES = ("coverage", "boundary", "excludes_zero")
NOTE = (
    "Monte Carlo standard errors are in brackets. Estimates are posterior medians, with central 95% "
    "intervals. ML and REML have 95% profile intervals for SDs and Wald intervals for coefficients, where "
    "the model gives them."
)
# A model with many coefficients would otherwise give a report of hundreds of figures.
MOST = 12


def compose(record: Record) -> Document:
    blocks: list[Block] = [Paragraph(note, "caution") for note in failures(record)]
    for name in ranked(record)[:MOST]:
        note = "Bars reach two Monte Carlo standard errors each way."
        blocks += [
            Heading(title(record, name)),
            Picture(name, f"Performance for {name}", note),
            table(record, name),
        ]
    blocks += [Heading("The priors"), _priors(record)]
    blocks.append(Paragraph(made_with(record["versions"], record["seed"]), "small"))
    return Document("Simulation study", subtitle(record), blocks)


def to_text(record: Record) -> str:
    names = ranked(record)
    shown = [name for name in names if record["parameters"][name]["kind"] == "sd"] or names[:1]
    parts = [paragraphs([subtitle(record)])]
    parts += [f"{name}\n{aligned(table(record, name))}" for name in shown]
    parts.append(paragraphs([NOTE, *failures(record)]))
    return "\n\n".join(parts)


def subtitle(record: Record) -> str:
    model, scenarios, own = record["model"], record["scenarios"], record["own_design"]
    text = f"{capital(model['name'])}: {model['formula']}"
    text += f", on {sample(own['rows'], own['groups'])}. " if own else ". "
    text += counted(record["replications"], "replication")
    text += f" in each of {len(scenarios)} scenarios. " if len(scenarios) > 1 else ". "
    changing, labels = varied(record), scenarios[0]["labels"]
    if same := [describe(key, labels[key]) for key in ("groups", "size") if key in labels.keys() - changing]:
        text += f"The design has {listed(same)}. "
    if source := record["drawn_from"]:
        return text + f"True values are drawn from the {'baseline' if source == 'prior' else source} priors."
    values = [
        f"{name} = {value:.4g}" for name, value in scenarios[0]["truth"].items() if name not in changing
    ]
    return text + (f"True values: {', '.join(values)}." if values else "")


def failures(record: Record) -> Iterator[str]:
    if messages := [s["failure"] for s in record["scenarios"] if s["failure"]]:
        yield (
            f"Some fits failed in {counted(len(messages), 'scenario')}. Each method's figures rest on the "
            f"replications that it could fit, which the tables count. The first failure: {messages[0]}"
        )


def table(record: Record, name: str) -> Table:
    keys, found = varied(record), rows_of(record, name)
    measures = available(record, name)
    has_factors = any(row["misalignment"] not in (None, 1) for _, row in found)
    has_gaps = any(row["replications"] < record["replications"] for _, row in found)
    # One number of decimals for the table, so that its digits line up.
    errors = sorted(row["rmse_mcse"] for _, row in found if row["rmse_mcse"] > 0)
    spread = 10 * errors[len(errors) // 10] if errors else 1.0
    rows, previous = [], None
    for labels, row in found:
        cells = ["" if labels is previous else f"{labels[key]:g}" for key in keys]
        cells.append(record["methods"][row["method"]])
        cells += [factor(row["misalignment"])] * has_factors
        cells += [_cell(row, measure, spread) for measure in measures]
        rows.append(cells + [f"{row['replications']:,}"] * has_gaps)
        previous = labels
    words = [*map(label, keys), "Method", *["Benchmark"] * has_factors]
    header = [*words, *(TITLES[measure] for measure in measures), *["Fitted"] * has_gaps]
    return Table(f"Performance for {name}", header, rows, NOTE, text_columns=len(words))


def rows_of(record: Record, name: str) -> list[tuple[Record, Record]]:
    """Each scenario's labels, with each of its methods' results for one parameter."""
    return [
        (s["labels"], row)
        for s in record["scenarios"]
        for row in s["performance"]
        if row["parameter"] == name
    ]


def available(record: Record, name: str) -> list[str]:
    return [m for m in TITLES if any(not math.isnan(row[m]) for _, row in rows_of(record, name))]


def varied(record: Record) -> list[str]:
    """What differs between the scenarios."""
    scenarios = record["scenarios"]
    return [key for key in scenarios[0]["labels"] if len({s["labels"][key] for s in scenarios}) > 1]


def ranked(record: Record) -> list[str]:
    """The parameters, SDs first and the intercept last."""
    order, parameters = {"sd": 0, "sigma": 1, "intercept": 3}, record["parameters"]
    return sorted(parameters, key=lambda name: order.get(parameters[name]["kind"], 2))


def check_parameter(record: Record, name: str | None) -> str:
    if name is not None and name not in record["parameters"]:
        raise StudyError(f"The study has no parameter {name!r}. {choices(name, record['parameters'])}")
    return name or ranked(record)[0]


def title(record: Record, name: str) -> str:
    parameter = record["parameters"][name]
    return capital(parameter["label"]) if parameter["kind"] in ("sd", "sigma") else str(parameter["label"])


def label(key: str) -> str:
    return {"groups": "Groups", "size": "Group size"}.get(key, f"True {key}")


def describe(key: str, value: float) -> str:
    return {"groups": f"{value:,} groups", "size": f"{value:,} rows a group"}.get(key, f"{key} = {value:g}")


def factor(misalignment: float | None) -> str:
    return "" if misalignment is None else f"× {misalignment:g}"


def _cell(row: Record, measure: str, spread: float) -> str:
    value, error = row[measure], row[f"{measure}_mcse"]
    if math.isnan(value):
        return "–"
    if measure in RATES:
        value, error, spread = 100 * value, 100 * error, 1
    return fixed(value, spread) + ("" if math.isnan(error) else f" ({fixed(error, spread)})")


def _priors(record: Record) -> Table:
    rows = {
        (record["methods"][method["method"]], factor(method["misalignment"]), name, short(text)): None
        for scenario in record["scenarios"]
        for method in scenario["priors"]
        for name, text in method["priors"].items()
    }
    note = (
        "" if record["drawn_from"] else "Other parameters take the default priors of each simulated data set."
    )
    return Table(
        "The priors that were set", ["Method", "Benchmark", "Parameter", "Prior"], list(rows), note, 4
    )
