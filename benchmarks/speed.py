"""How long things take: the stated targets, start-up, each model through each interface, and the limits."""

import cProfile
import io
import os
import pstats
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

import bayesieve as bs

from .harness import cell, clocked, marked, probabilities, section, timed, with_peak
from .peers import run_peer

PRECISION = 0.02  # the default of bs.sample
IMPORTS = "import pymc, arviz, matplotlib.pyplot"
RARE = 0.05  # the share of ones in a sparse table
PROFILE_ENTRIES = 12
OUR_CODE = (
    r"^(?!.*(lib/python(?!.*/bayesieve/)|benchmarks/))/"  # a path outside the libraries and this folder
)
UNTRIED = np.nan, True
# Rows and columns, and those at ten times the size.
SHAPES = {
    "small": ((60, 10), (600, 10)),
    "tall": ((2000, 20), (20_000, 20)),
    "wide": ((100, 300), (100, 3000)),
    "sparse": ((300, 100), (3000, 100)),
}
NETWORK_SHAPES = {
    "small": ((40, 6), (400, 6)),
    "tall": ((1000, 10), (10_000, 10)),
    "wide": ((50, 15), (50, 150)),
    "sparse": ((200, 12), (2000, 12)),
}


class Model(NamedTuple):
    """The names of a model's builder, estimator and command. A table has ``y``, or is a network's."""

    builder: str
    estimator: str | None
    command: str

    @property
    def exists(self):
        return hasattr(bs, self.builder)

    def build(self, table, **settings):
        if "y" in table:
            return getattr(bs, self.builder)(table.drop(columns="y"), table["y"], **settings)
        return bs.network_model(table, **course(table), **settings)


MODELS = {
    "Boolean": Model("boolean_model", "BooleanClassifier", "boolean"),
    "Probit": Model("probit_model", "ProbitClassifier", "probit"),
    "Regression": Model("regression_model", "SparseRegressor", "regression"),
    "Sum of rules": Model("rule_sum_model", "RuleSumRegressor", "rules"),
    "Series": Model("network_model", None, "network"),
    "Independent rows": Model("network_model", None, "network"),
}


def course(table):
    return {role: role for role in ("series", "time") if role in table}


def simulated(name, rows, columns, seed, sparse=False):
    """A table for the model of this name. The first three columns drive an outcome."""
    rng = np.random.default_rng(seed)
    if MODELS[name].command == "network":
        return simulated_network(name == "Series", rows, columns, rng, sparse)
    if sparse or name in ("Boolean", "Sum of rules"):
        X = (rng.random((rows, columns), np.float32) < (RARE if sparse else 0.5)).astype(np.int8)
        rule = X[:, :3].max(axis=1) if sparse else X[:, 0] & (X[:, 1] ^ X[:, 2])
    else:
        X = rng.standard_normal((rows, columns), np.float32)
    if name == "Boolean":
        y = rule ^ (rng.random(rows) < 0.1)
    elif name == "Sum of rules":
        y = rng.normal(2.0 * rule + X[:, 3])
    else:
        y = rng.normal(X[:, :3] @ [1.2, -1.0, 0.8] * (2 if sparse else 1))
    table = pd.DataFrame(X, columns=[f"v{column}" for column in range(columns)], copy=False)
    table["y"] = (y > 0).astype(int) if name == "Probit" else y
    return table


def simulated_network(is_series, rows, nodes, rng, sparse):
    if sparse:  # each node is the AND of two others, or else on by chance
        values, lag = rng.random((rows, nodes)) < 2 * RARE, int(is_series)
        for row in range(lag, rows):
            for node in range(2, nodes):
                values[row, node] |= values[row - lag, node - 2 : node].all()
        table = pd.DataFrame(values.astype(int)).add_prefix("v")
        return table.assign(series=0, time=range(rows)) if is_series else table
    network = bs.simulate.network(
        nodes, (1, 2), acyclic=not is_series, roots=2 * (not is_series), random_seed=rng
    )
    return network.simulate(rows, 1 if is_series else None, 0.1, random_seed=rng)


