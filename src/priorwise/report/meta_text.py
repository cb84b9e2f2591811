"""A meta-analysis, and the published priors, for a terminal."""

from collections.abc import Sequence

from priorwise.models.meta import Average, MetaFit
from priorwise.report import meta
from priorwise.report.formats.plain import aligned
from priorwise.report.view import significant
from priorwise.workflow.terminal import paragraphs


def results_text(fit: MetaFit, record: meta.Record) -> str:
    is_average = isinstance(fit, Average)
    parts = [str(fit.model), repr(fit.alternatives if isinstance(fit, Average) else fit.priors)]
    parts += [aligned(meta.inclusion(record))] if record.get("inclusion") else []
    parts.append(aligned(meta.estimates(record)))
    parts += [aligned(meta.marginal_means(record))] if record["marginal_means"] else []
    parts.append(paragraphs([meta.evidence_text(record) if is_average else meta.pooled_text(record)]))
    return "\n\n".join(parts)


def published_text(rows: Sequence[meta.Record], words: str) -> str:
    if not rows:
        return f"No published prior has the words {words!r}. Try fewer, or the start of a word."
    sources = list(dict.fromkeys(row["source"] for row in rows))
    parts = []
    for row in rows:
        low, median, high = (significant(row[key]) for key in ("q2.5", "median", "q97.5"))
        parts.append(
            f"{row['name']} [{sources.index(row['source']) + 1}]\n  {row['measure']} {row['parameter']} ~ "
            f"{row['prior']}: median {median}, 95% from {low} to {high}"
        )
        parts += [f"  Doubtful: {row['doubt']}"] if row["doubt"] else []
    return "\n".join([*parts, "", *(f"[{j}] {source}" for j, source in enumerate(sources, 1))])
