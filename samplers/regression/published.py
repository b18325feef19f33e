"""Algorithm 2 of Zhou et al. (2004), and the chain of any probit whose utilities are needed."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.columns import SINGULAR, column
from bayesieve.kernels.rows import EXACT
from bayesieve.kernels.runtime.compiled import as_int, inner_kernel, kernel
from bayesieve.kernels.vectors.algebra import add_multiple, dot, set_multiple
from bayesieve.models.regression.parameters import Parameters
from bayesieve.samplers.acceptance import confirmed
from bayesieve.samplers.chain import Chain, Draws, Target
from bayesieve.samplers.regression.basis import delete, insert, refactor
from bayesieve.samplers.regression.chain import RegressionChain
from bayesieve.samplers.regression.cycle import record
from bayesieve.samplers.regression.part import Part, log_likelihood
from bayesieve.samplers.regression.utilities import (
    Utilities,
    draw_means,
    draw_utilities,
    new_utilities,
    scan_utilities,
)
from bayesieve.samplers.regression.walk import Selection, flip, log_subset_prior, members_of
from bayesieve.samplers.regression.within import move_c, present_squares


class UtilityChain(Chain):
    """A regression chain with a probit's utilities beside it, for the published moves or for the trace."""

    def __init__(self, chain: RegressionChain, published: bool) -> None:
        (family,), self.part = chain.families, chain.likelihoods[0].part
        self.chain, self.published, self.stores_utilities = chain, published, "utility" in family.latent
        symmetric = getattr(family.outcome, "symmetric", True)
        self.utilities = new_utilities(family.outcome.values, len(family.predicted), symmetric)
        draw_utilities(self.utilities, self.part, chain.rng)

    def tune(self, count: int, progress: float) -> Draws:
        if not self.published:
            self.chain.tune(count, progress)
            self.spare_effort = self.chain.spare_effort
        return self.draw(count if self.published else 1)

    def draw(self, count: int, thin: int = 1) -> Draws:
        indicators, log_posterior, latent = zip(*(self._next(thin) for _ in range(count)), strict=True)
        return Draws(
            np.array(indicators),
            np.array(log_posterior),
            {self.chain.families[0].latent[0]: np.array(latent)},
        )

    def retarget(self, target: Target, indicators: NDArray[np.int8]) -> None:
        """Other steps saw what the trace holds, so the rest is drawn anew given that."""
        self.chain.retarget(target, indicators)
        (draw_means if self.stores_utilities else draw_utilities)(self.utilities, self.part, self.chain.rng)

    def _next(self, thin: int) -> tuple[NDArray, float, NDArray]:
        chain, rng = self.chain, self.chain.rng
        if self.published:
            stored = np.zeros(Parameters.length(chain.families[0]))
            if len(self.part.spreads):  # the paper has no moves for random effects
                chain.schedule.excursions["chance"] = 0
                drawn = Parameters.of(chain.draw(1).latent["parameters"][0], chain.families[0])
                effects = np.concatenate([drawn.spreads, *map(np.ravel, drawn.scores)])
                stored[-len(effects) :] = effects
                draw_utilities(self.utilities, self.part, rng)
            log_posterior = _run(self.part, chain.selection, self.utilities, thin, stored, rng)
        else:
            log_posterior = chain.draw(1, thin).log_posterior[0]
            draw_utilities(self.utilities, self.part, rng)
        if self.stores_utilities:
            stored = self.utilities.values[:, : len(self.utilities.codes)].T.copy()
        return chain.selection.selected.copy(), log_posterior, stored


@inner_kernel
def _set_residuals(part: Part, utilities: Utilities) -> None:
    """What the basis leaves of each regression's response, in ``part.proposed``.

    For symmetric classes those are Helmert's contrasts, since the classes' average says nothing.
    """
    for equation, residual in enumerate(part.proposed):
        set_multiple(residual, 1.0, utilities.values[equation])
        if utilities.symmetric:
            for code in range(equation):
                add_multiple(residual, 1.0, utilities.values[code])
            add_multiple(residual, -(equation + 1.0), utilities.values[equation + 1])
            set_multiple(residual, 1 / math.sqrt((equation + 1) * (equation + 2)), residual)
        for term in part.basis.q[: part.basis.size[0]]:
            add_multiple(residual, -dot(residual, term), term)


@inner_kernel
def _gain(part: Part, variable: int, c: float) -> float:
    """Equation 22: the log likelihood ratio for one more variable, given the utilities."""
    unit, left, explained = column(part.predictors, variable, part.room), 1.0, 0.0
    for term in part.basis.q[part.basis.fixed : part.basis.size[0]]:
        left -= dot(unit, term) ** 2
    for residual in part.proposed:
        explained += dot(unit, residual) ** 2
    gain = 0.5 * (c / (1 + c) * explained / left - len(part.proposed) * math.log1p(c))
    return gain if left > 0.1 * SINGULAR else -np.inf


@inner_kernel
def gibbs_scan(part: Part, selection: Selection, utilities: Utilities, rng: np.random.Generator) -> None:
    """Equations 21 and 22: draw every indicator in turn, given the utilities and the others."""
    basis, selected, prior, c = part.basis, selection.selected, selection.prior, math.exp(part.now[0].log_c)
    _set_residuals(part, utilities)
    for variable in range(len(selected)):
        was_in = selected[variable] == 1
        size = selection.size[0] - len(prior.forced) - was_in
        if prior.log_weight[variable] == -np.inf or size + 1 >= len(prior.log_size):
            continue
        if was_in:
            delete(basis, variable)
            _set_residuals(part, utilities)
        log_odds = prior.log_weight[variable] + prior.log_size[size + 1] - prior.log_size[size]
        wanted = rng.random() * (1 + math.exp(-log_odds - _gain(part, variable, c))) < 1
        if not (was_in or wanted) or not insert(basis, part.predictors, variable):
            continue
        if wanted != was_in:
            flip(selection, variable)
            if not confirmed(selection.beliefs, selected, 0.0, rng):
                flip(selection, variable)
        if not selected[variable]:
            delete(basis, variable)
        _set_residuals(part, utilities)


@kernel
def _run(
    part: Part,
    selection: Selection,
    utilities: Utilities,
    cycles: int,
    stored: NDArray,
    rng: np.random.Generator,
) -> float:
    for _ in range(cycles):
        gibbs_scan(part, selection, utilities, rng)
        refactor(part.basis, part.predictors, members_of(selection))
        draw_means(utilities, part, rng)
        if part.now[0].log_c_spread:
            move_c(part, present_squares(part), rng)
        if part.now[0].log_c_spread or len(part.spreads):
            draw_utilities(utilities, part, rng)  # a new c didn't see the classes' average
        else:
            scan_utilities(utilities, rng)
    part.now[0].log_likelihood = log_likelihood(part, part.fitted, as_int(EXACT))
    return record(part, stored) + log_subset_prior(selection) + selection.beliefs.value[0]
