"""Every feature, through the library and the command line, at a usual size and at ten times it.

Give words to time only the jobs whose names have them. The inputs are simulated afresh from a seed.
"""

import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import pyreadstat
import tomli_w

import priorwise as pw

rng = np.random.default_rng(2027)


def schools(groups):
    g = np.repeat(np.arange(groups), rng.integers(5, 30, groups))
    x, rater = rng.normal(size=len(g)), rng.integers(12, size=len(g))
    eta = 0.4 * x + rng.normal(0, 0.6, groups)[g]
    y = eta + x * rng.normal(0, 0.3, groups)[g] + rng.normal(0, 0.4, 12)[rater] + rng.normal(size=len(g))
    counts = {"event": rng.binomial(1, 1 / (1 + np.exp(1 - eta))), "count": rng.poisson(np.exp(eta))}
    scores = {f"pv{k}": y + rng.normal(0, 0.4, len(g)) for k in range(5)}
    return pd.DataFrame({"y": y, "x": x, "g": g, "rater": rater, **counts, **scores})


def studies(size):
    se, dose = rng.uniform(0.08, 0.4, size), rng.normal(size=size)
    return pd.DataFrame({"yi": rng.normal(0.2 + 0.1 * dose, np.hypot(se, 0.15)), "sei": se, "dose": dose})


def trials(size):
    n, risk = rng.integers(30, 400, (2, size)), rng.uniform(0.02, 0.2, size)
    events = rng.binomial(n, [risk * rng.lognormal(-0.3, 0.2, size), risk])
    return pd.DataFrame({"ai": events[0], "n1i": n[0], "ci": events[1], "n2i": n[1]})


def subjects(size):
    time, who = np.tile([0.5, 1, 2, 4, 8, 12, 24], size), np.repeat(np.arange(size), 7)
    clearance, volume = np.exp(rng.normal([[1], [3.4]], 0.25, (2, size)))[:, who]
    level = 100 / volume * np.exp(-clearance / volume * time)
    return pd.DataFrame({"ID": who, "t": time, "DV": rng.normal(level, np.hypot(0.05, 0.12 * level))})


def fitted(table, size, **model):
    """A fit with its summary from the library, and the whole workflow with its report from the command."""

    def job(factor, folder):
        table(size * factor).to_csv(folder / "data.csv", index=False)
        options = {key: value for key, value in model.items() if key not in ("kind", "average")}
        study = {"data": "data.csv", "model": {"kind": model["kind"], **options}}
        study |= {"average": model["average"]} if "average" in model else {}
        (folder / "study.toml").write_text(tomli_w.dumps(study))

        def call():
            built = getattr(pw, model["kind"])(data=folder / "data.csv", **options)
            return (built.average(**model["average"]) if "average" in model else built.fit()).summary()

        return call, ["run", folder / "study.toml", "--out", folder / "out"]

    return job


def multilevel(formula, family="gaussian", **options):
    return fitted(schools, 30, kind="multilevel", formula=formula, family=family, **options)


def of_model(call):
    """Something that the library does with a random-intercept model."""

    def job(factor, folder):
        model = pw.multilevel("y ~ x + (1 | g)", schools(30 * factor))
        return lambda: call(model), None

    return job


def file(suffix, write):
    """From a file of about 10,000 rows to a fit's summary, and to the report."""

    def job(factor, folder):
        path, formula = folder / f"data.{suffix}", "y ~ x + (1 | g)"
        write(schools(600 * factor), path)
        command = ["run", path, formula, "--out", folder / "out"]
        return lambda: pw.multilevel(formula, path).fit().summary(), command

    return job


def registration(factor, folder):
    schools(30 * factor).to_csv(earlier := folder / "earlier.csv", index=False)
    given = [folder / "later.csv", "y ~ x + (1 | g)"]
    command = ["run", *given, "--reference", earlier, "--priors-only", "--out", folder / "out"]
    return lambda: pw.run(*given, reference=earlier, priors_only=True).html(), command


def meta_analysis(factor, folder):
    studies(25 * factor).to_csv(path := folder / "data.csv", index=False)
    return lambda: pw.meta(path, measure="SMD").fit().summary(), ["meta", path, "--measure", "SMD"]


def one_prior(call, *command):
    return lambda factor, folder: (
        lambda: [call(1 + i / 7) for i in range(factor)],
        None if factor > 1 else command,
    )


def sensitivity(factor, folder):
    fit = pw.multilevel("y ~ x + (1 | g)", schools(30)).fit()
    return lambda: pw.sensitivity(fit).map("x", benchmarks=np.geomspace(0.1, 3, 10 * factor)), None


def pooling(factor, folder):
    earlier = [{"sd": sd, "se": sd / 6} for sd in rng.lognormal(0, 0.3, 5 * factor)]
    return lambda: pw.pool(earlier).prior, None


