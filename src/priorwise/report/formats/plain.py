"""The results for a terminal."""

from priorwise.report import tables
from priorwise.report.conclusion import finding, robustness
from priorwise.report.content import cautions, leads, subtitle
from priorwise.report.document import Table
from priorwise.report.formats.columns import panels
from priorwise.report.registration import plan
from priorwise.report.view import View
from priorwise.workflow.terminal import paragraphs, table


def to_text(view: View) -> str:
    said = [*leads(view), finding(view), robustness(view), *(f"Note: {note}" for note in cautions(view))]
    found = map(aligned, panels(tables.posterior(view)))
    return "\n\n".join([paragraphs([subtitle(view)]), *found, paragraphs(said)])


def plan_text(view: View) -> str:
    said = [plan(view), *(f"Note: {note}" for note in view["notes"])]
    return "\n\n".join([aligned(tables.sd_priors(view)), paragraphs(said)])


def aligned(given: Table) -> str:
    return table(given.header, given.rows, given.text_columns)
