"""Score whole terms against a residual: all of the short ones, and the best extensions of longer ones.

A term's sum of residuals and of weights, for every further literal at once, is a product of two matrices.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.numbers import blocks
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.sums.family import RuleSumFamily
from bayesieve.models.sums.terms import AND, BLANK, LINEAR, STRIDE, XOR

SCREENED_CUTS = 3  # of a continuous variable; the chain tries the others
MOST_PAIRS, MOST_CELLS, FEWEST_PARENTS = 1.9e7, 2e6, 200  # parents times literals: for pairs, and beyond
BEAM = 1500  # the parents of a size that isn't searched whole
MOST_OPERATIONS, FEWEST_ROWS = 5e10, 4000  # past the first, a size is screened on a part of the rows
KEPT = 100  # of each size and operator


class Found(NamedTuple):
    terms: NDArray[np.int32]
    gains: NDArray[np.float64]  # roughly, the log posterior odds of adding each


class TermScreen:
    """``facts`` says how far the last search was exhaustive."""

    def __init__(
        self, family: RuleSumFamily, levels: NDArray[np.uint16], variables: NDArray[np.int64]
    ) -> None:
        own, self.family, self.facts = family.literals, family, dict[str, int]()
        pairs = [
            (variable, cut)
            for variable in variables
            for cut in _screened(own.cuts[variable], own.is_labelled[variable])
        ]
        self.variables, cuts = np.array(pairs, np.int64).reshape(-1, 2).T
        self.codes, self.numeric = self.variables * STRIDE + 2 * cuts, variables[own.is_numeric[variables]]
        picked, cuts = levels[self.variables], cuts[:, None]
        self.sides = np.where(own.is_labelled[self.variables, None], picked == cuts, picked > cuts)

    def search(self, slopes: NDArray, weights: NDArray) -> Found:
        """``slopes`` are ``[equation, row]``: of the log likelihood, whose curvature is ``weights``."""
        count, rows, longest = len(self.codes), len(weights), self.family.max_literals
        units = self.family.design.predictors.dense[self.numeric, :rows]
        linear = ((units @ slopes.T) ** 2).sum(axis=1) / (units**2 @ weights + 1e-300)
        best = np.argsort(-linear, stable=True)[:KEPT]
        found, self.facts = [self._found(LINEAR, self.numeric[best, None] * STRIDE, linear[best], slopes)], {}
        whole = dict.fromkeys(range(1, longest + 1), rows)
        for operator in (AND, XOR):
            parents, is_whole = np.zeros((1, 0), np.int64), True  # literals as 2 * place + side
            for size in range(1, longest + 1):
                allowed = (MOST_PAIRS if size == 1 else MOST_CELLS) / max(count, 1)
                total = len(parents) * count * (2 if operator == AND else 1) / size
                kept = (
                    int(np.ceil(total))
                    if is_whole and total <= allowed
                    else max(min(int(allowed), BEAM), FEWEST_PARENTS)
                )
                used = min(max(int(MOST_OPERATIONS / (len(parents) * count + 1)), FEWEST_ROWS), rows)
                parents, scores = self._extend(
                    operator, parents, slopes, weights, used, kept if size < longest else KEPT
                )
                whole[size] = min(whole[size], used * (is_whole and not out_of_time()))
                is_whole &= total <= allowed
                literals = self.codes[parents // 2] + parents % 2 * (size > 1)
                found += [self._found(operator, literals[:KEPT], scores[:KEPT], slopes)] * (
                    operator == AND or size > 1
                )
        self.facts["exhaustive_order"] = next((size - 1 for size in whole if whole[size] < rows), longest)
        if (reached := max((size for size in whole if whole[size]), default=0)) > self.facts[
            "exhaustive_order"
        ]:
            self.facts |= {"subsample_order": reached, "subsample_rows": whole[reached]}
        return Found(*map(np.concatenate, zip(*found, strict=True)))

    def _found(self, operator: int, literals: NDArray, scores: NDArray, slopes: NDArray) -> Found:
        terms = np.full((len(literals), 1 + self.family.max_literals), BLANK, np.int32)
        terms[:, 0], terms[:, 1 : 1 + literals.shape[1]] = operator, literals
        price = literals.shape[1] * np.log(len(self.codes) + 1) + 0.5 * len(slopes) * np.log(slopes.shape[1])
        return Found(terms, scores / 2 - price)

    def _extend(
        self, operator: int, parents: NDArray, slopes: NDArray, weights: NDArray, used: int, kept: int
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The best terms of one more literal, and their score statistics."""
        rows = (
            slice(None)
            if used == len(weights)
            else np.random.default_rng(0).choice(len(weights), used, False)
        )
        weights, slopes, sides = weights[rows], slopes[:, rows], self.sides[:, rows]
        slopes = (slopes - np.outer(slopes.sum(axis=1), weights / weights.sum())) / weights.sum() ** 0.5
        probes, table = (
            np.vstack([weights / weights.sum(), slopes]).astype(np.float32),
            sides.astype(np.float32),
        )
        signed = np.stack([sides, ~sides], axis=1).reshape(-1, used)
        totals, most, found = probes @ table.T, kept * (parents.shape[1] + 1), []
        for part in blocks(len(parents), max(used, len(table))):
            some = parents[part]
            values = (np.logical_and if operator == AND else np.logical_xor).reduce(signed[some], axis=1)
            weighted = values * probes[:, None]
            own, both = weighted.sum(axis=2, keepdims=True), weighted @ table.T
            is_repeat = (self.variables[some // 2][:, :, None] == self.variables).any(axis=1)
            for side, sums in enumerate(
                [both, own - both] if operator == AND else [own + totals[:, None] - 2 * both]
            ):
                scores = (sums[1:] ** 2).sum(axis=0) / np.maximum(sums[0] * (1 - sums[0]), 1e-6)
                scores[is_repeat] = -1
                best = (
                    np.argpartition(-scores.ravel(), min(most, scores.size) - 1)[:most]
                    if scores.size
                    else np.zeros(0, int)
                )
                parent, literal = np.divmod(best[scores.ravel()[best] >= 0], len(table))
                found.append(np.column_stack([scores[parent, literal], some[parent], 2 * literal + side]))
            if out_of_time():
                break
        table = np.vstack([np.zeros((0, parents.shape[1] + 2)), *found])
        table = table[np.argpartition(-table[:, 0], most)[:most]] if len(table) > most else table
        table = table[np.argsort(-table[:, 0], stable=True)]
        terms = np.sort(table[:, 1:].astype(np.int64), axis=1)
        first = np.sort(np.unique(terms, axis=0, return_index=True)[1])[:kept]
        return terms[first], table[first, 0]


def _screened(cuts: int, is_labelled: bool) -> NDArray[np.int64]:
    if is_labelled or cuts <= SCREENED_CUTS:
        return np.arange(cuts)
    return np.arange(1, SCREENED_CUTS + 1) * (cuts + 1) // (SCREENED_CUTS + 1) - 1
