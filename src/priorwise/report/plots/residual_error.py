"""Figures of a nonlinear model's error model and residuals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from priorwise.errors import StudyError
from priorwise.report.plots.style import ACCENT, COLOURS, MUTED, legend, literal, log_ticks, new_figure
from priorwise.report.view import View

Record = Mapping[str, Any]
PANELS = {
    "sd": "SD of an observation",
    "cv": "CV",
    "additive_share": "Additive share of variance",
    "observation": "Observation ÷ prediction",
}
AXES = {
    "population": "Population prediction",
    "individual": "Individual prediction",
    "time": "Time",
    "normal": "Normal quantile",
}


def error_model(view: View) -> Figure:
    return error_figure({record["outcome"]: record["curves"] for record in _records(view)})


def residuals(view: View) -> Figure:
    return residual_figure({record["outcome"]: record["residuals"] for record in _records(view)})


def error_figure(outcomes: Mapping[str, Record]) -> Figure:
    panels = [(label, key) for label, curves in outcomes.items() for key in PANELS if key in curves]
    figure, axes = new_figure(len(panels), 3 if len(panels) % 3 == 0 else 2, 2.1)
    entries = {}
    for ax, (label, key) in zip(axes, panels, strict=True):
        curves = outcomes[label]
        x, unit = curves["x"], f" ({literal(curves['unit'])})" if curves["unit"] else ""
        entries[f"Prior median and {100 * curves['mass']:g}% band"] = _band(ax, x, curves[key], ACCENT)
        if key == "sd" and "posterior_sd" in curves:
            entries["Posterior"] = _band(ax, x, curves["posterior_sd"], COLOURS[3])
        ax.set(
            xscale="log",
            xlim=(x[0], x[-1]),
            xlabel=f"Prediction{unit}",
            ylabel=PANELS[key] + unit * (key == "sd"),
        )
        ax.set_title(literal(label))
        if key in ("sd", "cv") and np.max(curves[key]) > 8 * np.min(curves[key]) > 0:
            ax.set_yscale("log")
            log_ticks(ax.yaxis)
        log_ticks(ax.xaxis, 6)
        if key == "cv":
            ax.yaxis.set_major_formatter(FuncFormatter(lambda v, _: f"{100 * v:g}%"))
        elif key == "additive_share":
            low, middle, high = curves["crossover"]
            ax.yaxis.set_major_formatter(PercentFormatter(1))
            entries["Crossover"] = ax.plot(
                [low, middle, high], [0.5] * 3, "o-", color=MUTED, markevery=[1], ms=4
            )[0]
        elif key == "observation":
            ax.axhline(0, color=MUTED, linewidth=0.8, linestyle="--")
    legend(figure, [(artist, name) for name, artist in entries.items()])
    return figure


def residual_figure(outcomes: Mapping[str, Record], points: Mapping[str, Any] | None = None) -> Figure:
    """`points` has each outcome's table of residuals, to draw behind the summaries."""
    panels = [(label, key) for label, summary in outcomes.items() for key in AXES if key in summary]
    figure, axes = new_figure(len(panels), 2 if len(panels) == 4 * len(outcomes) else 3, 2.1)
    for ax, (label, key) in zip(axes, panels, strict=True):
        found = outcomes[label][key]
        shown, ylabel = ("observed", "Observation") if key == "population" else ("residual", "IWRES")
        ax.set(xlabel=AXES[key], ylabel=ylabel, title=literal(label))
        if key == "normal":
            ax.axline((0, 0), slope=1, color=MUTED, linewidth=0.8, linestyle="--")
            ax.plot(found["x"], found["y"], "o", color=ACCENT, markersize=3)
            continue
        if key == "population":
            ax.axline((found["x"][0],) * 2, slope=1, color=MUTED, linewidth=0.8, linestyle="--")
        else:
            for level in (-1.2816, 0, 1.2816):
                ax.axhline(level, color=MUTED, linewidth=0.8, linestyle="--")
        if points is not None:
            ax.plot(points[label][key], points[label][shown], ".", color=MUTED, markersize=3, alpha=0.6)
        _band(ax, found["x"], found["bands"], ACCENT).set(marker="o", markersize=3)
    return figure


def _band(ax: Axes, x: Sequence[float], rows: Sequence[Sequence[float]], colour: str) -> Any:
    ax.fill_between(x, rows[0], rows[2], color=colour, alpha=0.18, linewidth=0)
    return ax.plot(x, rows[1], color=colour, linewidth=1.5)[0]


def _records(view: View) -> Sequence[Record]:
    if not view.record.get("residual_error"):
        raise StudyError("Only a nonlinear model has an error model to draw.")
    return list(view["residual_error"])
