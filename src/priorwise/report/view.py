"""Saved results, read the way that a report needs them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from priorwise.priors import prior

Summary = Mapping[str, float]
INTERVALS = "Posterior medians, with central 95% credible intervals."


@dataclass(frozen=True)
class View:
    record: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.record[key]

    @property
    def is_priors_only(self) -> bool:
        return "priors_only" in self.record

    @property
    def primary(self) -> Any:
        return self["conditions"][self["primary"]]

    @property
    def link(self) -> str:
        return str(self["model"].get("link", "identity"))

    @property
    def has_subjects(self) -> bool:
        """Whether the model is a nonlinear one, whose groups are subjects and whose rows are observations."""
        return bool(self.record.get("residual_error"))

    def unit(self, plural: str) -> str:
        """The field's word for "groups" or "rows"."""
        return (
            {"groups": "subjects", "rows": "observations"}.get(plural, plural)
            if self.has_subjects
            else plural
        )

    @property
    def labels(self) -> dict[str, str]:
        return {name: condition["label"] for name, condition in self["conditions"].items()}

    @property
    def scales(self) -> list[str]:
        return self.of_kind("sd", "sigma")

    @property
    def shared_scales(self) -> list[str]:
        """The SDs that keep one prior in every condition, while others vary."""
        texts = {
            name: {c["priors"].get(name, {}).get("text") for c in self["conditions"].values()}
            for name in self.scales
        }
        shared = [name for name, found in texts.items() if len(found) == 1]
        return shared if len(shared) < len(texts) else []

    @property
    def coefficients(self) -> list[str]:
        return self.of_kind("intercept", "b")

    @property
    def fits(self) -> list[Any]:
        """The conditions, then their variations."""
        return [*self["conditions"].values(), *self["sensitivity"]]

    @property
    def benchmarks(self) -> dict[str, float]:
        return {name: benchmark["sd"] for name, benchmark in self["benchmarks"].items()}

    @property
    def maps(self) -> Mapping[str, Any]:
        """By SD, the posterior over whole families of priors."""
        return dict(self.record.get("robustness", {}).get("maps", {}))

    @property
    def checks(self) -> Mapping[str, Any]:
        """By SD, its primary prior against the data."""
        return dict(self.record.get("robustness", {}).get("checks", {}))

    @property
    def stated(self) -> Mapping[str, list[bool | None]]:
        """Whether each of the study's own conclusions holds in each of `fits`."""
        return dict(self.record.get("robustness", {}).get("conclusions", {}))

    @property
    def effects(self) -> list[str]:
        """The coefficients that are tested against zero."""
        return list(self.record.get("robustness", {}).get("effects", self.of_kind("b")))

    def of_kind(self, *kinds: str) -> list[str]:
        """The parameters of these kinds that have a posterior under their own name."""
        found = self["curves"]["priors"] if self.is_priors_only else self.primary["posterior"]
        return [name for name, p in self["parameters"].items() if p["kind"] in kinds and name in found]

    def label(self, name: str) -> str:
        return str(self["parameters"][name]["label"]) if name in self["parameters"] else name

    def title(self, name: str) -> str:
        # A coefficient's label is the user's own text, and keeps its case.
        is_phrase = self["parameters"].get(name, {}).get("kind") in (
            "sd",
            "sigma",
            "cor",
            "shape",
            "intercept",
        )
        is_phrase |= self.has_subjects and self.label(name) != name
        return capital(self.label(name)) if is_phrase else "ICC" if name == "icc" else self.label(name)

    def number(self, name: str, value: float) -> str:
        """A value of a parameter, to the digits that its posterior supports."""
        row = self.primary["posterior"][name]
        return fixed(value, (row["q97.5"] - row["q2.5"]) / 4 or abs(value))

    def interval(self, name: str, row: Summary) -> str:
        return "{} [{}, {}]".format(*(self.number(name, row[key]) for key in ("median", "q2.5", "q97.5")))

    def estimate(self, name: str) -> str:
        """The ML estimate, with its profile interval if there is one."""
        estimate = self["estimate"] or {"values": {}}
        if name not in estimate["values"]:
            return ""
        limits = [self.number(name, limit) for limit in estimate["intervals"].get(name, ())]
        return self.number(name, estimate["values"][name]) + (f" [{', '.join(limits)}]" if limits else "")


def fixed(value: float, spread: float) -> str:
    """To the second significant digit of `spread`, with a true minus sign."""
    if not math.isfinite(value) or not 0 < spread < math.inf:
        return significant(value)
    decimals = 1 - math.floor(math.log10(spread))
    if decimals > 6 or abs(value) >= 1e7:
        digits = math.floor(math.log10(abs(value))) + decimals if value else 0
        return (f"{value:.{min(max(digits, 1), 12)}e}" if value else "0").replace("-", "−")
    return f"{round(value, max(decimals, 0)) + 0.0:,.{max(decimals, 0)}f}".replace("-", "−")


def significant(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "−∞"
    text = (
        f"{value:,.0f}"
        if 10 ** (digits - 1) <= abs(value) < 1e7
        else f"{value:#.{digits}g}"
        if value
        else "0"
    )
    return text.replace("-", "−")


def probability(p: float) -> str:
    return "< 0.001" if p < 0.0005 else "> 0.999" if p > 0.9995 else f"{p:.3f}"


def short(text: str) -> str:
    """A prior's text form, rounded for reading."""
    return prior(text).text(4)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def made_with(versions: Mapping[str, str], seed: int) -> str:
    return f"Made with {', '.join(map(' '.join, versions.items()))}; seed {seed}."
