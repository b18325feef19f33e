"""Whether stated errors and verdicts can be trusted."""

import numpy as np
import pandas as pd

import bayesieve as bs

from .harness import mean, section

ERRORS = 4
SLACK = 0.005  # a stated error of 0 means only that a state was too rare to be drawn
LIMITS = (10, 0.03, 10, 0.3, 10)  # max_seconds of the fits of each table
INTERVAL_IN_DEVIATIONS = 3.9  # the width of a 95% interval


def bits(rng, rows, columns, rate=0.5):
    return (rng.random((rows, columns)) < rate).astype(int)


def flipped(rng, y, noise):
    return y ^ (rng.random(len(y)) < noise)


def boolean_classes(rng):
    X = bits(rng, 200, 16)
    y = np.where(rng.random(200) < 0.35, X[:, :4] @ [1, 2, 4, 8], rng.integers(16, size=200))
    return bs.boolean_model(X, pd.Categorical(y), max_size=5)


def boolean_separation(rng):
    X = bits(rng, 2000, 25)
    X[:, 0] = np.arange(2000) < rng.integers(6, 30)
    return bs.boolean_model(X, X[:, 0] | bits(rng, 2000, 1, 0.3)[:, 0], max_size=4)


def boolean_rare_inputs(rng):
    X = bits(rng, 300, 30, 0.03)
    X[np.arange(30), np.arange(30)] = 1
    return bs.boolean_model(X, flipped(rng, X[:, :3].max(axis=1), 0.1), max_size=4)


def boolean_parity(rng):
    X = bits(rng, int(rng.integers(40, 120)), 40)
    return bs.boolean_model(X, flipped(rng, X[:, :4].sum(axis=1) % 2, 0.08), max_size=4)


def boolean_two_modes(rng):
    """Two rules on different inputs that agree on nearly every row."""
    X = bits(rng, 150, 24)
    X[:, 5] = flipped(rng, X[:, :5].sum(axis=1) % 2, 0.01)
    return bs.boolean_model(X, flipped(rng, X[:, :3].sum(axis=1) % 2, 0.1), max_size=5)


def series(rng, nodes, count, length, rare=False):
    """Short series in which each node follows the two before it, with noise."""
    states = [bits(rng, count, nodes, 0.1 if rare else 0.5)]
    for _ in range(length - 1):
        first, second = np.roll(states[-1], 1, axis=1), np.roll(states[-1], 2, axis=1)
        following = np.where(np.arange(nodes) % 2 | rare, first & second, first ^ second)
        states.append(following ^ bits(rng, count, nodes, 0.1))
    return np.stack(states, axis=1).reshape(-1, nodes), np.repeat(np.arange(count), length)


def network_series(rng):
    return bs.network_model(*series(rng, 7, 4, 10), max_parents=3)


def network_flips(rng):
    return bs.network_model(*series(rng, 6, 4, 8), noise="flip", max_parents=2)


def network_rare_inputs(rng):
    return bs.network_model(*series(rng, 7, 12, 6, rare=True), max_parents=2)


def network_acyclic(rng):
    """Parity, whose edges could point either way, and a stand-in."""
    X = bits(rng, int(rng.integers(40, 400)), 5)
    X[:, 2] = flipped(rng, X[:, 0] ^ X[:, 1], 0.05)
    X[:, 3] = flipped(rng, X[:, 2], 0.02)
    return bs.network_model(X, max_parents=2)


def probit_classes(rng):
    X, classes = rng.normal(size=(150, 6)), int(rng.integers(6, 13))
    slopes = rng.normal(size=(3, classes)) * [[2], [2], [0.7]]
    y = (X[:, :3] @ slopes + rng.normal(size=(150, classes))).argmax(axis=1)
    return bs.probit_model(X, pd.Categorical(y))


def probit_separation(rng):
    X = np.c_[np.arange(500) < 15, rng.normal(size=(500, 5))]
    return bs.probit_model(X, (X[:, 0] > 0) | (rng.random(500) < 0.3))


