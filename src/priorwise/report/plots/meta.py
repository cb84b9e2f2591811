"""The figures of a meta-analysis, each from the numbers that workflow/meta.py records."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from priorwise.errors import StudyError
from priorwise.report.plots.style import (
    ACCENT,
    FAINT,
    INK,
    MUTED,
    legend,
    line_style,
    literal,
    log_ticks,
    new_figure,
    row_label,
)
from priorwise.report.view import capital, probability

Record = Mapping[str, Any]
# A forest plot of more studies than this sorts them and leaves out their names.
MOST_NAMED = 60
BAND: dict[str, Any] = {"color": ACCENT, "alpha": 0.18, "linewidth": 0}


def forest(record: Record) -> Figure:
    own, shrunken, k = np.asarray(record["own"]), np.asarray(record["shrunken"]), len(record["labels"])
    is_named, scale = k <= MOST_NAMED, record["scale"]
    figure, (ax,) = new_figure(height=1.3 + 0.2 * (k + 2) if is_named else 6)
    step = 1 if is_named else k / 28
    places = np.arange(k) if is_named else np.argsort(np.argsort(shrunken[1]))
    gap, width = (0.17, 1.1) if is_named else (0, 0.5)
    ax.hlines(places - gap, own[0], own[2], color=MUTED if is_named else FAINT, linewidth=width)
    sizes = 8 + 40 * np.asarray(record["weights"]) if is_named else 2
    seen = ax.scatter(own[1], places - gap, sizes, color=MUTED, marker="s", linewidths=0, zorder=3)
    ax.hlines(
        places + gap, shrunken[0], shrunken[2], color=ACCENT, linewidth=width, alpha=1 if is_named else 0.4
    )
    fitted = ax.scatter(
        shrunken[1], places + gap, 12 if is_named else 2, color=ACCENT, linewidths=0, zorder=4
    )
    pooled, new = np.asarray(record["pooled"])
    ends = [k - 1 + 1.5 * step, k - 1 + 2.6 * step]
    ax.fill(pooled[[0, 1, 2, 1]], ends[0] + step * np.array([0, 0.4, 0, -0.4]), color=INK, linewidth=0.8)
    ax.plot(new[[0, 2]], [ends[1]] * 2, color=INK, linewidth=2.5, solid_capstyle="butt")
    ax.axvline(1 if scale["is_ratio"] else 0, color=INK, linewidth=0.6, zorder=1)

    decimals = max(2, 1 - math.floor(math.log10(np.ptp(new) / 2 or 1)))
    form = f"{{1:.{decimals}f}} [{{0:.{decimals}f}}, {{2:.{decimals}f}}]"
    columns: list[Any] = [("Estimate", INK, places, own.T)] if is_named else []
    rows = ([*places, *ends], [*shrunken.T, pooled, new]) if is_named else (ends, [pooled, new])
    inches = 0.0
    for head, colour, heights, values in [*columns, ("Shrunken" * is_named, ACCENT, *rows)]:
        texts = [form.format(*row).replace("-", "−") for row in values]
        inches += 0.1 + 0.062 * max(map(len, texts))
        for y, text in zip([-1.2 * step, *heights], [head, *texts], strict=True):
            row_label(ax, y, text, inches, color=colour)
    names = [name if len(name) <= 36 else f"{name[:35]}…" for name in record["labels"] * is_named]
    for y, name in zip(rows[0], [*names, "Pooled", "A new study"], strict=True):
        row_label(ax, y, name)
    ax.set(ylim=(ends[1] + step, -step), yticks=[], xlabel=capital(scale["familiar"]))
    ax.spines["left"].set_visible(False)
    if scale["is_ratio"]:
        ax.set_xscale("log")
    if not is_named:
        inner = [*np.quantile(own[1], [0.01, 0.99]), shrunken.min(), shrunken.max(), *new]
        ax.set_xlim(min(inner), max(inner))
    if scale["is_ratio"]:
        log_ticks(ax.xaxis)
    legend(
        figure,
        [(seen, "Estimate, 95% confidence interval"), (fitted, "Shrunken effect, 95% credible interval")],
    )
    return figure


def funnel(record: Record) -> Figure:
    figure, (ax,) = new_figure(height=3.6)
    se = np.linspace(0, 1.06 * max(record["se"]), 60)
    quiet = ax.fill_betweenx(se, -1.96 * se, 1.96 * se, color=FAINT, linewidth=0)
    reach, centre = 1.96 * np.hypot(se, record["tau"]), record["pooled"]
    limits = ax.plot(
        np.transpose([centre - reach, centre + reach]), se, color=ACCENT, linestyle=(0, (4, 2)), linewidth=1
    )
    middle = ax.axvline(centre, color=ACCENT, linewidth=1.2)
    _points(ax, record["y"], record["se"], 16)
    ax.set(ylim=(se[-1], 0), xlabel=capital(record["scale"]["label"]), ylabel="Standard error")
    legend(
        figure,
        [
            (middle, "Pooled effect"),
            (limits[0], "95% of estimates expected"),
            (quiet, "Not significant (p > 0.05)"),
        ],
    )
    return figure


def bubbles(record: Record) -> Figure:
    if not record["panels"]:
        raise StudyError("A bubble plot needs a moderator that enters the model in one form. Add mods.")
    figure, axes = new_figure(len(record["panels"]), height=3)
    sizes = 6 + 150 * np.asarray(record["weights"]) ** 0.75
    for ax, (name, panel) in zip(axes, record["panels"].items(), strict=True):
        x, at, (low, middle, high) = np.asarray(panel["x"]), np.asarray(panel["at"]), panel["curve"]
        if levels := panel["levels"]:
            # Steps of the golden ratio spread the points of a level evenly, the same way every time.
            x = x + 0.4 * (np.arange(len(x)) * 0.618 % 1 - 0.5)
            band: Artist = ax.bar(at, np.subtract(high, low), 0.6, low, **BAND)[0]
            line: Artist = ax.hlines(middle, at - 0.3, at + 0.3, color=ACCENT)
            tilt = 30 * (sum(map(len, levels)) > 40)
            ax.set_xticks(at, map(literal, levels), rotation=tilt, ha="right" if tilt else "center")
            ax.use_sticky_edges = False
        else:
            band, line = ax.fill_between(at, low, high, **BAND), ax.plot(at, middle, color=ACCENT)[0]
        _points(ax, x, record["y"], sizes)
        ax.set(xlabel=literal(name))
    for ax in axes[::2]:
        ax.set_ylabel(capital(record["scale"]["label"]))
    legend(figure, [(line, "Posterior median"), (band, "95% credible interval")])
    return figure


def weights(record: Record) -> Figure:
    figure, axes = new_figure(len(record["curves"]), sharey=True)
    # Every interval gets the same width, since the ones that matter most are the narrowest.
    places = np.arange(len(record["edges"]))
    for ax, (title, (low, mean, high)) in zip(axes, record["curves"].items(), strict=True):
        band = ax.stairs(high, places, baseline=low, fill=True, **BAND)
        line = ax.stairs(mean, places, baseline=None, color=ACCENT, linewidth=1.5)
        ax.set_xticks(places, [f"{edge:g}" for edge in record["edges"]])
        ax.set(xlabel="One-sided p-value", xlim=(0, places[-1]), ylim=(0, 1.05 * max(high)))
        ax.set_title(title, fontsize=9, color=INK)
    axes[0].set_ylabel("Relative chance of publication")
    legend(figure, [(line, "Posterior mean"), (band, "95% credible interval")])
    return figure


def pet_peese(record: Record) -> Figure:
    figure, (ax,) = new_figure(height=3.2)
    low, middle, high = record["curve"]
    band, (line,) = (
        ax.fill_between(record["at"], low, high, **BAND),
        ax.plot(record["at"], middle, color=ACCENT),
    )
    ax.axhline(0, color=INK, linewidth=0.6)
    _points(ax, record["se"], record["y"], 16)
    ax.set(
        xlabel="Standard error", ylabel=capital(record["scale"]["label"]), xlim=(0, 1.03 * record["at"][-1])
    )
    legend(figure, [(line, "Posterior median"), (band, "95% credible interval")])
    return figure


def bayes_factors(record: Record) -> Figure:
    if not record["log_bf"]:
        raise StudyError("No component of this average has both a null and a prior that can be stretched.")
    figure, axes = new_figure(len(record["log_bf"]), columns=3, height=2.3)
    factors = record["factors"]
    for ax, (name, logs) in zip(axes, record["log_bf"].items(), strict=True):
        tens = np.divide(logs, math.log(10))
        ax.plot(np.log(factors), tens, color=ACCENT, marker="o", markersize=3)
        ax.plot([0], [np.interp(1, factors, tens)], color=INK, marker="o", markersize=5)
        low, high = min(tens.min(), -0.6), max(tens.max(), 0.6)
        weak = ax.axhspan(-math.log10(3), math.log10(3), color=FAINT, linewidth=0)
        ax.axhline(0, color=MUTED, linewidth=0.6)
        ax.set_xticks(np.log(factors), [f"×{factor:g}" for factor in factors])
        ax.set_ylim(low - (high - low) / 15, high + (high - low) / 15)
        if high - low < 3.5:
            marks = np.log10([0.001, 0.01, 1 / 30, 0.1, 1 / 3, 1, 3, 10, 30, 100, 1000])
            ax.set_yticks(marks[(marks > ax.get_ylim()[0]) & (marks < ax.get_ylim()[1])])
        else:
            ax.locator_params(axis="y", integer=True, nbins=6)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
        ax.set_title(literal(name), fontsize=9, color=INK)
        ax.set_xlabel("Scale of the prior")
    for ax in axes[::3]:
        ax.set_ylabel("Inclusion Bayes factor")
    legend(figure, [(weak, "Weak evidence either way")])
    return figure


def densities(panels: Record) -> Figure:
    """Priors and posteriors. A point mass is a stem, as high on a scale of 0 to 1 as it is probable."""
    if not panels:
        raise StudyError("Every parameter is fixed, so there is no density to draw.")
    figure, axes = new_figure(len(panels), height=2.4)
    entries: dict[str, Artist] = {}
    for ax, (title, panel) in zip(axes, panels.items(), strict=True):
        x, top, masses = np.asarray(panel["x"]), 0.0, dict[float, list[str]]()
        shown = [label for label in ("Prior", "Posterior") if label in panel]
        for label in shown:
            is_main = label == shown[-1]
            style = (
                line_style(1) | {"linestyle": "-"} if is_main else line_style(0) | {"linestyle": (0, (4, 2))}
            )
            density = panel[label]["density"]
            entries[label] = ax.plot(x, density, **style)[0]
            top = max(top, min(max(density), 2 * max(density[4:-4])))
            for place, mass in panel[label]["atoms"]:
                stem: dict[str, Any] = {
                    "transform": ax.get_xaxis_transform(),
                    "clip_on": False,
                    "markevery": [1],
                }
                ax.plot([place] * 2, [0, 0.92 * mass], marker="o", markersize=4, **style | stem)
                masses.setdefault(place, []).append(f"{label.lower()} {probability(mass)}")
        lines = [f"Probability of {place:g}: {', '.join(own)}" for place, own in masses.items()]
        ax.set_title("\n".join(lines), fontsize=8, color=INK)
        ax.set(xlabel=literal(title), ylim=(0, 1.08 * top or 1))
    for ax in axes[::2]:
        ax.set_ylabel("Density")
    if len(entries) > 1:
        legend(figure, [(artist, label) for label, artist in entries.items()])
    return figure


def _points(ax: Axes, x: Any, y: Any, sizes: Any) -> None:
    alpha = 0.75 if len(x) < 200 else 0.3
    ax.scatter(x, y, sizes, color=MUTED, alpha=alpha, edgecolors="white", linewidths=0.4, zorder=3)


def _tick(tens: float) -> str:
    if abs(tens) > 3.1:
        return f"1e{tens:.0f}".replace("-", "−")
    return f"{10**tens:.0f}" if tens > -0.01 else f"1/{10**-tens:.0f}"


DRAW: dict[str, Callable[[Record], Figure]] = {
    draw.__name__: draw for draw in (densities, forest, funnel, bubbles, weights, pet_peese, bayes_factors)
}
