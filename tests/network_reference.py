"""Slow, plain answers for networks."""

import functools
from itertools import combinations, product
from math import comb, log

import numpy as np
from reference import boolean_score
from scipy import stats
from scipy.special import betaln, logsumexp

import bayesieve as bs
from bayesieve.samplers.pymc.blocks import find_blocks
from bayesieve.samplers.pymc.conditional import Conditional


def target_of(model):
    return Conditional(model, find_blocks(model)[0], {}).target({}, None)


def edge_matrix(trace, column="probability"):
    names = trace["posterior"]["source"].values.tolist()
    table = bs.edges(trace).pivot(index="source", columns="target", values=column)
    return table.reindex(index=names, columns=names).fillna(0).to_numpy()


def small_data(nodes=5, rows=30, series=None, gaps=0.0, seed=0):
    truth = bs.simulate.network(nodes, (1, 2), acyclic=series is None, roots=1, random_seed=seed)
    values = truth.simulate(rows, series, 0.15, random_seed=seed)[truth.names].to_numpy(float, copy=True)
    values[np.random.default_rng(seed).random(values.shape) < gaps] = np.nan
    return values


def beta_quadrature(flips=1, keeps=9, points=300):
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, np.log(weights / 2) + stats.beta.logpdf((nodes + 1) / 2, flips, keeps)


@functools.cache
def essential_rules(inputs):
    tables = np.array(list(product((0, 1), repeat=2**inputs))).reshape(-1, *[2] * inputs)
    used = [
        (tables != np.flip(tables, axis)).reshape(len(tables), -1).any(axis=1)
        for axis in range(1, inputs + 1)
    ]
    return tables[np.all(used, axis=0)].reshape(-1, 2**inputs)


def flip_score(parents, child, rates, series=None):
    """A node's log likelihood at each rate, by listing its rules. Both may hold NaN."""

    def as_root(values):
        return betaln(1 + values.sum(), 1 + len(values) - values.sum())

    known = ~np.isnan(child)
    parents, child = parents[known], child[known]
    if parents.shape[1] == 0:
        apart = (
            as_root(child) if series is None else sum(as_root(child[series[known] == s]) for s in set(series))
        )
        return np.full(len(rates), np.logaddexp(as_root(child), apart) - log(2))
    seen, rules = ~np.isnan(parents).any(axis=1), essential_rules(parents.shape[1])
    counts = np.zeros((rules.shape[1], 2))
    np.add.at(
        counts,
        (parents[seen].astype(int) @ 2 ** np.arange(parents.shape[1])[::-1], child[seen].astype(int)),
        1,
    )
    flips, ways = np.unique(rules @ counts[:, 0] + (1 - rules) @ counts[:, 1], return_counts=True)
    terms = (
        np.log(ways / len(rules))[:, None]
        + np.outer(flips, np.log(rates))
        + np.outer(seen.sum() - flips, np.log1p(-rates))
    )
    return logsumexp(terms, axis=0) + as_root(child) - as_root(child[seen])


def cell_score(parents, child, series=None, classes=2):
    kept, members = ~np.isnan(child), range(parents.shape[1])
    layouts = [None] if series is None else [None, series[kept]]
    scores = [
        boolean_score(parents[kept], child[kept], strata=strata, classes=classes)(members)
        for strata in layouts
    ]
    if classes > 2 and not members:
        scores += [-kept.sum() * log(classes)] * len(scores)
    return np.array([logsumexp(scores) - log(len(scores))])


def node_tables(before, after, score, largest, loops=False):
    """For each node, the log weight by rate of each parent set under the default prior."""
    count, tables = before.shape[1], []
    for node in range(count):
        others, table = [other for other in range(count) if other != node], {}
        for size, loop in product(range(largest + 1), [(), (node,)][: 1 + loops]):
            for chosen in combinations(others, size):
                prior = size * log(2 / 3) - log(comb(len(others), size))
                table[chosen + loop] = prior + score(before[:, list(chosen + loop)], after[:, node])
        tables.append(table)
    return tables


def cyclic_edges(tables, log_weight=0.0):
    totals = [logsumexp(list(table.values()), axis=0) for table in tables]
    joint, edges = log_weight + sum(totals), np.zeros((len(tables),) * 2)
    for node, table in enumerate(tables):
        for parents, score in table.items():
            edges[list(parents), node] += np.exp(logsumexp(joint - totals[node] + score) - logsumexp(joint))
    return edges


def acyclic_edges(tables, log_weight=0.0):
    """Sum over acyclic graphs by inclusion and exclusion over their sinks (Tian and He 2009)."""
    count, every = len(tables), np.arange(2 ** len(tables))
    within = np.zeros((count, len(every), count + 1, len(next(iter(tables[0].values())))))
    tops = [np.max(list(table.values()), axis=0) for table in tables]
    for node, table in enumerate(tables):
        for parents, score in table.items():
            bits = sum(1 << parent for parent in parents)
            within[np.ix_([node], every & bits == bits, [*parents, count])] += np.exp(score - tops[node])
    # Row u, column v counts the graphs that have the edge u -> v, and the last row all graphs.
    factors = np.repeat(within[:, :, -1:, None], count + 1, 2).repeat(count, 3)
    for node in range(count):
        factors[node, :, :, node] = within[node]
    sums = np.zeros_like(factors[0])
    sums[0] = 1
    for placed, size in product(every, range(1, count + 1)):
        for sinks in combinations([node for node in range(count) if not placed >> node & 1], size):
            grown = placed + sum(1 << node for node in sinks)
            sums[grown] += (-1) ** (size + 1) * sums[placed] * factors[list(sinks), placed].prod(axis=0)
    log_scale = log_weight + sum(tops)
    totals = sums[-1] @ np.exp(log_scale - log_scale.max())
    return totals[:-1] / totals[-1]


def all_graphs(count):
    return np.array(list(product((0, 1), repeat=count * count)), np.int8).reshape(-1, count, count)
