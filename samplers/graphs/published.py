"""The sampler of Han et al. (2014): each node in turn proposes its parents and rule from a mixture.

Its state holds a rule for each node, and the flip rate is integrated out as in their equation 4. Under
cell noise, or with no likelihood, the rules are carried along but decide nothing.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from bayesieve.data.errors import InputError
from bayesieve.kernels.counts.cells import Counter, count_cells
from bayesieve.kernels.parents.flip_score import LOG_RULES, is_essential
from bayesieve.kernels.parents.node_score import Nodes, response_of, root_score
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel, kernel
from bayesieve.samplers.acceptance import Beliefs
from bayesieve.samplers.graphs.moves import toggle_rewarded
from bayesieve.samplers.graphs.state import (
    ONE,
    GraphState,
    Scoring,
    closes_cycle,
    decide,
    first_above,
    holds,
    list_members,
    log_prior,
    redraw_point,
    score_node,
    toggle,
    touch,
)
from bayesieve.samplers.weighted import uniform_below

SCREEN_LEVEL = 0.05
MOST_SCREENED_NODES = 150
_TABLES = 16  # truth tables of two inputs


class Preferred(NamedTuple):
    """The preferential candidates, in runs for each node and number of parents."""

    first: NDArray[np.int64]  # [2 * node + parents - 1], and the end
    keys: NDArray[np.int64]  # rising in each run: the parents in base n, then the truth table in base 16
    cumulative: NDArray[np.float64]  # within each run

    def parents(self, place: int) -> list[int]:
        """Those of a candidate with two."""
        return list(divmod(self.keys[place] // _TABLES, len(self.first) // 2))


class HeldRules(NamedTuple):
    """The rules that a chain holds. Each array has the present state in row 0, and the proposal in row 1."""

    truth: NDArray[np.uint64]  # [2, node]
    terms: NDArray[
        np.float64
    ]  # [2, node, 3]: its flips, its rows without one, and all else of its log posterior
    flip_prior: NDArray[np.float64]  # a Beta prior's two shapes, or the rate alone
    largest: int  # the most parents that a node may have
    nodes: Nodes
    counter: Counter


def screen(nodes: Nodes) -> tuple[Preferred, bool]:
    """Keep the parents and rules whose counts fit Table 1 by a chi-squared test, weighted by 1 / noise.

    Return also whether there was time for every node.
    """
    count = len(nodes.packed.levels)
    if count > MOST_SCREENED_NODES:
        raise InputError(
            f"The published screen takes at most {MOST_SCREENED_NODES} nodes. Use the default moves."
        )
    wanted = itertools.takewhile(lambda _: not out_of_time(), itertools.product(range(count), (1, 2)))
    runs = [_screen_node(nodes, node, size) for node, size in wanted]
    padded = runs + [(np.empty(0, np.int64), np.empty(0))] * (2 * count - len(runs))
    first = np.cumsum([0, *(len(keys) for keys, _ in padded)])
    return Preferred(first, *map(np.concatenate, zip(*padded, strict=True))), len(runs) == 2 * count


def _screen_node(nodes: Nodes, node: int, size: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    packed, count = nodes.packed, len(nodes.packed.levels)
    binary = np.flatnonzero((packed.levels == 2) & (packed.levels[node] == 2))
    sets = np.array(list(itertools.combinations(binary, size)), np.int64).reshape(-1, size)
    masks = np.broadcast_to(nodes.planes[0, node, :2], (len(sets), 1, 2, packed.planes.shape[1]))
    for members in sets.T:
        planes = packed.planes[packed.first_plane[members, None] + np.arange(2)]
        masks = (masks[:, :, None] & planes[:, None, :, None]).reshape(
            len(sets), 2 * masks.shape[1], *masks.shape[2:]
        )
    counts = np.bitwise_count(masks).sum(axis=3, dtype=float)  # [set, cell, class]
    tables = np.array([table for table in range(2**2**size) if is_essential(np.uint64(table), size)])
    true = tables[:, None] >> np.arange(2**size) & 1
    flips, rows = np.where(true, counts[:, None, :, 0], counts[:, None, :, 1]), counts.sum(axis=2)[:, None]
    noise = np.maximum(flips.sum(axis=2), 0.5) / np.maximum(rows.sum(axis=2), 1)
    variance = np.maximum(rows * (noise * (1 - noise))[..., None], 1e-12)
    statistic = ((flips - rows * noise[..., None]) ** 2 / variance).sum(axis=2)
    fits = (statistic < chdtri(2**size - 1, SCREEN_LEVEL)) & (noise < 0.5)
    keys, cumulative = (
        (sets @ count ** np.arange(size)[::-1])[:, None] * _TABLES + tables,
        np.cumsum(1 / noise[fits]),
    )
    return keys[fits], cumulative / cumulative[-1:].sum()


@inner_kernel
def _log_mixture(
    preferred: Preferred, share: float, count: int, node: int, members: NDArray, truth: np.uint64
) -> float:
    """The log probability of proposing these parents and this rule, given their number."""
    size, key = len(members), 0
    if size == 0:
        return 0.0
    log_uniform = (
        math.lgamma(size + 1) + math.lgamma(count - size + 1) - math.lgamma(count + 1) - LOG_RULES[size]
    )
    if size > 2 or preferred.first[2 * node + size - 1] == preferred.first[2 * node + size]:
        return log_uniform
    for member in members:
        key = key * count + member
    key, first, end = (
        key * _TABLES + as_int(truth),
        preferred.first[2 * node + size - 1],
        preferred.first[2 * node + size],
    )
    place, chance = first + first_above(preferred.keys[first:end], key - 1), 0.0
    if preferred.keys[place] == key:
        chance = preferred.cumulative[place] - (preferred.cumulative[place - 1] if place > first else 0.0)
    return math.log(share * chance + (1 - share) * math.exp(log_uniform))


@inner_kernel
def _uniform_rule(size: int, rng: np.random.Generator) -> np.uint64:
    while size:
        bits = np.uint64(rng.random() * 2**32) << np.uint64(32) | np.uint64(rng.random() * 2**32)
        if is_essential(bits >> np.uint64(64 - (1 << size)), size):
            return bits >> np.uint64(64 - (1 << size))
    return np.uint64(0)


@inner_kernel
def _propose(
    graph: GraphState,
    scoring: Scoring,
    rules: HeldRules,
    preferred: Preferred,
    share: float,
    node: int,
    rng: np.random.Generator,
) -> float:
    """Draw a number of parents, which adds, removes or swaps some; then parents and rule from the mixture."""
    count, members = len(graph.parents), scoring.members
    present = members[: list_members(graph.parents[node], members)]
    log_back = _log_mixture(preferred, share, count, node, present, rules.truth[0, node])
    touch(graph, node)
    for source in present:
        toggle(graph, source, node)
    size = uniform_below(rules.largest + 1, rng.random())
    run = 2 * node + size - 1
    if 1 <= size <= 2 and preferred.first[run] < preferred.first[run + 1] and rng.random() < share:
        first, end = preferred.first[run], preferred.first[run + 1]
        key, truth = divmod(
            preferred.keys[first + first_above(preferred.cumulative[first:end], rng.random())], _TABLES
        )
        rules.truth[1, node] = truth
        for _ in range(size):
            key, source = divmod(key, count)
            toggle(graph, source, node)
    else:
        rules.truth[1, node], left = _uniform_rule(size, rng), size
        while left:
            source = uniform_below(count, rng.random())
            if not holds(graph.parents[node], source):
                toggle(graph, source, node)
                left -= 1
    for source in range(count):
        if scoring.prior.required[source, node] and not holds(graph.parents[node], source):
            return -np.inf
    if scoring.prior.acyclic and closes_cycle(graph):
        return -np.inf
    proposed = members[: list_members(graph.parents[node], members)]
    return log_back - _log_mixture(preferred, share, count, node, proposed, rules.truth[1, node])


@inner_kernel
def _propose_group(
    graph: GraphState, scoring: Scoring, beliefs: Beliefs, rules: HeldRules, rng: np.random.Generator
) -> float:
    log_hastings = toggle_rewarded(graph, scoring, beliefs, rng)
    for node in graph.touched[: graph.touched[-1]]:
        size = list_members(graph.parents[node], scoring.members)
        if size > rules.largest:
            return -np.inf
        rules.truth[1, node] = _uniform_rule(size, rng)
        log_hastings += _log_rules(size) - _log_rules(list_members(graph.saved[node], scoring.members))
    return log_hastings


@inner_kernel
def _log_rules(size: int) -> float:
    return LOG_RULES[size] if size else 0.0


@inner_kernel
def fill_terms(graph: GraphState, scoring: Scoring, rules: HeldRules, row: int, node: int) -> None:
    """Work out one node's `HeldRules.terms`, in the present state or in the proposal."""
    nodes, size = rules.nodes, list_members(graph.parents[node], scoring.members)
    truth, terms = rules.truth[row, node], rules.terms[row, node]
    terms[:] = 0.0
    if size == 0 or not nodes.flip:
        terms[2] = score_node(graph, scoring, node) - _log_rules(size)
        return
    response, counts, zeros, ones = response_of(nodes, as_int(0), node), rules.counter.counts, 0, 0
    for cell in range(count_cells(nodes.packed, response, scoring.members[:size], rules.counter)):
        value = as_int(truth >> np.uint64(cell) & ONE)
        terms[0] += counts[2 * cell + 1 - value]
        terms[1] += counts[2 * cell + value]
        zeros, ones = zeros + counts[2 * cell], ones + counts[2 * cell + 1]
    lost = root_score(nodes.root, as_int(response.totals[0]), as_int(response.totals[1])) - root_score(
        nodes.root, zeros, ones
    )
    terms[2] = log_prior(scoring.prior, node, scoring.members, size) - LOG_RULES[size] + lost


