"""How often a fit that says "Converged" is further from the truth than its stated error allows.

    python benchmarks/verdicts.py [--only boolean network probit] [--fits 200]

The shapes are awkward: many classes, separation, rare inputs, stand-ins, parity and tight time limits. The
truth is the enumerated posterior or, where there is none, a run at a quarter of the error. A fit is off if
any probability is further from it than `ERRORS` times the error in the verdict's headline, with the truth's
own, plus `SLACK`. A probit's probable coefficients must also be within half a posterior standard deviation.
"""

import argparse
import itertools
import time
import warnings
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

import bayesieve as bs

ERRORS = 4
SLACK = 0.005  # a stated error of 0 means only that a state was too rare to be drawn
LIMITS = (10, 0.03, 10, 0.3, 10)  # max_seconds of the fits of each table
TRUTH_SECONDS = 20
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


def probabilities(kind, trace):
    table = bs.edges(trace).set_index(["source", "target"]) if kind == "network" else bs.inclusion(trace)
    return table["probability"].sort_index()


def truth_of(model):
    try:
        return bs.exact(model, random_seed=0)
    except bs.InputError:
        return bs.sample(model, precision=0.005, max_seconds=TRUTH_SECONDS, cores=1, random_seed=0)


def is_off(kind, trace, truth):
    allowed = ERRORS * np.hypot(bs.check(trace).mcse, bs.check(truth).mcse) + SLACK
    if (probabilities(kind, trace) - probabilities(kind, truth)).abs().max() > allowed:
        return True
    if kind != "probit":
        return False
    found, right = (bs.coefficients(each).set_index("class", append=True) for each in (trace, truth))
    right = right[right.index.get_level_values(0).isin(bs.inclusion(truth).query("probability > 0.5").index)]
    deviation = (right["high"] - right["low"]) / INTERVAL_IN_DEVIATIONS
    return bool(((found["mean"].reindex(right.index) - right["mean"]).abs() > deviation / 2).any())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--fits", type=int, default=200, help="stop once so many have said Converged")
    options, counts = parser.parse_args(), defaultdict(Counter)
    shapes = [(kind, shape) for kind in options.only for shape in SHAPES[kind]]
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    for table, (kind, shape) in enumerate(itertools.islice(itertools.cycle(shapes), options.fits)):
        if sum(count["converged"] for count in counts.values()) >= options.fits:
            break
        started, count = time.process_time(), counts[shape.__name__]
        truth = truth_of(model := shape(np.random.default_rng(table)))
        has_truth = bool(bs.check(truth, precision=0.01))
        count["tables without a truth"] += not has_truth
        for seed, limit in enumerate(LIMITS if has_truth else (), start=1):
            trace = bs.sample(model, exact=False, max_seconds=limit, cores=1, random_seed=seed)
            count["fits"] += 1
            if bs.check(trace):
                count["converged"] += 1
                count["off"] += is_off(kind, trace, truth)
        count["CPU s"] += time.process_time() - started
    result = pd.DataFrame(counts).T.fillna(0)
    result.loc["all"] = result.sum()
    print(result.round().astype(int).to_string())


if __name__ == "__main__":
    main()
