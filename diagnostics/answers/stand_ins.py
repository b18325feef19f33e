"""Whether the variables of a truth table only stand in for a background of many small effects.

A truth table has no background, so among relatives it picks markers of the family. This is the usual quick
remedy: a linear mixed model of the class indicators (as in Kang et al. 2010), whose evidence has a closed
form. The cells of a set of variables are one random effect, and the background is another. That holds all
products of two columns too, since relatives share those, and a table's cells would stand in for them.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.sparse import csr_array
from scipy.special import logsumexp, ndtri

from bayesieve.data.design import Design
from bayesieve.diagnostics.fit import Fit, equal_draws
from bayesieve.models.regression.arguments import wants_background
from bayesieve.models.regression.axes import LARGEST_ORDER
from bayesieve.models.regression.random_effects import LOG_SPREAD_SPREAD, Background, BackgroundEffect

# Of a random effect's variance over the noise's: equally probable values under the regression's prior.
RATIOS = np.exp(2 * LOG_SPREAD_SPREAD * ndtri((np.arange(15) + 0.5) / 15))
SURE_BACKGROUND = 20.0  # the Bayes factor for one, short of which the table's own answer is the better
MOST_CELLS = 256  # of a larger table, only the most probable variables are tried
# The cells of many variables tell families apart by themselves. So they don't count as a rule where the
# background alone has nearly their log Bayes factor.
LONGEST_RULE, NEARLY = 4, 0.9


class StandIns(NamedTuple):
    """The variables of the most probable table, less any forced ones."""

    explained: list  # as well by the background
    standing: list  # out from it


def stand_ins(fit: Fit) -> StandIns | None:
    """For a fit with a truth table. None unless a regression of so many columns would have a background."""
    family: Any = fit.family
    if not wants_background(None, family.X):
        return None
    draws = fit.indicators.reshape(-1, len(fit.names))
    prior, best = fit.record.prior, draws[equal_draws(draws, np.arange(len(draws)))[0][0]]
    base = np.zeros_like(best) if prior is None else prior.start()
    chosen, levels = np.flatnonzero(best > base).tolist(), np.nan_to_num(family.inputs[:, best > 0], nan=-1)

    def cells(variables: list[int]) -> NDArray[np.int64]:
        used = (base[best > 0] > 0) | np.isin(np.flatnonzero(best), variables)
        states = np.column_stack([np.zeros(len(levels)), levels[:, used], family.covariate_codes])
        return np.unique(states, axis=0, return_inverse=True)[1].ravel()

    def log_prior(variables: list[int]) -> float:
        if prior is None:  # a prior of the user's own is taken as even over the sizes
            return -sum(np.log((len(base) - place) / (place + 1)) for place in range(len(variables)))
        return prior.log_probability(base + np.isin(np.arange(len(base)), variables).astype(base.dtype))

    if not chosen or cells([]).max() >= MOST_CELLS or (model := MixedModel.of(family)) is None:
        return None

    @cache
    def evidence(*variables: int) -> NDArray[np.float64]:
        return model.log_evidence(cells([*variables])) + log_prior([*variables])

    first = sorted(chosen, key=lambda each: -draws[:, each].mean())
    while cells(first).max() >= MOST_CELLS and len(first) > 1:
        first.pop()
    path = [tuple(first)]  # drop the least needed variable, again and again
    while path[-1]:
        fewer = [tuple(each for each in path[-1] if each != dropped) for dropped in path[-1]]
        path.append(max(fewer, key=lambda variables: evidence(*variables)[1]))
    (nothing, background), table = evidence(), max(evidence(*each)[0] for each in path)
    if background - nothing > NEARLY * (table - nothing):
        path = [each for each in path if len(each) <= LONGEST_RULE]
    kept = max(path, key=lambda variables: evidence(*variables)[1])
    is_sure = max(evidence(*each)[1] for each in (kept, first)) - table > np.log(SURE_BACKGROUND)
    if not is_sure or len(kept) == len(first):
        kept = tuple(chosen)
    return StandIns(
        [fit.names[each] for each in chosen if each not in kept], [fit.names[each] for each in sorted(kept)]
    )


class MixedModel(NamedTuple):
    """Outcomes = fixed terms + an effect of each cell + background + noise, with flat fixed terms."""

    outcomes: NDArray[np.float64]  # [row, column], orthogonal to the basis
    basis: NDArray[np.float64]  # [fixed term, row], orthonormal
    directions: NDArray[
        np.float64
    ]  # [axis, row] of the background; those with a length are orthogonal to the basis
    lengths: NDArray[np.float64]

    @classmethod
    def of(cls, family: Any) -> "MixedModel | None":
        design = Design(replace(family.X, categories={}), family.covariates, True)
        outcomes = np.column_stack([each.values for each in family.outcome.trends("")]).astype(float)
        left = outcomes - design.basis.T @ (design.basis @ outcomes)
        if np.linalg.norm(left) < 1e-6 * np.linalg.norm(outcomes):
            return None
        if (background := Background.of(design, family.X.has_slope & ~family.filtered)) is None:
            return None
        effect = BackgroundEffect(background, design)
        directions, lengths = effect.directions, effect.lengths
        if design.rows <= LARGEST_ORDER:
            kinship = directions.T * lengths**2 @ directions
            both = (kinship + kinship**2 / np.mean(kinship.diagonal() ** 2)) / 2
            for _ in range(2):  # each side in turn
                both = (both - design.basis.T @ (design.basis @ both)).T
            squares, axes = np.linalg.eigh(both)
            directions, lengths = axes.T, np.sqrt(squares.clip(0))
        return cls(orth(left, 1e-6), design.basis, directions, lengths)

    def log_evidence(self, cells: NDArray[np.int64]) -> NDArray[np.float64]:
        """Without the background and with it, up to one constant. ``cells`` numbers each row's."""
        (rows, columns), count = self.outcomes.shape, cells.max() + 1
        members = csr_array((np.ones(rows), (cells, np.arange(rows))))
        fixed, along = (
            np.vstack([self.outcomes.T @ each.T, members @ each.T]) for each in (self.basis, self.directions)
        )
        crossed = members @ self.outcomes
        plain = np.block(
            [[self.outcomes.T @ self.outcomes, crossed.T], [crossed, np.diag(np.bincount(cells))]]
        )
        plain, found = plain - fixed @ fixed.T, []
        for ratio in (0.0, *RATIOS):
            variances = ratio * self.lengths**2
            products = plain - along * (variances / (1 + variances)) @ along.T
            sizes, axes = np.linalg.eigh(products[-count:, -count:])
            turned, scales = products[:columns, -count:] @ axes, 1 + RATIOS[:, None] * sizes
            left = products[:columns, :columns] - turned * (RATIOS[:, None] / scales)[:, None] @ turned.T
            volume = np.log1p(variances).sum() + np.log(scales).sum(axis=1)
            logs = -(columns * volume + (rows - len(self.basis)) * np.linalg.slogdet(left)[1]) / 2
            found.append(logsumexp(logs) - np.log(len(RATIOS)))
        return np.array([found[0], logsumexp(found[1:]) - np.log(len(RATIOS))])