def simulation(factor, folder):
    count = 100 * factor
    command = ["simulate", "--groups", 25, "--replications", count, "--workers", 1, "--out", folder / "out"]
    return lambda: pw.simulate(groups=25, replications=count, workers=1, progress=False), command


def manuscripts(factor, folder):
    results = pw.run(schools(30 * factor), "y ~ x + (1 | g)", out=folder)
    command = ["report", folder, "--format", "docx", "--format", "tex", "--format", "md"]
    return lambda: results.report(folder, ["docx", "tex", "md"]), command


SCORES = [f"pv{k}" for k in range(5)]
PK = {"formula": "DV ~ 100 / V * exp(-CL / V * t)", "group": "ID", "parameters": {"CL": 3, "V": 30}}
JOBS = {
    "calibrate 1 prior": one_prior(
        lambda x: pw.calibrate("half_t", df=5, median=x), "calibrate", "half_t", "--df", 5, "--median", 2
    ),
    "explain 1 prior": one_prior(
        lambda x: str(pw.explain(pw.HalfT(df=5, scale=x))), "explain", "half_t(df=5, scale=2)"
    ),
    "translate 1 prior": one_prior(
        lambda x: pw.export(pw.HalfT(df=5, scale=x), "jags"),
        "translate",
        "half_t(df=5, scale=2)",
        "--to",
        "jags",
    ),
    "calibrate 1 error model": one_prior(
        lambda x: pw.calibrate_error("combined", cv="15%", sd=x / 10),
        "calibrate",
        "combined",
        "--cv",
        "15%",
        "--sd",
        0.1,
    ),
    "random intercept, 30 groups": multilevel("y ~ x + (1 | g)"),
    "random slope, 30 groups": multilevel("y ~ x + (x | g)"),
    "crossed, 30 groups": multilevel("y ~ x + (1 | g) + (1 | rater)"),
    "binary, 30 groups": multilevel("event ~ x + (1 | g)", "bernoulli"),
    "counts, 30 groups": multilevel("count ~ x + (1 | g)", "poisson"),
    "binary with slopes, 30 groups": multilevel("event ~ x + (x | g)", "bernoulli"),
    "5 plausible values, 30 groups": multilevel("score ~ x + (1 | g)", plausible={"score": SCORES}),
    "prior predictive check, 30 groups": of_model(lambda model: model.prior_predictive(seed=1).summary()),
    "ML with intervals, 30 groups": of_model(lambda model: model.estimate(intervals=True)),
    "group effects, 30 groups": of_model(lambda model: model.fit().summary("groups")),
    "tipping point, 30 groups": of_model(
        lambda model: pw.sensitivity(model.fit()).tipping_point("median(sd(g)) > 0.5")
    ),
    "power-scaling, 30 groups": of_model(lambda model: pw.sensitivity(model.fit()).power_scaling()),
    "preregistration, 30 groups": registration,
    "meta-analysis, printed, 25 studies": meta_analysis,
    "meta-analysis of counts, 15 studies": fitted(
        trials, 15, kind="meta", measure="OR", likelihood="binomial"
    ),
    "meta-regression, 25 studies": fitted(studies, 25, kind="meta", measure="SMD", mods="~ dose"),
    "bias adjustment (PSMA), 25 studies": fitted(
        studies, 25, kind="meta", measure="SMD", average={"bias": "PSMA", "direction": "positive"}
    ),
    "population PK, 12 subjects": fitted(subjects, 12, kind="nonlinear", **PK),
    "sensitivity map, 160 priors": sensitivity,
    "pooling, 5 studies": pooling,
    "simulation, 100 replications": simulation,
    "Word, LaTeX and Markdown, 30 groups": manuscripts,
    "CSV with decimal commas, 10,000 rows": file("csv", partial(pd.DataFrame.to_csv, sep=";", decimal=",")),
    "Excel, 10,000 rows": file("xlsx", pd.DataFrame.to_excel),
    "SPSS, 10,000 rows": file("sav", pyreadstat.write_sav),
    "Stata, 10,000 rows": file("dta", pd.DataFrame.to_stata),
    "Parquet, 10,000 rows": file("parquet", pd.DataFrame.to_parquet),
}


def measure(job, factor):
    with tempfile.TemporaryDirectory() as folder:
        call, command = job(factor, Path(folder))
        # The first call loads modules, so it is the one that is traced and not timed.
        tracemalloc.start()
        call()
        allocated = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        whole = "{:.2g} s, {:.0f} MB".format(*peers.process(peers.COMMAND, *command)) if command else ""
        return f"{1e3 * peers.cpu_time(call):,.1f} ms, {allocated:.0f} MB", whole


if __name__ == "__main__":
    pw.run(schools(8), "y ~ x + (1 | g)").html()
    print("| job | library | ten times | command | ten times |\n|---|---|---|---|---|")
    for name, job in JOBS.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            (library, command), (more, longer) = measure(job, 1), measure(job, 10)
            print(f"| {name} | {library} | {more} | {command} | {longer} |", flush=True)
