"""The figure of earlier studies, the predictive distribution, and the family that approximates it."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from priorwise.report.plots.style import ACCENT, FAINT, INK, MUTED, legend, literal, log_ticks, new_figure

# More rows than this go unlabelled.
LABELLED = 30


def earlier_figure(panels: Mapping[str, Mapping[str, Any]]) -> Figure:
    """A row of two panels for each axis label."""
    most = min(max(len(found["studies"]) for found in panels.values()), LABELLED)
    figure, axes = new_figure(2 * len(panels), height=max(2.3, 0.8 + 0.17 * most))
    for (title, found), left, right in zip(panels.items(), axes[::2], axes[1::2], strict=True):
        rows = [*found["studies"], {"study": "New study", **found["posterior"]["new SD"]}]
        for y, row in enumerate(rows):
            colour, width = (ACCENT, 2.2) if row is rows[-1] else (INK, 1.1)
            left.plot([row["q2.5"], row["q97.5"]], [y, y], color=colour, lw=width, solid_capstyle="butt")
            left.plot(row["median"], y, "o", color=colour, ms=2 + 1.5 * width)
        shown = range(len(rows))[0 if len(rows) <= LABELLED + 1 else -1 :]
        left.set_yticks(shown, [literal(rows[y]["study"][:30]) for y in shown])
        left.set(xscale="log", xlabel=literal(f"{title}, log scale"), ylim=(len(rows) - 0.4, -0.6))
        log_ticks(left.xaxis)
        left.spines["left"].set_visible(False)
        left.tick_params(axis="y", length=0)

        x, density = found["curves"]["x"], found["curves"]["density"]
        exact = right.fill_between(x, density["predictive"], facecolor=FAINT, edgecolor=MUTED, linewidth=0.6)
        (line,) = right.plot(x, density["fitted"], color=ACCENT, linewidth=1.5)
        top = max(max(values[len(x) // 50 :]) for values in density.values())
        right.set(xlabel=literal(title), ylabel="Density", xlim=(0, x[-1]), ylim=(0, 1.08 * top))
    families = " or ".join(dict.fromkeys(found["family"] for found in panels.values()))
    legend(figure, [(exact, "Predictive distribution"), (line, f"Fitted {families}")])
    return figure
