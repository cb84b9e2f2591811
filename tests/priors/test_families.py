"""One contract for every family, held against densities written out in mpmath."""

import math
import pickle

import mpmath as mp
import numpy as np
import pytest

import priorwise as pw

mp.mp.dps = 30


def student(x, df, loc, scale):
    return (1 + ((x - loc) / scale) ** 2 / df) ** (-(mp.mpf(df) + 1) / 2)


# Up to a constant.
DENSITIES = {
    "half_normal": lambda x, scale: mp.exp(-((x / scale) ** 2) / 2),
    "half_t": lambda x, df, scale: student(x, df, 0, scale),
    "half_cauchy": lambda x, scale: student(x, 1, 0, scale),
    "exponential": lambda x, rate: mp.exp(-rate * x),
    "gamma": lambda x, shape, rate: x ** (shape - 1) * mp.exp(-rate * x),
    "inv_gamma": lambda x, shape, scale: x ** (-shape - 1) * mp.exp(-scale / x),
    "chi_square": lambda x, df, scale: x ** (df / 2 - 1) * mp.exp(-x / scale / 2),
    "lognormal": lambda x, meanlog, sdlog: mp.npdf(mp.log(x), meanlog, sdlog) / x,
    "log_t": lambda x, df, loc, scale: student(mp.log(x), df, loc, scale) / x,
    "uniform": lambda x, lower, upper: mp.mpf(1),
    "normal": lambda x, mean, sd: mp.npdf(x, mean, sd),
    "student_t": student,
    "cauchy": lambda x, loc, scale: student(x, 1, loc, scale),
    "beta": lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1),
    "lkj": lambda x, eta: (1 - x * x) ** (eta - 1),
}
SCALED = [
    "half_normal(scale=2)",
    "half_t(df=4.5, scale=16)",
    "half_cauchy(scale=0.3)",
    "exponential(rate=3, on=variance)",
    "gamma(shape=10, rate=0.0672, on=variance)",
    "gamma(shape=0.5, rate=2, on=variance)",
    "inv_gamma(shape=3.5, scale=2, on=precision)",
    "chi_square(df=5, scale=0.2, on=variance)",
    "lognormal(meanlog=-1, sdlog=0.7, on=sd)",
    "log_t(df=5, loc=-1, scale=0.4, lower=0.001, upper=50, on=variance)",
    "uniform(lower=0, upper=6, on=sd)",
    "uniform(lower=-2, upper=1, on=log_sd)",
    "normal(mean=1, sd=2, lower=0, on=sd)",
    "normal(mean=0, sd=1, lower=9, upper=10, on=sd)",
    "student_t(df=3, loc=0, scale=2.5, lower=0, on=sd)",
    "student_t(df=3, loc=1, scale=0.5, lower=-3, upper=4, on=log_sd)",
    "cauchy(loc=2, scale=1, lower=0, on=precision)",
    "gamma(shape=2, rate=1, lower=0.5, upper=3, on=sd)",
    "half_cauchy(scale=1, upper=10)",
    "beta(a=2, b=3.5, on=sd)",
]
ALL = [
    *SCALED,
    "normal(mean=-3, sd=2)",
    "student_t(df=4, loc=1, scale=3)",
    "cauchy(loc=0, scale=1)",
    "lkj(eta=2)",
]
PROBABILITIES = np.array([1e-6, 0.025, 0.5, 0.9, 1 - 1e-6])


@pytest.mark.parametrize("text", ALL)
def test_density_tails_and_moments(text):
    p = pw.prior(text)
    x = p.ppf(PROBABILITIES)
    edges = [p.support[0], *x, p.support[1]]

    def density(t):
        return DENSITIES[p.family](t, **p.params)

    pieces = [mp.quad(density, edges[i : i + 2]) for i in range(6)]
    total = sum(pieces)
    below = [float(sum(pieces[: i + 1]) / total) for i in range(5)]
    above = [float(sum(pieces[i + 1 :]) / total) for i in range(5)]
    assert below == pytest.approx(PROBABILITIES, rel=1e-7)
    assert p.cdf(x) == pytest.approx(below, rel=1e-7)
    assert p.sf(x) == pytest.approx(above, rel=1e-7)
    assert p.pdf(x) == pytest.approx([float(density(mp.mpf(t)) / total) for t in x], rel=1e-9)
    if math.isfinite(p.var()):
        mean = mp.quad(lambda t: t * density(t), edges) / total
        assert p.mean() == pytest.approx(float(mean), rel=1e-8)
        assert p.var() == pytest.approx(float(mp.quad(lambda t: (t - mean) ** 2 * density(t), edges) / total))