class TooLong(Exception):
    pass


def by_pymc(build, seed, limit):
    """The seconds of the first of ever longer runs that converges, as if the user had known its length."""

    def fit(draws):
        def watch(**_):
            if time.process_time() > first_draw() + limit:
                raise TooLong

        first_draw = cache(time.process_time)
        quiet = {"quiet": True, "compute_convergence_checks": False, "callback": watch}
        return pm.sample(
            draws, tune=min(draws, 1000), model=build(), chains=4, cores=1, random_seed=seed, **quiet
        )

    draws, clock = 100, timed
    while True:
        try:
            trace, seconds = clock(fit, draws)
        except TooLong:
            return float(limit), False
        if verdict := bs.check(trace):
            return seconds, True
        draws, clock = int(draws * np.clip(1.2 * (verdict.mcse / PRECISION) ** 2, 2, 16)), clocked


def by_call(work, *arguments, **settings):
    """The seconds of a call, and whether all its fits converged."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result, seconds = timed(work, *arguments, **settings)
    warned = any(issubclass(each.category, bs.ConvergenceWarning) for each in caught)
    # Cross-validation and LOO say so in their results.
    return seconds, getattr(result, "converged", True) and not (warned or getattr(result, "warning", False))


def by_estimator(model, table, run):
    estimator = getattr(bs, model.estimator)(random_state=run.seed, max_seconds=run.seconds, n_jobs=1)
    return by_call(estimator.fit, table.drop(columns="y"), table["y"])


class Process(NamedTuple):
    seconds: float
    wall: float
    converged: bool
    output: str


def python(*arguments, **environment):
    """The command line's exit code 3, not converged, is no failure."""
    started, arguments = time.perf_counter(), [sys.executable, *map(str, arguments)]
    done, seconds = clocked(
        subprocess.run, arguments, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode not in (0, 3):
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    return Process(seconds, time.perf_counter() - started, not done.returncode, done.stdout)


def by_command(model, table, *options, before=(), **environment):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False, float_format="%.6g")
        options = [*options, *(["--target", "y"] if "y" in table else []), "--out", Path(folder, "out")]
        return python(*before, "-m", "bayesieve.cli", model.command, path, *options, **environment)


@cache
def without_folds(command):
    return ["--folds", 0] if "--folds" in python("-m", "bayesieve.cli", command, "--help").output else []


def summarised(runs):
    """The median of (seconds, converged) runs, marked unless all converged."""
    seconds, converged = zip(*runs, strict=True)
    return float(np.median(seconds)), all(converged)


def note_profile(run, job, profile):
    text = io.StringIO()
    statistics = pstats.Stats(profile, stream=text)
    statistics.sort_stats("cumulative").print_stats(OUR_CODE, PROFILE_ENTRIES)
    statistics.sort_stats("time").print_stats(PROFILE_ENTRIES)
    lines = [line for line in text.getvalue().splitlines() if line.strip() and "List reduced" not in line]
    run.notes.append("\n".join([f"\nProfile of: {job}\n\n```text", *lines, "```"]))


def with_prior(kind, table):
    """The Boolean model with a prior of the user's own."""
    X = table.drop(columns="y")
    with pm.Model(coords={"predictor": X.columns}) as model:
        if kind == "slope":
            odds = np.log(2 / X.shape[1]) + pm.Normal("slope") * np.linspace(1, -1, X.shape[1])
            gamma = pm.Bernoulli("gamma", logit_p=odds, dims="predictor")
        elif kind == "rate":
            gamma = pm.Bernoulli("gamma", pm.Beta("rate", 1, X.shape[1] / 2), dims="predictor")
        else:
            gamma = bs.Subset("gamma", pm.Gamma("size", 2, 1) if kind == "size" else 2, dims="predictor")
        if kind == "potential":
            pm.Potential("pair", 1.5 * bs.pick(gamma, X.columns[:2]).prod())
        bs.NoisyBoolean("y", X, gamma, observed=table["y"])
    return model


