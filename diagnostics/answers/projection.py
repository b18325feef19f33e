"""Project a regression on a few of its columns: the latent projection of Catalina et al. (2021).

The fit's mean linear predictor is regressed on the columns, which are added one at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import betaincc

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.inclusion import forced_in, probabilities
from bayesieve.diagnostics.answers.predict import RowFields, _for_rows, some_states
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.family import Family
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.priors.subset_prior import SubsetPrior

MOST_STATES = 400
LONGEST = 50  # variables in a search, besides those that it starts with
ENOUGH = 0.95  # of what the whole fit gains
SIMULATED = 4000  # outcomes in all, which set a scale to about 1%
FEWEST_COPIES = 4  # of each row among those
MOST_CELLS, BLOCK_CELLS = 2.5e7, 2e6  # of the columns that are searched (200 MB), and that are read at once
NOTHING = 1e-9  # a share of a sum of squares that is only rounding


class Submodel(NamedTuple):
    """A regression on the first terms of a `Path`."""

    coefficients: NDArray[np.float64]  # [term, equation]
    parameters: NDArray[np.float64]  # the outcome's own

    def predictor(self, terms: NDArray, shift: Any) -> NDArray[np.float64]:
        """``[equation, row]``."""
        return (terms[:, : len(self.coefficients)] @ self.coefficients).T + shift


class Simulated(NamedTuple):
    """Outcomes of the training rows, drawn from the whole fit. Equal ones of a row are merged."""

    outcome: Outcome
    rows: NDArray[np.int64]
    weights: NDArray[np.float64]  # they add up to 1 for each row


@dataclass(frozen=True, eq=False)
class Path:
    """The variables in the order of a search, with all that it takes to project on the first few."""

    order: NDArray[np.int64]
    first: int  # how many the search started with
    left: NDArray[np.float64]  # [step]: the sum of squares that is left of the signal, from step 0
    candidates: int
    intercept: bool
    terms: NDArray[np.float64]  # [row, term]: the fixed terms, and then the variables
    signal: NDArray[np.float64]  # [equation, row]: the posterior mean
    shift: Any  # that of the offset, or 0
    parameters: NDArray[np.float64]  # that of the outcome's own
    simulated: Simulated

    @property
    def kept(self) -> NDArray[np.float64]:
        """``[step]``: the share that the added variables hold of what the first ones left."""
        return 1 - self.left / (self.left[0] or 1.0)

    def length(self) -> int:
        """The fewest variables that keep enough of the signal, less any last ones that chance would match.

        Among thousands of columns some always fit a part of what is left, and those predict nothing new.
        """
        steps = int(np.argmax(np.append(self.kept[:-1] >= ENOUGH, True)))
        equations, rows = self.signal.shape
        freedom = rows - (self.terms.shape[1] - len(self.order)) - self.first - np.arange(1, steps + 1)
        shares = 1 - self.left[1 : steps + 1] / self.left[:steps]
        lucky = self.candidates * betaincc(equations / 2, equations * freedom / 2, shares)
        return self.first + int(np.flatnonzero(lucky < 0.5).max(initial=0) + 1 if steps else 0)

    def submodel(self, length: int) -> Submodel:
        """Least squares, and then the intercepts, a slope and the parameters that best match the whole fit.

        What the columns leave out is more noise: a wider error, or for classes a flatter slope. So these are
        fitted to outcomes that the whole fit simulates, which minimises the Kullback-Leibler divergence.
        """
        terms = self.terms[:, : self.terms.shape[1] - max(len(self.order) - length, 0)]
        coefficients = _least_squares(terms, self.signal.T, self.intercept)
        (outcome, rows, weights), fitted = self.simulated, (terms @ coefficients).T
        centre = fitted.mean(axis=1, keepdims=True) * self.intercept
        varying, constant = (fitted - centre)[:, rows], (centre + self.shift + np.zeros(len(terms)))[:, rows]
        compiled, (mean, spread), count = outcome.compiled(), outcome.parameter_prior, len(fitted)

        def loss(point: NDArray) -> float:
            slope, intercepts, parameters = point[0], point[1 : 1 + count, None], point[1 + count :]
            found = compiled.at(slope * varying + constant + intercepts, parameters).terms[: len(rows)]
            return ((((parameters - mean) / spread) ** 2).sum() / 2 - weights @ found) / len(terms)

        # Least squares is right as it stands where the noise has a scale of its own.
        free, moves = (-np.inf, np.inf), not outcome.scaled
        bounds = [
            (1 - moves, 1),
            *[free if moves and self.intercept else (0, 0)] * count,
            *[free] * len(mean),
        ]
        starts = (np.r_[1.0, np.zeros(count), own] for own in (self.parameters, outcome.rough_parameters))
        best = min(starts, key=loss)
        if moves or len(mean):
            best = minimize(loss, best, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}).x
        coefficients *= best[0]
        coefficients[: int(self.intercept)] += (1 - best[0]) * centre[:, 0] + best[1 : 1 + count]
        return Submodel(coefficients, best[1 + count :])


def can_project(family: Family) -> bool:
    """Whether a family's predictor is linear in its columns."""
    return family.is_linear