@pytest.mark.parametrize("text", ALL)
def test_edges_text_and_draws(text):
    p = pw.prior(text)
    assert pw.prior(str(p)) == p == pickle.loads(pickle.dumps(p))
    assert tuple(p.ppf([0, 1])) == p.support
    assert tuple(p.cdf([-np.inf, np.inf])) == tuple(p.sf([np.inf, -np.inf])) == (0, 1)
    assert p.pdf([-np.inf, p.support[0] - 1, p.support[1] + 1, np.inf]).tolist() == [0, 0, 0, 0]
    assert np.mean(p.rvs(4000, seed=1) < p.ppf(0.3)) == pytest.approx(0.3, abs=0.03)
    assert p.to_normal(p.from_normal([-4, 0.3, 4])) == pytest.approx([-4, 0.3, 4], abs=1e-7)
    if p.family != "uniform":
        assert p.pdf(p.mode()) >= p.pdf(p.ppf(np.linspace(0.001, 0.999, 500))).max() * (1 - 1e-9)
    with pytest.raises(AttributeError):
        p.on = "variance"


@pytest.mark.parametrize("text", SCALED)
@pytest.mark.parametrize("on", ["sd", "variance", "precision", "log_sd"])
def test_change_of_scale_keeps_probabilities_and_has_the_jacobian(text, on):
    from_sd = {"sd": lambda s: s, "variance": lambda s: s**2, "precision": lambda s: s**-2, "log_sd": mp.log}
    to_sd = {"sd": lambda x: x, "variance": mp.sqrt, "precision": lambda x: x**-0.5, "log_sd": mp.exp}
    p = pw.prior(text)
    q = p.to(on)
    assert q.on == on
    assert pw.prior(str(q)) == q
    for share in (0.001, 0.4, 0.95):
        x = float(p.ppf(share))

        def change(t):
            return from_sd[on](to_sd[p.on](t))

        y, slope = float(change(mp.mpf(x))), float(mp.diff(change, x))
        assert (q.cdf(y) if slope > 0 else q.sf(y)) == pytest.approx(share, rel=1e-8)
        assert (q.ppf(share) if slope > 0 else q.isf(share)) == pytest.approx(y, rel=1e-9)
        assert q.pdf(y) * abs(slope) == pytest.approx(p.pdf(x), rel=1e-9)
        assert q.to(p.on).cdf(x) == pytest.approx(share, rel=1e-8)


@pytest.mark.parametrize(
    ("text", "on", "named"),
    [
        ("gamma(shape=2, rate=3, on=precision)", "variance", "inv_gamma(shape=2, scale=3, on=variance)"),
        ("chi_square(df=6, scale=2, on=variance)", "variance", "gamma(shape=3, rate=0.25, on=variance)"),
        ("half_t(df=1, scale=2)", "sd", "half_cauchy(scale=2)"),
        ("half_normal(scale=2)", "variance", "gamma(shape=0.5, rate=0.125, on=variance)"),
        ("gamma(shape=0.5, rate=0.125, on=variance)", "sd", "half_normal(scale=2)"),
        ("normal(mean=1, sd=2, on=log_sd)", "precision", "lognormal(meanlog=-2, sdlog=4, on=precision)"),
        ("student_t(df=3, loc=0, scale=2, lower=0, on=sd)", "sd", "half_t(df=3, scale=2)"),
    ],
)
def test_a_named_family_is_given_where_there_is_one(text, on, named):
    assert pw.prior(text).to(on) == pw.prior(named)


@pytest.mark.parametrize("shape", [0.001, 0.5, 12, 3000])
@pytest.mark.parametrize("log_sd", [-3000, -40, -3, 0, 3, 40, 3000])
def test_inverse_gamma_far_tails(shape, log_sd):
    p = pw.InvGamma(shape=shape, scale=0.001, on="variance").to("log_sd")
    x = mp.mpf(0.001) * mp.exp(-2 * log_sd)
    if x > 1e300:
        assert p.cdf(log_sd) == 0
        return
    below, above = (
        mp.gammainc(shape, x, regularized=True),
        mp.gammainc(shape, 0, x, regularized=True) if x < 1e4 else None,
    )
    assert p.logcdf(log_sd) == pytest.approx(float(mp.log(below)), rel=1e-10, abs=1e-25)
    if above is not None:
        assert p.logsf(log_sd) == pytest.approx(float(mp.log(above)), rel=1e-10, abs=1e-25)


@pytest.mark.parametrize("df", [0.1, 1, 4, 5000])
@pytest.mark.parametrize("log_sd", [-900, -30, 3.8, 30, 900])
def test_half_t_far_tails(df, log_sd):
    p, square = pw.HalfT(df=df, scale=1).to("log_sd"), mp.exp(2 * log_sd)
    if log_sd < 0:
        found, exact = p.logcdf(log_sd), mp.betainc(0.5, df / 2, 0, square / (df + square), regularized=True)
    else:
        found, exact = p.logsf(log_sd), mp.betainc(df / 2, 0.5, 0, df / (df + square), regularized=True)
    assert found == pytest.approx(float(mp.log(exact)), rel=1e-10)
    assert p.to_normal(p.from_normal([-30, 30])) == pytest.approx([-30, 30], rel=1e-9)


def test_vague_inverse_gamma_has_little_mass_near_zero():
    p = pw.InvGamma(shape=0.01, scale=0.01, on="variance")
    assert p.cdf(0.01) == pytest.approx(0.0022, abs=5e-5)
    assert p.median() == pytest.approx(2.2e28, rel=0.03)