def probit_rare_inputs(rng):
    X = bits(rng, 200, 15, 0.03)
    X[np.arange(15), np.arange(15)] = 1
    return bs.probit_model(X, 2 * X[:, :3].sum(axis=1) + rng.normal(size=200) > 1)


SHAPES = {
    "boolean": [boolean_classes, boolean_separation, boolean_rare_inputs, boolean_parity, boolean_two_modes],
    "network": [network_series, network_flips, network_rare_inputs, network_acyclic],
    "probit": [probit_classes, probit_separation, probit_rare_inputs],
}


def estimates(kind, trace):
    table = bs.edges(trace).set_index(["source", "target"]) if kind == "network" else bs.inclusion(trace)
    return table["probability"].sort_index()


def truth_of(run, model):
    try:
        return bs.exact(model, random_seed=0)
    except bs.InputError:
        return run.sample(model, precision=0.005)


def is_off(kind, trace, truth):
    allowed = ERRORS * np.hypot(bs.check(trace).mcse, bs.check(truth).mcse) + SLACK
    if (estimates(kind, trace) - estimates(kind, truth)).abs().max() > allowed:
        return True
    if kind != "probit":
        return False
    found, right = (bs.coefficients(each).set_index("class", append=True) for each in (trace, truth))
    right = right[right.index.get_level_values(0).isin(bs.inclusion(truth).query("probability > 0.5").index)]
    deviation = (right["high"] - right["low"]) / INTERVAL_IN_DEVIATIONS
    return bool(((found["mean"].reindex(right.index) - right["mean"]).abs() > deviation / 2).any())


@section(runs=4, seconds=20)
def verdicts(run):
    """Awkward tables, {runs} of each Boolean and network shape and a quarter as many of each probit's, fitted
    at limits from 0.03 to 10 s. The truth is enumerated or, failing that, sampled to an error of 0.005 within
    {seconds} s. A converged fit is off if a probability is further from it than four times the stated error
    plus 0.005, or a probit's probable coefficient further than half a posterior standard deviation."""
    for kind, shapes in SHAPES.items():
        counts = dict.fromkeys(["Tables without a truth", "Fits", "Converged", "Off"], 0)
        for shape in shapes * (max(run.runs // 4, 1) if kind == "probit" else run.runs):
            truth = truth_of(run, model := shape(run.rng))
            if not bs.check(truth, precision=0.01):
                counts["Tables without a truth"] += 1
                continue
            for seed, limit in enumerate(LIMITS, start=run.seed + 1):
                trace = run.sample(model, exact=False, max_seconds=limit, random_seed=seed)
                counts["Fits"] += 1
                if bs.check(trace):
                    counts["Converged"] += 1
                    counts["Off"] += is_off(kind, trace, truth)
        yield {"Model": kind} | counts


@section(runs=20, seconds=60)
def errors(run):
    """The share of errors within two stated MCSE, over {runs} seeds, among probabilities from 0.05 to 0.999.
    The truth is the mean of the other seeds."""
    splice, colon = (
        run.read("uci_splice/splice_binary.csv"),
        run.read("alon_colon/colon.csv", index_col="sample"),
    )
    for name, model, precision in (
        ("Splice, Boolean", bs.boolean_model(splice.drop(columns="Class"), splice["Class"]), 0.02),
        ("Colon, probit", bs.probit_model(colon.drop(columns="class"), colon["class"]), 0.03),
    ):
        seeds = range(max(run.runs, 2))
        fits = [
            bs.inclusion(run.sample(model, precision=precision, exact=False, random_seed=seed))
            for seed in seeds
        ]
        found, stated = (
            np.array([fit[column].sort_index() for fit in fits]) for column in ("probability", "mcse")
        )
        others = (found.sum(axis=0) - found) / (len(fits) - 1)
        counted = (found.mean(axis=0) > 0.05) & (found.mean(axis=0) < 0.999)
        within = (np.abs(found - others) <= 2 * stated)[:, counted]
        yield {"Data": name, "Variables": counted.sum(), "Within two MCSE": mean(within.flat)}