@inner_kernel
def _log_noise(prior: NDArray[np.float64], flips: float, keeps: float) -> float:
    if len(prior) == 1:
        return flips * math.log(prior[0]) + keeps * math.log1p(-prior[0])
    return (
        math.lgamma(prior[0] + flips)
        + math.lgamma(prior[1] + keeps)
        - math.lgamma(prior[0] + prior[1] + flips + keeps)
    )


@inner_kernel
def _settle(
    graph: GraphState,
    scoring: Scoring,
    beliefs: Beliefs,
    rules: HeldRules,
    log_ratio: float,
    rng: np.random.Generator,
) -> None:
    touched, terms = graph.touched[: graph.touched[-1]], rules.terms
    if log_ratio > -np.inf:
        flips, keeps = 0.0, 0.0
        for node in range(len(graph.parents)):
            flips, keeps = flips + terms[0, node, 0], keeps + terms[0, node, 1]
        log_ratio -= _log_noise(rules.flip_prior, flips, keeps)
        for node in touched:
            fill_terms(graph, scoring, rules, as_int(1), node)
            flips, keeps = (
                flips + terms[1, node, 0] - terms[0, node, 0],
                keeps + terms[1, node, 1] - terms[0, node, 1],
            )
            log_ratio += terms[1, node, 2] - terms[0, node, 2]
        log_ratio += _log_noise(rules.flip_prior, flips, keeps)
    if decide(graph, beliefs, log_ratio, rng):
        for node in touched:
            rules.truth[0, node], scoring.stale[node] = rules.truth[1, node], True
            for term in range(3):
                terms[0, node, term] = terms[1, node, term]


@kernel
def run_published(
    graph: GraphState,
    scoring: Scoring,
    beliefs: Beliefs,
    rules: HeldRules,
    preferred: Preferred,
    share: float,
    sweeps: int,
    indicators: NDArray[np.int8],
    log_posterior: NDArray[np.float64],
    rng: np.random.Generator,
) -> None:
    """Fill in one draw after another, each after some sweeps. ``share`` of the proposals are preferential."""
    count = len(graph.parents)
    for node in range(count):
        fill_terms(graph, scoring, rules, as_int(0), node)
    for draw in range(len(indicators)):
        for _ in range(sweeps):
            for node in range(count + (len(beliefs.groups) > 0)):
                if node < count:
                    log_hastings = _propose(graph, scoring, rules, preferred, share, node, rng)
                else:
                    log_hastings = _propose_group(graph, scoring, beliefs, rules, rng)
                _settle(graph, scoring, beliefs, rules, log_hastings, rng)
        log_posterior[draw] = redraw_point(graph, scoring, rng) + beliefs.value[0]
        for edge in range(len(graph.edges)):
            indicators[draw, edge] = graph.edges[edge]
