"""What the report says, and in what order."""

from collections.abc import Iterator

from priorwise.dialects import EVERY_PROGRAM
from priorwise.report import meta, residual_error, tables
from priorwise.report.chains import chain_blocks, is_sampled
from priorwise.report.conclusion import finding, robustness, verdict
from priorwise.report.document import Block, Code, Document, Heading, Paragraph, Picture
from priorwise.report.methods import analysed, formula, methods, source
from priorwise.report.robustness import families
from priorwise.report.uncertain import earlier_studies, mixtures
from priorwise.report.view import INTERVALS, View, capital, made_with
from priorwise.workflow.wording import counted, listed


def compose(view: View) -> Document:
    model = view["model"]
    return Document(
        view["title"]
        or f"{'Meta-analysis of the' if meta.part(view) else 'Variance priors for'} {model['outcome']}",
        subtitle(view),
        [block for section in SECTIONS for block in section(view)],
    )


def subtitle(view: View) -> str:
    model = view["model"]
    return f"{capital(model['name'])}{formula(view, ': {}')}. {analysed(view)}."


def cautions(view: View) -> list[str]:
    model = view["model"]
    found = [*model.get("cautions", ()), *view["notes"], *model["notes"]]
    found += [*residual_error.twins(view), *meta.remarks(view)]
    if model["dropped"]:
        gaps = listed([f"{count:,} in {name}" for name, count in model["missing"].items()])
        found.append(f"Left out for missing values: {counted(model['dropped'], 'row')} ({gaps}).")
    return found


def leads(view: View) -> list[str]:
    return list(filter(None, [meta.evidence(view), meta.finding(view), meta.scope(view) + verdict(view)]))


def _conclusion(view: View) -> Iterator[Block]:
    yield Heading("Conclusion")
    yield from (Paragraph(text, "lead") for text in leads(view))
    yield from (Paragraph(text) for text in (finding(view), robustness(view)) if text)
    yield from (Paragraph(note, "caution") for note in cautions(view))
    # A meta-analysis leads with its effect, and its SD comes later.
    yield from () if meta.part(view) else _variances(view)


def _variances(view: View) -> Iterator[Block]:
    is_profiled = bool(view["estimate"] and view["estimate"]["intervals"])
    note = INTERVALS + " Any ML interval is a profile-likelihood interval." * is_profiled
    yield Picture("intervals", "The variance components under each prior", note)
    yield tables.posterior(view)


def priors_section(view: View) -> Iterator[Block]:
    yield Heading("Priors")
    if view["benchmarks"]:
        yield Paragraph(source(view))
        yield tables.variance_scale(view)
    yield tables.sd_priors(view)
    if "gamma" in view["conditions"] and view["benchmarks"] and view["settings"]["shape"] > 2:
        has_groups = any(view["parameters"][name]["kind"] == "sd" for name in view["benchmarks"])
        claim = f"{view.unit('groups')} differ" if has_groups else "an error component is needed"
        yield Paragraph(
            "The gamma and inverse-gamma priors share their median with the half-t and half-Cauchy, but they "
            "all but rule out an SD near zero. An interval that excludes zero under them is therefore no "
            f"evidence that {claim}."
        )
    note = "A single curve is a prior that all conditions share." if view.shared_scales else ""
    yield Picture("priors", "Prior densities of the SDs", note)


def _predictive(view: View) -> Iterator[Block]:
    yield Heading("Prior predictive checks")
    is_binary = len(view["curves"]["prior_predictive"]["outcome"]["x"]) == 2
    note = "Simulated values are pooled over data sets"
    note += "." if is_binary else ", and those outside the plotted range still count."
    if "variation" in view["curves"]["prior_predictive"]:
        note += (
            " The coefficients' priors dominate the left panel; the right one shows the variance priors "
            "alone."
        )
    yield Picture("prior_predictive", "Data simulated from the priors, and the data observed", note)
    yield tables.prior_predictive(view)


def _posterior(view: View) -> Iterator[Block]:
    yield Heading("Posterior")
    yield from _variances(view) if meta.part(view) else ()
    yield Picture("posteriors", "Posterior densities of the SDs")
    if view.coefficients and not meta.part(view):
        yield tables.coefficients(view)
    yield from mixtures(view)


def _sensitivity(view: View) -> Iterator[Block]:
    if view["sensitivity"]:
        yield Heading("Sensitivity")
        yield Picture("sensitivity", "The variance components under each variation", INTERVALS)
        yield tables.sensitivity(view)


def _computation(view: View) -> Iterator[Block]:
    yield Heading("Computation")
    if not any(map(is_sampled, view.fits)):
        yield Paragraph(
            "The posteriors come from numerical integration and not from Markov chains, so there is no "
            "R-hat or trace to inspect. Each fit estimates its own numerical error, and is refined until "
            "that is small."
        )
    yield from chain_blocks(view)
    yield tables.diagnostics(view)


def _methods(view: View) -> Iterator[Block]:
    yield Heading("Methods paragraph")
    yield Paragraph(methods(view))


def closing(view: View) -> Iterator[Block]:
    for program, export in view["exports"].items():
        yield Heading(f"The primary priors for {EVERY_PROGRAM[program].label}")
        if export["code"]:
            yield Code(export["code"])
        if meta.part(view, "average"):
            yield Paragraph(
                "These are the single model's priors, without the average's nulls or bias.", "small"
            )
        yield from (Paragraph(note, "small" if export["exact"] else "caution") for note in export["notes"])
    digest = (
        "" if view.is_priors_only else f" SHA-256 of the analysed values: {view['model']['data_sha256']}."
    )
    yield Paragraph(made_with(view["versions"], view["study"]["seed"]) + digest, "small")


SECTIONS = (
    _conclusion,
    meta.averaging,
    meta.studies,
    priors_section,
    earlier_studies,
    _predictive,
    _posterior,
    residual_error.section,
    _sensitivity,
    families,
    _computation,
    _methods,
    closing,
)
