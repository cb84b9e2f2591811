"""Figures of densities: priors, posteriors, and simulated against observed data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from priorwise.report.plots.style import (
    FAINT,
    INK,
    MUTED,
    axis_label,
    columns_for,
    legend,
    line_style,
    new_figure,
)

Curves = Mapping[str, Any]


def density_figure(
    panels: Mapping[str, Curves],
    labels: Mapping[str, str],
    marks: Mapping[str, float] | None = None,
    mark_label: str = "",
) -> Figure:
    """A panel for each axis label, with a curve for each condition and a vertical line at each mark."""
    columns = columns_for(len(panels))
    figure, axes = new_figure(len(panels), columns, 2.7 if len(panels) < 4 else 2.3)
    entries: dict[str, tuple[Artist, str]] = {}
    for ax, (title, curves) in zip(axes, panels.items(), strict=True):
        entries |= _draw(ax, curves, labels)
        if marks and title in marks:
            entries["\0mark"] = ax.axvline(marks[title], color=INK, linewidth=0.8, zorder=1), mark_label
            ax.set_xlim(min(ax.get_xlim()[0], marks[title]), max(ax.get_xlim()[1], marks[title]))
        ax.set(xlabel=axis_label(title, columns))
    for ax in axes[::columns]:
        ax.set_ylabel("Density")
    if len(entries) > 1:
        legend(figure, list(entries.values()))
    return figure


def predictive_figure(panels: Mapping[str, Curves], labels: Mapping[str, str], outcome: str) -> Figure:
    figure, axes = new_figure(len(panels))
    titles = {"outcome": outcome, "variation": f"{outcome}, less the part due to coefficients"}
    for ax, (name, curves) in zip(axes, panels.items(), strict=True):
        x = np.asarray(curves["x"])
        if curves["is_count"]:
            seen: Artist = ax.bar(
                x, curves["observed"], 0.8 * (x[1] - x[0]), color=FAINT, edgecolor=MUTED, lw=0.5
            )[0]
            ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        else:
            seen = ax.fill_between(x, curves["observed"], facecolor=FAINT, edgecolor=MUTED, linewidth=0.5)
        entries = _draw(ax, curves, labels, max(curves["observed"]))
        if curves["is_count"]:
            ax.set_xlim(x[0] - 0.6 * (x[1] - x[0]), x[-1] + 0.6 * (x[1] - x[0]))
        ax.set(xlabel=axis_label(titles[name]))
    axes[0].set_ylabel("Probability" if panels["outcome"]["is_count"] else "Density")
    legend(figure, [(seen, "Observed"), *entries.values()])
    return figure


def _draw(
    ax: Axes, curves: Curves, labels: Mapping[str, str], top: float = 0.0
) -> dict[str, tuple[Artist, str]]:
    x, entries = np.asarray(curves["x"]), {}
    for name, density in curves["density"].items():
        position = list(labels).index(name)
        style: dict[str, Any] = line_style(position if len(labels) > 1 else 1) | (
            {"linestyle": "-"} if len(labels) == 1 else {}
        )
        places = x
        if len(x) == 2:
            # Nothing lies between a binary outcome's values, so the conditions stand side by side.
            places, style["linestyle"] = x + 0.6 * ((position + 0.5) / len(labels) - 0.5), ""
        size = 6 if len(x) == 2 else 2.5
        (line,) = ax.plot(
            places, density, marker="o" if curves.get("is_count") else "", markersize=size, **style
        )
        entries[name] = (line, labels[name])
        # A density that is infinite at an end must not flatten the rest.
        inner = density[len(x) // 50 : -(len(x) // 50) or None]
        top = max(top, min(max(density), 2 * max(inner)))
    if len(labels) == 1 and curves.get("prior"):
        (prior,) = curves["prior"].values()
        entries["\0prior"] = (
            ax.plot(x, prior, color=MUTED, linestyle=(0, (4, 2)), linewidth=1.2)[0],
            "Prior",
        )
    ax.set(xlim=(0 if 0 < x[0] < x[-1] / 100 else x[0], x[-1]), ylim=(0, 1.06 * top or 1))
    return dict(entries)
