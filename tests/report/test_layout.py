from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest

import priorwise as pw
from priorwise.report.formats import bundle
from priorwise.report.plots.layout import settle
from priorwise.report.plots.style import wrapped

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module")
def awkward():
    names = {"Subject": "participant_identifier_within_the_laboratory", "Days": "days_of_sleep_deprivation"}
    data = pd.read_csv(DATA / "sleepstudy.csv").eval("Reaction = 1e6 * Reaction").rename(columns=names)
    return pw.run(data, "Reaction ~ {Days} + (1 | {Subject})".format(**names), reference={"split": 0.4})


def assert_clear(figure):
    boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends)]
    for box in boxes:
        assert figure.bbox.contains(*box.p0)
        assert figure.bbox.contains(*box.p1)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("name", ["priors", "prior_predictive", "intervals", "sensitivity"])
def test_long_labels_stay_on_the_page_and_apart(awkward, name):
    assert_clear(settle(awkward.figure(name)))


def test_a_forest_plot_has_room_for_its_names_and_numbers():
    assert_clear(
        settle(pw.plot(pw.meta(DATA / "bcg.csv", measure="RR", study="author").fit(), kind="forest"))
    )


def test_a_figure_is_rendered_once_for_the_page_and_its_own_file(awkward, tmp_path, monkeypatch):
    rendered = []
    monkeypatch.setattr(bundle, "render", lambda figure, kind: rendered.append(kind) or b"")
    written = awkward.report(tmp_path, ["html", "svg"])
    assert len(rendered) == len(written) - 1


def test_long_names_break_after_underscores():
    assert wrapped("SD of reaction_time_in_ms", 16) == "SD of reaction_\ntime_in_ms"
    assert wrapped("AmbientTemperatureCentred", 22) == "AmbientTemperature\nCentred"
    assert wrapped("x" * 20, 16) == "x" * 16 + "\nxxxx"
