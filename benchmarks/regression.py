"""Regression and the probit: fine-mapping, hard tables, and the genotypes of 1,814 related mice."""

import numpy as np
import pandas as pd

import bayesieve as bs

from . import peers
from .harness import marked, mean, probabilities, section, timed, with_peak

STANDARD = {
    "normal": "lm(y ~ a + b, given[[1]])",
    "ordinal": 'MASS::polr(factor(y) ~ a + b, given[[1]], method = "probit", Hess = TRUE)',
    "count": "MASS::glm.nb(y ~ a + b, given[[1]])",
    "survival": "coxph(Surv(y, event) ~ a + b, given[[1]])",
}
PURITY = 0.5  # susieR reports only sets whose members all correlate at least this much; ours are held to it
ROUGH = {"precision": 0.08, "chains": 2}


def beside_susie(run, X, traits, background, **settings):
    """A row for each method's 95% credible sets, from (causes, outcome) traits."""

    def sets_of(y):
        found = bs.credible_sets(run.sample(bs.regression_model(X, y, background=background), **settings))
        return [
            list(each)
            for each in found["variables"]
            if np.abs(np.corrcoef(X[:, list(each)].T)).min() >= PURITY
        ]

    causes, outcomes = zip(*traits, strict=True)
    for method, found in (
        ("Ours", [timed(sets_of, y)[::-1] for y in outcomes]),
        ("susieR", peers.susie(X, outcomes)),
    ):
        pairs = [(sets, set(truth)) for (_, sets), truth in zip(found, causes, strict=False)]
        yield {
            "Genotypes": "{:,} x {:,}".format(*X.shape),
            "Traits": len(found),
            "Method": method,
            "Sets": sum(len(sets) for sets, _ in pairs),
            "Coverage": mean(bool(truth & set(each)) for sets, truth in pairs for each in sets),
            "Power": mean(any(cause in each for each in sets) for sets, truth in pairs for cause in truth),
            "Seconds": mean(seconds for seconds, _ in found),
        }


