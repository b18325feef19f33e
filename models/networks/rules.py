"""Each node's probable rules, as the rows of `bs.rules`."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.networks.rule import NO_RULE
from bayesieve.formulas.formula import Formula, Input, evaluate, literals, substitute, write
from bayesieve.formulas.minimise import all_states, shortest
from bayesieve.kernels.parents.node_score import ALPHA
from bayesieve.models.networks.draws import Distinct, RuleDraws, draw_rules
from bayesieve.models.tables.cell_posterior import describe

if TYPE_CHECKING:
    from bayesieve.models.networks.family import NetworkFamily

RULE_DRAWS = 4000
MOST_DRAWN_RULES = 400_000  # over all nodes
MOST_RULES = 20  # of one node
MOST_LEVEL_RULES = 5
LEAST_PROBABILITY = 0.005


type LevelRule = tuple[tuple[int, Formula], ...]  # each level, and where it is the likeliest; or no rule


class LevelTable(NamedTuple):
    """A node's table under one set of parents."""

    parents: tuple[int, ...]
    levels: NDArray[np.integer]  # [parent]
    counts: NDArray[np.int64]  # [cell, level]
    chances: NDArray[np.float64]  # [cell, level]: that the level has the cell's highest rate

    def rule(self) -> tuple[LevelRule, tuple[int, ...]]:
        """A rule in the nodes' positions, and its inputs. Unseen cells go to a short rule for the rest."""
        levels = self.levels.tolist()
        states, seen, best = all_states(levels), self.counts.any(axis=1), self.counts.argmax(axis=1)
        if len(shown := np.unique(best[seen]).tolist()) < 2:
            return (), ()
        reach = [evaluate(shortest(states[seen], best[seen] == level, levels), states) for level in shown]
        best = np.select(reach, shown, shown[-1])
        rule = tuple((level, self._in_nodes(shortest(states, best == level, levels))) for level in shown)
        return rule, tuple(sorted({leaf.input for _, where in rule for leaf in literals(where)}))

    def probability(self, rule: LevelRule, inputs: tuple[int, ...]) -> float:
        """That the rule is right in every cell. With no rule, any one level is the likeliest throughout."""
        if not rule:
            return float(self.chances.prod(axis=0).sum())
        if not set(inputs) <= set(self.parents):
            return 0.0
        states = np.zeros((len(self.counts), max(self.parents) + 1), np.uint8)
        states[:, self.parents] = all_states(self.levels.tolist())
        return math.prod(self.chances[evaluate(where, states), level].prod() for level, where in rule)

    def _in_nodes(self, formula: Formula) -> Formula:
        return substitute(formula, lambda leaf: dataclasses.replace(leaf, input=self.parents[leaf.input]))


def resampled(states: Sequence[Any], count: int) -> tuple[Distinct, NDArray[np.int64]]:
    """The parent sets of so many draws, which repeat the states by their shares; and each draw's state."""
    bounds = np.cumsum([state.share for state in states])
    places = np.searchsorted(bounds, (np.arange(count) + 0.5) / count * bounds[-1])
    used, repeats = np.unique(places, return_inverse=True)
    distinct = Distinct.of([states[place].indicators for place in used])
    return distinct._replace(chosen=distinct.chosen[repeats]), places


def rule_draws(family: "NetworkFamily", states: Sequence[Any], count: int | None = None) -> RuleDraws:
    """Draw whole networks. The seed is fixed, so that a trace always gives the same answers."""
    if wide := [name for name, levels in zip(family.names, family.levels.counts, strict=True) if levels > 2]:
        raise InputError(f"A Boolean network needs nodes of two levels, but {listing(wide)} have more.")
    distinct, places = resampled(states, count or _draw_count(family))
    given = family.flip_rate is None
    rates = np.array([states[place].family.rates.values[0] for place in places]) if given else family.rates
    return draw_rules(family.coding.nodes, rates, distinct, np.random.default_rng(0))


def rule_rows(family: "NetworkFamily", states: Sequence[Any]) -> list[dict[str, Any]]:
    """A row for each probable rule of each node."""
    inputs = [_input(family, node) for node in range(len(family.names))]
    if family.levels.counts.max() > 2:
        return list(_level_rows(family, resampled(states, _draw_count(family))[0], inputs))
    draws = rule_draws(family, states)
    probability, rows = draws.probability, []
    for node, name in enumerate(family.names):
        for number in _probable(np.flatnonzero(draws.owners == node), probability):
            rule = draws.rule(number)
            parents = tuple(family.names[parent] for parent in rule.parents)
            rows.append(
                {
                    "target": name,
                    "rule": rule.text(inputs),
                    "probability": probability[number],
                    "parents": parents,
                }
            )
    return rows


def _level_rows(family: "NetworkFamily", distinct: Distinct, inputs: list[Input]) -> Iterator[dict[str, Any]]:
    """With more levels, a rule names the likeliest level in each state of its inputs.

    The node's probable parent sets suggest the rules. A rule's probability is that of all that it says, under
    every set that holds its inputs.
    """
    shares, rng = np.bincount(distinct.chosen.ravel()) / len(distinct.chosen), np.random.default_rng(0)
    for node, name in enumerate(family.names):
        own, tables = np.flatnonzero(distinct.owners == node), {}
        for number in own:
            parents = tuple(distinct.sets[number][distinct.sets[number] >= 0].tolist())
            counts = family.node(node, np.array(parents, np.int64)).counts[:-1]
            # Each cell needs many draws only where the set weighs much.
            draws = rng.gamma(ALPHA + counts, size=(math.ceil(shares[number] * RULE_DRAWS), *counts.shape))
            chances = (draws == draws.max(axis=2, keepdims=True)).mean(axis=0)
            tables[number] = LevelTable(parents, family.levels.counts[list(parents)], counts, chances)
        rules = dict(tables[number].rule() for number in _probable(own, shares)[:MOST_LEVEL_RULES])
        rows = [
            {
                "target": name,
                "rule": "; ".join(
                    f"{family.label(node, level)} if {write(where, inputs)}" for level, where in rule
                )
                or NO_RULE,
                "probability": sum(shares[number] * tables[number].probability(rule, used) for number in own),
                "parents": tuple(family.names[parent] for parent in used),
            }
            for rule, used in rules.items()
        ]
        yield from sorted(rows, key=lambda row: -row["probability"])


def _probable(numbers: NDArray[np.int64], probability: NDArray[np.float64]) -> NDArray[np.int64]:
    ranked = numbers[np.argsort(-probability[numbers], kind="stable")[:MOST_RULES]]
    return ranked[: max(1, (probability[ranked] >= LEAST_PROBABILITY).sum())]


def _draw_count(family: "NetworkFamily") -> int:
    return min(RULE_DRAWS, MOST_DRAWN_RULES // len(family.names))


def _input(family: "NetworkFamily", node: int) -> Input:
    """A node that was cut in two goes by its name alone, which means "high"."""
    if family.levels.continuous[node] and family.levels.counts[node] == 2:
        return Input(family.names[node])
    return describe(family.data, family.levels, node)
