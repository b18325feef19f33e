"""A regression's latent variable: one vector of log c, the outcome's parameters and the coefficients."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable
from scipy.special import expit, log_expit

from bayesieve.data.design import Design
from bayesieve.kernels.columns import SINGULAR
from bayesieve.kernels.normal import LOG_ROOT_TWO_PI
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.regression.random_effects import LOG_SPREAD_SPREAD

if TYPE_CHECKING:
    from bayesieve.models.regression.family import RegressionFamily

# A learned c is log-normal around the number of rows, at which one standard deviation of a variable moves the
# predictor by about one of the noise. This spread puts 95% between a quarter of that and four times it.
LOG_C_SPREAD = 1.5
LOG_C_REACH = 20.0  # it is cut off this far out, so that an outcome without noise leaves it finite


class Parameters(NamedTuple):
    """The parts of the vector, or of draws of it: arrays or tensors.

    Coefficients are in the columns' own units. The intercept's come first, then the covariates', then those
    of the selected variables in the table's order; the other slots hold zeros. So a trace's size doesn't
    depend on the number of rows or of columns, but for the scores of random effects, which are limited.
    """

    log_c: Any
    own: Any  # [..., parameter]: the outcome's
    coefficients: Any  # [..., slot, equation]
    spreads: Any = ()  # [..., random effect]: zero where it is absent
    scores: tuple = ()  # for each random effect, [..., equation, score]

    @classmethod
    def of(cls, vector: Any, family: "RegressionFamily") -> "Parameters":
        first, leading = 1 + len(family.outcome.parameter_prior[0]), tuple(vector.shape)[:-1]
        equations, counts = family.outcome.equations, [len(each.lengths) for each in family.random_effects]
        sizes = [
            (family.design.fixed + family.capacity) * equations,
            len(counts),
            *np.multiply(counts, equations),
        ]
        ends = (first + np.cumsum([0, *sizes], dtype=int)).tolist()
        coefficients, spreads, *scores = (vector[..., start:end] for start, end in pairwise(ends))
        return cls(
            vector[..., 0],
            vector[..., 1:first],
            coefficients.reshape((*leading, -1, equations)),
            spreads,
            tuple(each.reshape((*leading, equations, -1)) for each in scores),
        )

    @staticmethod
    def length(family: "RegressionFamily") -> int:
        effects = family.random_effects
        slots = family.design.fixed + family.capacity + sum(len(each.lengths) for each in effects)
        return 1 + len(family.outcome.parameter_prior[0]) + len(effects) + slots * family.outcome.equations

    def of_variables(self, indicators: NDArray, variables: NDArray[np.int64], fixed: int) -> NDArray:
        """``[chain, draw, variable, equation]``, zero where a variable is out."""
        flat = indicators.reshape(-1, indicators.shape[2])
        draws, members = np.divmod(np.flatnonzero(flat.view(bool)), flat.shape[1])
        slots, places = (
            fixed + np.arange(len(draws)) - np.searchsorted(draws, draws),
            np.full(flat.shape[1], -1),
        )
        places[variables] = np.arange(len(variables))
        wanted, stored = (
            places[members] >= 0,
            self.coefficients.reshape(len(flat), *self.coefficients.shape[2:]),
        )
        found = np.zeros((len(flat), len(variables), stored.shape[2]))
        found[draws[wanted], places[members[wanted]]] = stored[draws[wanted], slots[wanted]]
        return found.reshape(*indicators.shape[:2], *found.shape[1:])


class Selected(NamedTuple):
    """The selected columns as in `Predictors`: arrays or tensors, with the column as their first axis."""

    units: Any
    lengths: Any
    along: Any


class ParameterPrior(Distribution):
    """The g-prior given the indicators, and the priors of c, the outcome's parameters and random effects.

    What has a flat prior is drawn at a value that suits the data, and adds nothing to the logp.
    """

    dtype = "float64"
    title = "GPrior"

    def __init__(self, family: "RegressionFamily") -> None:
        self.family = family

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return (Parameters.length(self.family),)

    def start(self, **_: TensorVariable) -> NDArray:
        family, vector = self.family, np.zeros(self.shape())
        drawn, vector[0] = Parameters.of(vector, family), math.log(family.scale)
        drawn.own[:] = family.outcome.parameter_prior[0]
        drawn.coefficients[: int(family.intercept)] = family.outcome.centre
        drawn.spreads[:] = family.outcome.noise_size(drawn.own)
        return vector

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        indicators, family = values.pop("indicators"), self.family.given(values)
        vector, outcome, predictors = self.start(), family.outcome, family.design.predictors
        (units, own_lengths, along), spread = family.selected(indicators), outcome.parameter_prior[1]
        vector[0] = math.log(family.scale) + LOG_C_SPREAD * rng.normal() * family.learns_c
        drawn = Parameters.of(vector, family)
        drawn.own[:] += rng.normal(size=len(spread)) * np.where(spread < np.inf, spread, 0)
        size, fixed = math.exp(drawn.own[0]) if outcome.scaled else 1.0, family.design.fixed
        covariance = np.linalg.inv(outcome.precision)
        noise = size * rng.multivariate_normal(np.zeros(len(covariance)), covariance, fixed + len(units))
        # A draw from the prior may be singular, and then spreads over the directions that it has.
        _, lengths, rotation = np.linalg.svd(units.T, full_matrices=False)
        on_units = rotation.T / np.where(lengths > 1e-6, lengths, np.inf) @ noise[fixed:]
        slopes = outcome.unit * math.exp(vector[0] / 2) * on_units
        slopes /= np.where(own_lengths > 0, own_lengths, np.inf)[:, None]
        on_basis = -along.T @ slopes
        if (fixed_scale := family.fixed_scale or family.scale) < np.inf:
            drawn.coefficients[:], on_basis = 0, on_basis + fixed_scale**0.5 * noise[:fixed]
        drawn.coefficients[:fixed] += predictors.to_terms @ on_basis
        drawn.coefficients[fixed : fixed + len(units)] = slopes
        for place, (effect, scores) in enumerate(zip(family.random_effects, drawn.scores, strict=True)):
            is_present = not effect.may_vanish or rng.random() < expit(family.background_log_odds)
            drawn.spreads[place] = is_present * outcome.unit * size * rng.lognormal(0, LOG_SPREAD_SPREAD)
            scores[:] = rng.normal(size=scores.shape)
        return vector

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        family, indicators = self.family, tensors["indicators"]
        outcome, predictors, fixed = family.outcome, family.design.predictors, family.design.fixed
        drawn, (units, lengths, along) = Parameters.of(value, family), family.symbolic_selected(**tensors)
        c, (mean, spread) = pt.as_tensor(tensors.get("c", np.float64(family.scale))), outcome.parameter_prior
        proper = np.flatnonzero(spread < np.inf)
        logp = _normal_logp(drawn.own[proper], mean[proper], spread[proper]).sum()
        if family.learns_c:
            logp += pt.switch(
                pt.abs(drawn.log_c - pt.log(c)) <= LOG_C_REACH,
                _normal_logp(drawn.log_c, pt.log(c), LOG_C_SPREAD),
                -np.inf,
            )
        log_scale = 2 * drawn.own[0] if outcome.scaled else 0.0
        logp += self._random_effects(drawn, math.log(outcome.unit) + log_scale / 2)
        slopes = drawn.coefficients[fixed : fixed + lengths.shape[0]]
        log_determinant, is_singular = symbolic_volume(units)
        log_variance = (
            (drawn.log_c if family.learns_c else pt.log(c)) + 2 * math.log(outcome.unit) + log_scale
        )
        log_volume = log_determinant / 2 + pt.log(lengths).sum()
        logp += self._g_prior(
            units.T @ (lengths[:, None] * slopes), lengths.shape[0], log_volume, log_variance
        )
        if fixed and family.fixed_scale != np.inf:
            to_basis = np.linalg.inv(predictors.to_terms)
            on_basis = to_basis @ drawn.coefficients[:fixed] + along.T @ slopes
            log_variance = pt.log(family.fixed_scale or c) + log_scale
            logp += self._g_prior(on_basis, fixed, np.linalg.slogdet(to_basis)[1], log_variance)
        allowed = ~is_singular & (pt.neq(indicators, 0).sum() <= family.most_variables)
        return check_parameters(pt.switch(allowed, logp, -np.inf), c > 0, msg="c > 0")

    def _random_effects(self, drawn: Parameters, log_size: Any) -> Any:
        """A spread of zero is a point of its own, with a probability and not a density."""
        logp, odds = 0.0, self.family.background_log_odds
        for place, (effect, scores) in enumerate(zip(self.family.random_effects, drawn.scores, strict=True)):
            spread, chances = (
                drawn.spreads[place],
                log_expit([odds, -odds]) if effect.may_vanish else (0.0, -np.inf),
            )
            log_spread = pt.log(pt.maximum(spread, 1e-300))
            present = chances[0] + _normal_logp(log_spread, log_size, LOG_SPREAD_SPREAD) - log_spread
            logp += pt.switch(spread > 0, present, pt.switch(spread < 0, -np.inf, chances[1]))
            logp += _normal_logp(scores, 0.0, 1.0).sum()
        return logp

    def _g_prior(
        self, fitted: TensorVariable, terms: Any, log_volume: Any, log_variance: Any
    ) -> TensorVariable:
        """The density of coefficients that give ``fitted``, where the terms' Gram matrix has this volume."""
        precision = self.family.outcome.precision
        each = log_volume - terms * (log_variance / 2 + LOG_ROOT_TWO_PI)
        squares = ((fitted @ precision) * fitted).sum() * pt.exp(-log_variance)
        return len(precision) * each + terms * np.linalg.slogdet(precision)[1] / 2 - squares / 2