@section(runs=100)
def finemap(run):
    """95% credible sets without a background. One to five effects among real genotypes explain 5% to 40% of a
    trait's variance, as in Wang et al. (2020). The large table has ten resamples of the region side by
    side."""

    def traits(X, count):
        for number in range(count):
            causes = rng.choice(X.shape[1], 1 + number % 5, replace=False)
            signal, part = X[:, causes] @ rng.normal(size=len(causes)), rng.choice([0.05, 0.1, 0.2, 0.4])
            yield causes, rng.normal(signal / signal.std() * (part / (1 - part)) ** 0.5)

    X, rng = run.read("finemap_n3/genotypes.csv").filter(like="snp").to_numpy(), run.rng
    yield from beside_susie(run, X, traits(X, run.runs), background=False)
    X = np.hstack([X[rng.integers(len(X), size=10 * len(X))] for _ in range(10)])
    yield from beside_susie(run, X, traits(X, max(run.runs // 50, 1)), background=False)


@section()
def standard(run):
    """Two forced variables and 3,000 rows, beside R's `lm`, `polr`, `glm.nb` and `coxph`."""
    rng = run.rng
    X = pd.DataFrame(rng.normal([0, 5], [1, 3], (3000, 2)), columns=["a", "b"])
    linear, end = X @ [0.6, -0.1], rng.exponential(3, 3000)
    time_to = np.ceil(10 * rng.weibull(1.5, 3000) * np.exp(-linear / 1.5)) / 10
    outcomes = {
        "normal": rng.normal(linear),
        "ordinal": np.digitize(rng.normal(linear), [-1, 0, 0.5]),
        "count": rng.poisson(rng.gamma(2, np.exp(linear))),
        "survival": np.minimum(time_to, end),
    }
    for family, y in outcomes.items():
        script = f'fit <- {STANDARD[family]}; say(coef(fit)[c("a", "b")], diag(vcov(fit))[c("a", "b")]^0.5)'
        for said in peers.in_r("survival", script, X.assign(y=y, event=time_to <= end).astype(float)):
            estimates, errors = np.array(said, float)
            more = {"event": time_to <= end} if family == "survival" else {}
            model = bs.regression_model(X, y, family=family, forced=["a", "b"], **more)
            found = bs.coefficients(run.sample(model)).loc[["a", "b"]]
            shifts, ratios = (found["mean"] - estimates) / errors, found["sd"] / errors
            yield {
                "Family": family,
                "Shifts, in standard errors": list(shifts),
                "Our sd over their error": list(ratios),
            }


def hard_tables(rng):
    X = (rng.random((500, 2000)) < 0.02).astype(int)
    yield "Rare mutations", X, X[:, :6].any(axis=1) ^ (rng.random(500) < 0.03)
    blocks, strays = rng.random((2, 5000, 10)).repeat(30, axis=2) < 0.3, rng.random((2, 5000, 300))
    X = np.where(strays < 0.0005, strays < 0.00015, blocks).sum(axis=0)
    yield "Linked markers", X, rng.normal(X[:, [3, 40, 77]] @ [0.6, -0.6, 0.6]) > 0.36
    X = rng.normal(size=(1000, 1000))
    yield "Thirty effects", X, rng.normal(X[:, :30] @ rng.choice([-0.5, 0.5], 30)) > 0
    X = rng.normal(size=(400, 8))
    slopes = rng.normal(0, [[3], [3], [0.8]], (3, 15))
    yield "Fifteen classes", X, rng.normal(X[:, :3] @ slopes).argmax(axis=1)


@section(seconds=90)
def hard(run):
    """Probits that are hard to sample, without a background: one fit each, with a limit of {seconds} s."""
    for name, X, y in hard_tables(run.rng):
        trace, seconds = run.fit(bs.probit_model, X, y, background=False)
        yield {
            "Table": name,
            "Size": "{:,} x {:,}".format(*X.shape),
            "Seconds": marked(seconds, bs.check(trace)),
        }


@section(runs=2, seconds=60)
def background(run):
    """What the default background costs where it isn't needed: {runs} tables of 300 x 1,000 independent
    columns with five effects, some too weak to find."""
    tables = run.rng.normal(size=(run.runs, 300, 1000))
    hidden = run.rng.normal(tables[:, :, :5] @ np.linspace(0.25, 0.65, 5))
    for name, build, outcomes in (
        ("Continuous", bs.regression_model, hidden),
        ("Two classes", bs.probit_model, hidden > 0),
    ):
        for choice in (None, False):
            fits = [run.fit(build, X, y, background=choice) for X, y in zip(tables, outcomes, strict=True)]
            yield {
                "Outcome": name,
                "Background": choice is None,
                "Effects above 0.5": sum((probabilities(trace)[range(5)] > 0.5).sum() for trace, _ in fits),
                "Seconds": marked(mean(used for _, used in fits), all(bs.check(trace) for trace, _ in fits)),
            }


def mice(run):
    return run.read("mice/genotypes.csv", index_col=0).astype(np.int8), run.read(
        "mice/phenotypes.csv", index_col=0
    )


@section(runs=2, seconds=30)
def families(run):
    """The top marker's probability in each of {runs} simulated traits of the mice, at an error of 0.08. The
    family explains half of the variance, no marker has an effect, and the model isn't told the families."""
    X, traits = mice(run)
    family = pd.factorize(traits["family"])[0]
    hidden = run.rng.normal(run.rng.normal(size=(run.runs, family.max() + 1))[:, family])
    for name, build, outcomes in (
        ("Continuous", bs.regression_model, hidden),
        ("Two classes", bs.probit_model, hidden > 0),
    ):
        yield {
            "Outcome": name,
            "Top marker": [probabilities(run.sample(build(X, y), **ROUGH)).max() for y in outcomes],
        }


def locus(run, trait):
    (X, traits), places = mice(run), run.read("mice/map.csv").set_index("snp_id")
    if trait == "Albino":
        trace, seconds = run.fit(bs.probit_model, X, traits["CoatColour"] == "albino")
    else:
        settings = {"family": "normal", "covariates": traits[["GENDER"]]}
        trace, seconds = run.fit(bs.regression_model, X, traits[f"Biochem.{trait}"], **settings)
    verdict, leads = bs.check(trace), [members[0] for members in bs.credible_sets(trace)["variables"]]
    row = {"Chromosomes of the credible sets": list(places.loc[leads, "chr"]), "Error": verdict.mcse}
    return row | {"Seconds": marked(seconds, verdict)}


@section(seconds=120)
def loci(run):
    """Known loci of 1,814 mice at 10,346 markers: one fit each, with a limit of {seconds} s."""
    for trait, chromosome in (("Albino", 7), ("ALP", 4), ("HDL", 1)):
        row, peak = with_peak(locus, run, trait)
        yield {"Trait": trait, "Known chromosome": chromosome} | row | {"Peak GB": peak}


@section(runs=3, seconds=60)
def polygenic(run):
    """95% credible sets on every fifth marker of the mice, at an error of 0.05. Three markers explain 3% of
    the variance each, and all together a further 40%."""
    X, rng, traits = mice(run)[0].to_numpy(float)[:, ::5], run.rng, []
    units = (X - X.mean(axis=0)) / X.std(axis=0)
    for _ in range(run.runs):
        chosen, small = rng.choice(X.shape[1], 3, replace=False), units @ rng.normal(size=X.shape[1])
        signal = units[:, chosen].sum(axis=1) * 0.03**0.5 + small / small.std() * 0.4**0.5
        traits.append((chosen, rng.normal(signal, 0.51**0.5)))
    yield from beside_susie(run, X, traits, background=None, precision=0.05)


@section(seconds=30)
def gemma(run):
    """Two runs of each method on the mice's HDL, and the widest gap between their probabilities."""
    X, traits = mice(run)
    X = X.loc[(y := traits["Biochem.HDL"].dropna()).index]

    def ours(seed):
        return probabilities(run.sample(bs.regression_model(X, y), random_seed=seed, **ROUGH))

    for method, runs in (
        ("Ours", (timed(ours, seed) for seed in (0, 1))),
        ("GEMMA's BSLMM", peers.gemma(X, y, (1, 2))),
    ):
        if runs := list(runs):
            (first, second), seconds = zip(*runs, strict=True)
            yield {"Method": method, "Seconds a run": mean(seconds), "Gap": (first - second).abs().max()}