def test_next_to_a_bound_probabilities_keep_their_digits():
    p = pw.Normal(mean=1, sd=2, lower=0, on="sd")
    assert p.cdf(1e-30) == pytest.approx(1e-30 * p.pdf(0), rel=1e-10)
    assert p.ppf(1e-30) == pytest.approx(1e-30 / p.pdf(0), rel=1e-10)


def test_a_moment_that_does_not_exist_is_not_finite():
    assert math.isnan(pw.Cauchy(loc=0, scale=1).mean())
    assert pw.Cauchy(loc=0, scale=1, upper=3).mean() == -math.inf
    for p in (
        pw.HalfCauchy(scale=1),
        pw.HalfT(df=2, scale=1).to("variance"),
        pw.HalfNormal(scale=1).to("precision"),
        pw.Uniform(lower=0, upper=1, on="sd").to("precision"),
        pw.InvGamma(shape=0.5, scale=1, on="variance").to("sd"),
        pw.LogT(df=30, loc=0, scale=0.1),
    ):
        assert p.mean() == p.var() == math.inf
    assert pw.HalfT(df=2, scale=1).mean() == pytest.approx(math.sqrt(2))
    assert pw.HalfT(df=2, scale=1).var() == math.inf
    assert pw.HalfT(df=3, scale=1).sd_moments() == (-1, 3)


def test_mixture():
    a, b = pw.HalfNormal(scale=1), pw.Gamma(shape=3, rate=0.1, on="variance")
    p = pw.Mixture(components=[a, b], weights=[4, 1])
    x = np.array([0.01, 1, 7])
    assert p.on == "sd"
    assert pw.prior(str(p)) == p
    assert p.cdf(x) == pytest.approx(0.8 * a.cdf(x) + 0.2 * b.cdf(x**2))
    assert p.pdf(x) == pytest.approx(0.8 * a.pdf(x) + 0.2 * b.pdf(x**2) * 2 * x)
    assert p.ppf(p.cdf(x)) == pytest.approx(x)
    assert p.to("variance").mean() == pytest.approx(0.8 + 0.2 * 30) == p.var() + p.mean() ** 2


def test_quantiles_land_on_a_point_mass():
    p = pw.prior("mixture(0.5 * point(value=0), 0.5 * normal(mean=0, sd=1))")
    assert p.ppf([0.26, 0.5, 0.74]).tolist() == [0, 0, 0]
    assert p.ppf([0.0125, 0.9875]) == pytest.approx([-1.959964, 1.959964])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("half_normal(scale=-1)", "scale of half_normal must be greater than 0, not -1"),
        ("half_norml(scale=1)", "Did you mean 'half_normal'"),
        ("gamma(shape=1, scale=2)", "no parameter 'scale'"),
        ("gamma(1, 2)", "Name each number"),
        ("gamma(shape=1)", "needs rate"),
        ("half_normal(scale=1,5)", "decimal mark"),
        ("uniform(lower=2, upper=1)", "leaves no values"),
        ("gamma(shape=1, rate=1, on=var)", "not a scale"),
        ("gamma(shape=1, rate=1, on=log_sd)", "only positive values"),
        ("__import__('os').system('true')", "not a prior"),
        ("half_normal(scale=2**9**9**9)", "not a prior"),
        (
            "gamma(shape=10, rate=0.1).to(sd)",
            "on=sd gives a median SD of 96.7.*on=variance gives a median SD of 9.83",
        ),
        ("normal(mean=0, sd=1, on=sd).to(variance)", "negative values.*lower=0"),
    ],
)
def test_errors_name_the_fault(text, message):
    with pytest.raises(pw.PriorError, match=message):
        pw.prior(text)


def test_a_point_at_zero_is_infinite_on_the_log_sd_and_precision():
    half = pw.prior("mixture(0.5 * point(value=0), 0.5 * half_normal(scale=1))")
    quartile = pw.HalfNormal(scale=1).median()
    assert half.to("log_sd").ppf([0.25, 0.5, 0.75]) == pytest.approx([-np.inf, -np.inf, np.log(quartile)])
    assert half.to("precision").ppf([0.25, 0.5, 0.75]) == pytest.approx([quartile**-2, np.inf, np.inf])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pw.HalfT(4, 2), r"Name each number, as in HalfT\(df=..., scale=...\)"),
        (lambda: pw.HalfT(nu=4, scale=2), "no parameter 'nu'. Choose from: df, scale, lower, upper, on"),
        (lambda: pw.Gamma(shape=2), "Gamma needs rate"),
        (lambda: pw.Normal(loc=0, scale=1), "Choose from: mean, sd"),
        (lambda: pw.Normal(mean=0, sd=1, low=0), "Did you mean 'lower'"),
        (lambda: pw.LKJ(2), r"LKJ\(eta=...\)"),
        (lambda: pw.Point(0), r"Point\(value=...\)"),
        (lambda: pw.Mixture(components=[]), "Mixture needs weights"),
    ],
)
def test_a_slip_in_the_arguments_names_the_keywords(call, message):
    with pytest.raises(pw.PriorError, match=message) as caught:
        call()
    assert isinstance(caught.value, TypeError)