def symbolic_units(design: Design, members: TensorVariable) -> TensorVariable:
    """``[member, row]``: `Design.unit_columns` in PyTensor."""
    predictors = design.predictors
    if len(predictors.dense):
        return pytensor.shared(predictors.dense, borrow=True)[members][:, : design.rows]
    places = pt.full(len(predictors.lengths), -1)[members].set(pt.arange(members.shape[0]))
    owners = pytensor.shared(
        np.repeat(np.arange(len(predictors.lengths), dtype=np.int32), np.diff(predictors.starts))
    )
    cells = pt.zeros((members.shape[0] + 1, design.rows))[places[owners], pytensor.shared(predictors.rows)]
    values = cells.set(pytensor.shared(predictors.entries))[:-1]
    left = values - pytensor.shared(predictors.along)[members] @ predictors.basis[:, : design.rows]
    return (
        left / pytensor.shared(np.where(predictors.lengths > 0, predictors.lengths, np.inf))[members][:, None]
    )


def symbolic_design(design: Design, selected: Selected) -> TensorVariable:
    """``[term, row]``: the fixed terms and the selected columns, in their own units."""
    columns = selected.lengths[:, None] * selected.units + selected.along @ pytensor.shared(design.basis)
    return pt.concatenate([pytensor.shared(design.fixed_matrix(design.covariates.values).T.copy()), columns])


def symbolic_gram(units: TensorVariable) -> TensorVariable:
    """Their Gram matrix, with one more vector that is orthogonal to them so that it is never empty."""
    count = units.shape[0]
    return pt.eye(count + 1)[:count, :count].set(units @ units.T)


def symbolic_volume(units: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """The log determinant of the Gram matrix of unit vectors, and whether it is singular."""
    squares = pt.linalg.eigh(symbolic_gram(units))[0]
    return pt.log(pt.maximum(squares, SINGULAR)).sum(), squares.min() < SINGULAR


def _normal_logp(value: Any, mean: Any, spread: Any) -> TensorVariable:
    return -0.5 * ((value - mean) / spread) ** 2 - np.log(spread) - LOG_ROOT_TWO_PI