def single_cells(cells, genes, seed):
    """Measurements in which each gene follows up to two earlier ones."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(cells, genes))
    for gene in range(2, genes):
        parents = rng.choice(gene, rng.integers(3), replace=False)
        values[:, gene] += values[:, parents] @ rng.choice([-0.6, 0.6], len(parents))
    return pd.DataFrame(values).add_prefix("v")


def jobs(run):
    """Each job's name, target, runs, and makers of its table and its time; then what it is held against.

    The timers take a table, and give seconds and convergence.
    """

    def sampling(build, **settings):
        return lambda table: by_call(lambda: run.sample(build(table), **settings))

    def pymc(build):
        return lambda table: by_pymc(partial(build, table), run.seed, run.seconds)

    def refitting(answer, build):
        return lambda table: by_call(
            answer, run.sample(build(table)), random_seed=run.seed, max_seconds=run.seconds, n_jobs=1
        )

    def peer(name, setting):
        @cache
        def once(text):
            found = [] if run.is_baseline else run_peer(name, setting, [pd.read_csv(io.StringIO(text))])
            return (found[0][0], True) if found else UNTRIED

        return name, lambda table: once(table.to_csv(index=False))

    def tables(name, rows, columns):
        return partial(simulated, name, rows, columns)

    many, few = run.runs, max(run.runs // 3, 1)
    boolean, probit, network = (MODELS[name].build for name in ("Boolean", "Probit", "Series"))
    small, wide, genes = tables("Boolean", 100, 100), tables("Boolean", 200, 1000), tables("Probit", 80, 200)
    fixed = "A fixed prior", sampling(partial(with_prior, "fixed"))

    yield "Boolean, 200 x 1,000", "3 times as fast as before", many, wide, sampling(boolean)
    for job, kind, runs, table in (
        ("A Potential, 200 x 1,000", "potential", many, wide),
        ("A hyperprior on `expected_size`, 200 x 1,000", "size", few, wide),
        ("A hyperprior on a Bernoulli rate, 100 x 100", "rate", few, small),
        ("A hyperprior on the slope of the log odds, 100 x 100", "slope", few, small),
    ):
        yield job, "Ratio at most 2", runs, table, sampling(partial(with_prior, kind)), *fixed
    for job, build, runs, table in (
        ("Boolean, 100 x 100", boolean, many, small),
        ("Boolean, 200 x 1,000", boolean, few, wide),
        ("a hyperprior on `expected_size`, 100 x 100", partial(with_prior, "size"), few, small),
        ("probit, 80 x 200", probit, few, genes),
    ):
        beside = "`bs.sample`", sampling(build)
        yield f"`pm.sample`: {job}", "Ratio at most 3", runs, table, pymc(build), *beside
    for rows in (100, 500):
        job = f"Independent rows, {rows} x 20, to an error of 0.004"
        table = tables("Independent rows", rows, 20)
        work = sampling(partial(network, noise="flip"), precision=0.004)
        yield job, "5 times as fast as before", few, table, work, *peer("bnlearn", 100)
    cells = partial(single_cells, 2000, 100)
    yield "2,000 cells x 100 genes", "5 times as fast as before", few, cells, partial(by_call, run.infer)
    for nodes, largest in ((100, 3), (300, 2)):
        boolnet, table = peer("BoolNet", largest), tables("Series", 101, nodes)
        for noise in ("cell", "flip"):
            work = sampling(partial(network, noise=noise, max_parents=largest), exact=True)
            job = f"Series, {nodes} nodes, {largest} parents, {noise} noise"
            yield job, "Ratio at most 0.05", few, table, work, *boolnet
    for name, build, table in (("Boolean, 200 x 1,000", boolean, wide), ("probit, 80 x 200", probit, genes)):
        for job, answer in (("Five folds", bs.cross_validate), ("LOO", bs.loo)):
            yield f"{job}: {name}", "", few, table, refitting(answer, build), "One fit", sampling(build)
    for name, model in MODELS.items():
        if model.estimator and model.exists:
            work = partial(by_estimator, model, run=run)
            yield f"`{model.estimator}`, 60 x 10", "Under 0.05 s", many, tables(name, 60, 10), work


@section(runs=3, seconds=40, labels=4)
def targets(run):
    """Medians over simulated tables, with a limit of {seconds} s a fit. `pm.sample` is given as many draws as
    `bs.check` asks of `bs.sample`. Series have 100 transitions at noise 0.1, and get the exact posterior."""
    for job, target, runs, make, work, *against in jobs(run):
        if not run.wants(job):
            continue
        tables, (name, reference) = [make(run.seed + number) for number in range(runs)], against or ("", None)
        own = summarised(map(work, tables))
        other = summarised(map(reference, tables)) if reference else UNTRIED
        row = {"Job": job, "Beside": name, "Target": target, "Tables": cell(runs)}
        ratio = marked(own[0] / other[0], own[1] and other[1])
        yield row | {"Seconds": marked(*own), "Its seconds": marked(*other), "Ratio": ratio}
        if run.profile:
            with cProfile.Profile() as profile:
                work(tables[0])
            note_profile(run, job, profile)


@section(runs=3, labels=1)
def startup(run):
    """Wall seconds of a command with its defaults, on all cores: first with empty caches, and then the least
    of {runs} later runs, which alternate with importing PyMC, ArviZ and matplotlib."""
    for name, shape in (("Boolean", (80, 20)), ("Probit", (80, 20)), ("Series", (40, 6))):
        model, table = MODELS[name], simulated(name, *shape, run.seed)
        if not run.wants(label := "`{}`, {} x {}".format(model.command, *shape)):
            continue
        with tempfile.TemporaryDirectory() as folder:
            caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTENSOR_FLAGS": f"base_compiledir={folder}/pt"}
            command = partial(by_command, model, table, **caches)
            first = command()
            walls = [(command().wall, python("-c", IMPORTS).wall) for _ in range(run.runs)]
            later, imports = np.min(walls, axis=0)
            if run.profile:  # on one core, since cProfile mixes up threads
                command("--jobs", 1, before=["-m", "cProfile", "-o", f"{folder}/profile"])
                note_profile(run, f"a later {label}", f"{folder}/profile")
        row = {"Command": label, "First": first.wall, "Its CPU seconds": first.seconds, "Later": later}
        ratios = {"First over later": first.wall / later, "Later over imports": later / imports}
        yield row | {"Imports": imports} | ratios


def through_each_interface(run, size):
    for name, model in MODELS.items():
        for shape, sizes in (NETWORK_SHAPES if model.command == "network" else SHAPES).items():
            label = "{}, {:,} x {:,}".format(shape.title(), *sizes[size])
            if not (model.exists and run.wants(name, label)):
                continue
            tables = [simulated(name, *sizes[size], run.seed + n, shape == "sparse") for n in range(run.runs)]
            runs = pd.DataFrame([interface_times(model, table, run) for table in tables])
            times = {column: marked(*summarised(runs[column])) for column in runs}
            yield {"Model": name, "Input": label} | times


def interface_times(model, table, run):
    options = ["--jobs", 1, "--max-seconds", run.seconds, *without_folds(model.command)]
    build = partial(model.build, table)
    ours, command = by_call(lambda: run.sample(build())), by_command(model, table, *options)
    return {
        "`bs.sample`": ours,
        "`pm.sample`": by_pymc(build, run.seed, run.seconds) if ours[1] else UNTRIED,
        "Estimator": by_estimator(model, table, run) if model.estimator else UNTRIED,
        "Command": (command.seconds, command.converged),
    }


@section(seconds=4, labels=2)
def interfaces(run):
    """From a simulated table to a converged fit, with a limit of {seconds} s; the median of {runs}.
    The command also imports, reads, writes and reports, but has `--folds 0`. `pm.sample` isn't tried where
    `bs.sample` ran out of time. A network has no estimator, and its command compares several models."""
    return through_each_interface(run, 0)


@section(seconds=4, labels=2)
def tenfold(run):
    """The same at ten times the rows or columns, with a limit of {seconds} s; the median of {runs}."""
    return through_each_interface(run, 1)


@section(runs=3, seconds=30)
def answers(run):
    """What follows a fit; the median of {runs} calls."""
    cases = (("Boolean", 60, 10), ("Boolean", 200, 1000), ("Regression", 100, 300), ("Series", 100, 20))
    fits = {}
    for name, rows, columns in cases:
        table = simulated(name, rows, columns, run.seed)
        fits[f"{name}, {rows} x {columns:,}"] = run.sample(MODELS[name].build(table)), table
    with tempfile.TemporaryDirectory() as folder:
        calls = {
            "check": lambda trace, _: bs.check(trace),
            "credible_sets": lambda trace, _: bs.credible_sets(trace),
            "predict": lambda trace, table: bs.predict(trace, table.drop(columns="y", errors="ignore")),
            "bayes_factor": lambda trace, _: bs.bayes_factor(trace),
            "save": lambda trace, _: bs.save(trace, Path(folder, "trace.nc")),
            "write_report": lambda trace, _: bs.write_report(trace, Path(folder, "report.html")),
        }
        for name, call in calls.items():
            times = {
                label: np.median([timed(call, *fit)[1] for _ in range(run.runs)])
                for label, fit in fits.items()
            }
            yield {"Seconds": f"`{name}`"} | times


def large_fit(run, name, rows, columns):
    if name == "Boolean, three levels":
        X, y, _ = bs.simulate.boolean(
            "(A == 1) ^ (B == 1)", rows, columns, 0.1, levels=3, random_seed=run.seed
        )
    else:
        y = (X := simulated(name, rows, columns, run.seed)).pop("y")
    trace, seconds = run.fit(bs.probit_model if name == "Probit" else bs.boolean_model, X, y)
    verdict, found = bs.check(trace), (probabilities(trace) > 0.5).sum()
    row = {"Seconds": marked(seconds, verdict), "Exhaustive order": verdict.exhaustive_order}
    return row | {"Above 0.5": found}


@section(seconds=90)
def largest(run):
    """One fit of each, with a limit of {seconds} s. Three variables matter, or two of three levels.
    The memory is that of the whole process, with the table."""
    for name, rows, columns in (
        ("Boolean", 1000, 20_000),
        ("Boolean, three levels", 2000, 100_000),
        ("Probit", 200_000, 20),
    ):
        if run.wants(name):
            row, peak = with_peak(large_fit, run, name, rows, columns)
            yield {"Model": name, "Table": f"{rows:,} x {columns:,}"} | row | {"Peak GB": peak}


@section(seconds=40)
def commands(run):
    """One run of `bayesieve regression --no-background --jobs 1 --max-seconds {seconds}` on public data, with
    five folds and the report. A held-out score is the model's, and then the baseline's."""
    for name, file, score, options in (
        ("Riboflavin, 71 x 4,088", "riboflavin/riboflavin.csv", "rmse", "--target y"),
        ("HIV, 1,246 x 228", "hiv_nrti/nrti.csv", "rmse", "--target AZT --drop ABC,3TC,D4T,DDI"),
        ("NKI, 144 x 74", "nki70/nki70.csv", "concordance", "--target time --event event --covariates Grade"),
    ):
        if not run.wants(name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            shared = ["--no-background", "--jobs", 1, "--max-seconds", run.seconds, "--out", folder]
            done = python("-m", "bayesieve.cli", "regression", run.path(file), *options.split(), *shared)
            found = pd.read_csv(Path(folder, "inclusion.csv"), index_col=0)
            scores = pd.read_csv(Path(folder, "cross_validation.csv"), index_col=0)
        yield {
            "Data": name,
            "Options": f"`{options}`",
            "Seconds": marked(done.seconds, done.converged),
            "Above 0.5": (found["probability"] > 0.5).sum(),
            "First": [f"{variable} {value:.2f}" for variable, value in found["probability"][:3].items()],
            "Held out": f"{score} {cell(scores[score].iloc[:2].tolist())}",
        }