class Projection:
    """A fit's linear predictor in its training rows, and the search for columns that hold it."""

    def __init__(self, fit: Fit) -> None:
        if not can_project(fit.family):
            raise InputError(
                f"A panel is projected from a linear predictor, and {fit.family.title} has none. "
                "See bs.top_models and bs.credible_sets."
            )
        self.fit, self.forced = fit, np.flatnonzero(forced_in(fit))
        self.family = cast(Any, fit.family)
        # With the outcome's precision as the metric, it doesn't matter which class is the last.
        self._root = np.linalg.cholesky(self.family.outcome.precision).T
        self._shares, self._signals, self._predictors, self._parameters = self._draws()
        self.signal = np.average(self._signals, 0, self._shares)
        self._whole = np.sum(self._left(self.signal, self._basis(self.forced)) ** 2)
        self._rounding = max(NOTHING * self._whole, NOTHING**2 * np.sum(self.signal**2))

    @property
    def is_flat(self) -> bool:
        """Whether the fixed terms and the forced variables are all there is."""
        return bool(self._whole <= self._rounding)

    @property
    def is_beyond_doubt(self) -> bool:
        """Whether every draw points the way of the mean signal, which is far larger than their spread."""
        basis = self._basis(self.forced)
        draws, mean = self._left(self._signals, basis), self._left(self.signal, basis)
        unsure = np.sum((draws - mean) ** 2, axis=(1, 2)) @ self._shares
        return bool(np.sum(draws * mean, axis=(1, 2)).min() > self._rounding and self._whole > 2 * unsure)

    def _draws(self) -> Iterator[NDArray]:
        """The states' shares, signals, whole predictors and parameters."""
        found, rows, rng = [], self.family.training_rows, np.random.default_rng(0)
        family: Any
        for share, family, indicators, _ in some_states(self.fit, MOST_STATES):
            drawn = family.drawn(indicators, rng)
            signal, whole = family.signal(indicators, rows, drawn), family.predictor(indicators, rows, drawn)
            found.append((share, signal, whole, drawn.own))
        return map(np.array, zip(*found, strict=True))

    def shift(self, fields: RowFields = lambda draw: {}) -> Any:
        """The posterior mean of the offset. A panel knows no groups, whose effects count as noise."""
        states: Any = _for_rows(self.fit, fields, MOST_STATES if "offset" in self.fit.record.random else 1)
        return sum(state.share * state.family.shift for state in states)

    def terms(self, order: NDArray[np.int64], rows: Any) -> NDArray[np.float64]:
        """``[row, term]``: the fixed terms, and these variables in this order."""
        terms = self.family.terms(np.bincount(order, minlength=len(self.family.names)), rows)
        fixed = terms.shape[1] - len(order)
        return terms[:, np.r_[:fixed, fixed + np.argsort(np.argsort(order))]]

    def goes_beyond(self, variables: Iterable[int]) -> bool:
        """Whether these leave a good part of the signal, and more than the fit is itself unsure of.

        With only forced ones, any signal does.
        """
        if len(variables := self._with_forced(variables)) == len(self.forced):
            return not self.is_flat
        basis = self._basis(variables)
        left = np.sum(self._left(self.signal, basis) ** 2)
        unsure = np.sum(self._left(self._signals - self.signal, basis) ** 2, axis=(1, 2)) @ self._shares
        return bool(left > max((1 - ENOUGH) * self._whole, unsure, self._rounding))

    def search(self, start: Iterable[int] = (), most: int = LONGEST) -> Path:
        """From the forced variables and ``start``, add whichever column takes most of what is left."""
        order = self._with_forced(start).tolist()
        first, basis = len(order), self._basis(np.array(order, np.int64))
        residual = self._left(self.signal, basis)
        candidates, columns = self._shortlist(residual)
        products, free = residual @ columns.T, 1 - np.sum((basis @ columns.T) ** 2, axis=0)
        left = [np.sum(residual**2)]
        for _ in range(min(most, (basis.shape[1] - len(basis)) // 2)):
            gains = np.sum(products**2, axis=0) / np.where(free > NOTHING, free, np.inf)
            if gains.max(initial=0) <= self._rounding:
                break
            best = np.argmax(gains >= (1 - NOTHING) * gains.max())  # of copies, the most probable
            direction = _without(_without(columns[best], basis), basis)
            direction /= np.linalg.norm(direction)
            along, taken = columns @ direction, residual @ direction
            products, free = products - np.outer(taken, along), free - along**2
            residual, basis = residual - np.outer(taken, direction), np.vstack([basis, direction])
            order.append(candidates[best])
            left.append(np.sum(residual**2))
        found = np.array(order, np.int64)
        return Path(
            found,
            first,
            np.array(left),
            len(candidates),
            self.family.intercept,
            self.terms(found, self.family.training_rows),
            self.signal,
            self.shift(),
            self._shares @ self._parameters,
            self._simulated,
        )

    def _with_forced(self, variables: Iterable[int]) -> NDArray[np.int64]:
        return np.array(list(dict.fromkeys([*self.forced, *variables])), np.int64)

    def _basis(self, variables: NDArray[np.int64]) -> NDArray[np.float64]:
        """``[direction, row]``: orthonormal, and spanning the fixed terms and these variables."""
        design = self.family.design
        _, lengths, directions = np.linalg.svd(design.unit_columns(variables), full_matrices=False)
        return np.vstack([design.predictors.basis[:, : design.rows], directions[lengths**2 > NOTHING]])

    def _left(self, signals: NDArray, basis: NDArray) -> NDArray[np.float64]:
        return _without(self._root @ signals, basis)

    def _shortlist(self, residual: NDArray) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The candidates, most probable first, and their unit columns. A huge table gives its best ones."""
        table, design = probabilities(self.fit), self.family.design
        chances = table["probability"].to_numpy()
        allowed = self.family.candidates & ~self.family.filtered & (table["prior"] != 0).to_numpy()
        if isinstance(prior := self.fit.record.prior, SubsetPrior):
            allowed &= (chances > 0) | (prior.log_weight > -np.inf)
        found = np.flatnonzero(allowed)
        if (cells := len(found) * design.rows) > MOST_CELLS:
            blocks = np.array_split(found, int(cells // BLOCK_CELLS) + 1)
            alone = np.concatenate([np.sum((design.unit_columns(b) @ residual.T) ** 2, 1) for b in blocks])
            promise = chances[found] + alone / (np.sum(residual**2) or 1.0)
            found = found[np.argsort(-promise, kind="stable")[: int(MOST_CELLS // design.rows)]]
        found = found[np.argsort(-chances[found], kind="stable")]
        return found, design.unit_columns(found)

    @cached_property
    def _simulated(self) -> Simulated:
        """The copies of a row take one quantile from each of as many equal bands, which leaves less noise."""
        outcome, rng = self.family.outcome, np.random.default_rng(0)
        copies = int(np.clip(SIMULATED // len(outcome), FEWEST_COPIES, MOST_STATES))
        bands = rng.permuted(np.tile(np.arange(copies)[:, None], len(outcome)), axis=0)
        states = np.searchsorted(self._shares.cumsum(), (np.arange(copies) + 0.5) / copies)
        values = [
            outcome.quantile(shares, self._predictors[state], self._parameters[state])
            for state, shares in zip(states, (bands + rng.random(bands.shape)) / copies, strict=True)
        ]
        pairs = np.column_stack([np.tile(np.arange(len(outcome)), copies), np.ravel(values)])
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        rows = pairs[:, 0].astype(np.int64)
        simulated = outcome.take(rows).replicate(pairs[:, 1].astype(outcome.dtype), rng)
        return Simulated(simulated, rows, counts / copies)


def _without(vectors: NDArray, basis: NDArray) -> NDArray[np.float64]:
    return vectors - vectors @ basis.T @ basis


def _least_squares(terms: NDArray, targets: NDArray, intercept: bool) -> NDArray[np.float64]:
    """The columns are centred and scaled first, which keeps their digits whatever their units."""
    means = terms.mean(axis=0) * intercept * (np.arange(terms.shape[1]) > 0)
    sizes = np.maximum(np.abs(terms - means).max(axis=0), 1e-300)
    coefficients = np.linalg.lstsq((terms - means) / sizes, targets)[0] / sizes[:, None]
    coefficients[: int(intercept)] -= means @ coefficients
    return coefficients
