"""The report as one HTML file that needs nothing else."""

import base64
import re
from collections.abc import Callable

from jinja2 import Environment, PackageLoader

from priorwise.report.document import Document, Explorer
from priorwise.report.formats.columns import panels


def page(document: Document, svg: Callable[[str], bytes]) -> str:
    def image(name: str) -> str:
        # As an image, an SVG can neither run a script nor clash with another's ids.
        return "data:image/svg+xml;base64," + base64.b64encode(svg(name)).decode()

    templates = Environment(
        loader=PackageLoader("priorwise.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals.update(classes=_classes, panels=panels)
    explorers = any(isinstance(block, Explorer) for block in document.blocks)
    return templates.get_template("report.html").render(
        document=document, explorers=explorers, image=image, kind=lambda block: type(block).__name__
    )


def _classes(cell: str, is_number: bool) -> dict[str, str | None]:
    # Only a long name, so that a prior's numbers are not broken in two.
    is_long = bool(re.search(r"[^\s(=,]{19}", cell))
    is_brief = not is_number and len(cell) < 19 and bool(re.search("[ -]", cell))
    return {"class": " ".join(["number"] * is_number + ["long"] * is_long + ["brief"] * is_brief) or None}
