"""The noisy Boolean function of Mukherjee et al. (2009)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, ClassVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from bayesieve.data.errors import InputError
from bayesieve.kernels.counts.packed import Response, pack_response
from bayesieve.kernels.counts.table_score import TableWork, new_table, table_score, table_score_at
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.kernels.screens.screen import highest_order, prepare, screen
from bayesieve.models.core.description import MUKHERJEE, Description
from bayesieve.models.core.family import Screened
from bayesieve.models.core.likelihood import add_likelihood, supervised_data, warn_of_constant
from bayesieve.models.core.symbolic import accepts, only_tensors
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.tables.table import TableFamily
from bayesieve.models.tables.tabulated import MIXED_DRAWS, RateTable

DEFAULT_ALPHAS = (0.03, 0.1, 0.3, 0.9)  # the small ones let clean rules of many inputs through
# Those fit many even rates so badly that large sets of noise beat the empty one by luck. This one fits them.
EVEN_ALPHA, MANY_CLASSES = 100.0, 4


class NoisyBoolean:
    r"""An outcome that is a noisy function of the selected inputs, with the cells' rates summed out.

    Each state :math:`x` of the covariates and selected inputs is a cell with its own class rates
    :math:`\theta_x \sim \text{Dirichlet}(\alpha)`. With :math:`n_{xk}` rows of class :math:`k` in it,

    .. math:: p(y \mid S) = \prod_x \frac{\Gamma(K\alpha)}{\Gamma(K\alpha + n_x)}
              \prod_k \frac{\Gamma(\alpha + n_{xk})}{\Gamma(\alpha)}.

    Rows in which a selected input is missing are scored by the covariates alone, given the other rows.
    A constant column can't be selected.

    Parameters
    ----------
    name
        The variable's name.
    X
        A DataFrame, array or `pm.Data` with a row for each sample. A numeric column with more than 5
        distinct values is cut.
    gamma
        The indicators, one for each column.
    alpha
        A number, a random variable, or several numbers that are equally likely. One holds for all cells.
        By default 0.03, 0.1, 0.3 and 0.9; with four classes or more, also 100.
    covariates
        A table of inputs that are always in, or the names of such columns of ``X``.
    cut
        How to cut continuous columns: "default", "mean", "median", "two-means", "mixture", "ternary",
        or the thresholds.
    screen_order
        Search all sets of up to this many inputs before sampling. By default the table's size decides.
    observed
        Class labels. The PyMC variable holds their positions in sorted order.
    classes
        The labels, or their number, for a variable that isn't observed.
    dims
        The model's dimension for the rows.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(50, 4))
    >>> with pm.Model():
    ...     y = bs.NoisyBoolean("y", X, bs.Subset("gamma", shape=4), observed=X[:, 0] ^ X[:, 1])
    """

    @accepts(parameters=("alpha",), data=("X", "covariates", "observed"))
    def __new__(
        cls,
        name: str,
        X: Any,
        gamma: TensorVariable,
        alpha: Any = None,
        covariates: Any = None,
        *,
        cut: Any = "default",
        screen_order: int | None = None,
        observed: Any = None,
        classes: Sequence | int = 2,
        dims: Any = None,
    ) -> TensorVariable:
        random = only_tensors(alpha=alpha)
        data = supervised_data(X, gamma, observed, covariates, classes)
        if screen_order is not None and not (isinstance(screen_order, int | np.integer) and screen_order > 0):
            raise InputError(f"screen_order must be a positive whole number, not {screen_order!r}.")
        alphas = None if random else check_alphas(alpha, len(data[1].classes))
        family = BooleanFamily(*data, cut=cut, alpha=alphas, screen_order=screen_order)
        warn_of_constant(family)
        read = {"covariates": covariates}
        return add_likelihood(name, family, gamma, X=X, observed=observed, dims=dims, data=read, **random)


def check_alphas(alpha: Any, classes: int) -> list[float]:
    """One or more positive numbers, as a list. None gives the default."""
    if alpha is None:
        return [*DEFAULT_ALPHAS, *[EVEN_ALPHA] * (classes >= MANY_CLASSES)]
    alphas = np.ravel(alpha).astype(float)
    if not (len(alphas) and np.all((alphas > 0) & np.isfinite(alphas))):
        raise InputError(f"alpha must be a positive number, or several, not {alpha!r}.")
    return alphas.tolist()


def symbolic_cells_score(counts: TensorVariable, alphas: TensorVariable) -> TensorVariable:
    """The Dirichlet score of counts ``[..., cell, class]``, for each alpha along a new first axis."""
    alpha = alphas.dimshuffle(0, *["x"] * counts.ndim)
    total = counts.shape[-1] * alpha[..., 0]
    of_classes = (pt.gammaln(alpha + counts) - pt.gammaln(alpha)).sum(axis=-1)
    return (of_classes + pt.gammaln(total) - pt.gammaln(total + counts.sum(axis=-1))).sum(axis=-1)


@dataclass(eq=False)
class BooleanFamily(TableFamily):
    """The family of `NoisyBoolean`."""

    kind: ClassVar[str] = "boolean"
    title: ClassVar[str] = "NoisyBoolean"
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"alpha": (0.0, np.inf)}

    outcome: Classes
    alpha: Any = DEFAULT_ALPHAS
    screen_order: int | None = None

    @cached_property
    def response(self) -> Response:
        return pack_response(self.outcome.codes, len(self.outcome.classes), self.strata)

    def describe(self, outcome: str) -> Description:
        alphas = [] if self.alpha is None else [f"{alpha:g}" for alpha in np.ravel(self.alpha)]
        alpha = f"{'equally likely to be ' * (len(alphas) > 1)}{' or '.join(alphas) or 'random'}"
        methods = [
            "The model was a noisy Boolean function of a few of them (Mukherjee et al. 2009).",
            "Each state of the selected variables had its own class rates, with a symmetric Dirichlet prior "
            f"whose parameter was {alpha}.",
        ]
        if self.packed.has_gaps.any():
            methods.append("Samples that lacked a selected variable were scored without the selected ones.")
        return replace(
            super().describe(outcome),
            model="Boolean rule",
            ruled="is usually",
            methods=tuple(methods),
            references=(MUKHERJEE,),
        )

    def table(self) -> TableWork:
        """New working arrays for the compiled score."""
        return new_table(self.packed, self.response, self.alpha)

    def scorer(self) -> Scorer:
        return Scorer(table_score_at, self.table())

    def screen(self, prior: SubsetPrior) -> Screened:
        search, scorer = prepare(self.packed, self.response, prior.log_weight, prior.forced), self.scorer()
        largest = min(len(prior.log_size) - 1, len(search.tiles.variables)) if search else 0
        if search is None or largest == 0:
            return Screened(np.empty((0, 0), np.int64), 0)

        def log_posteriors(sets: NDArray[np.int64]) -> NDArray[np.float64]:
            scores = scorer.each(np.hstack([np.tile(prior.forced, (len(sets), 1)), sets]))
            return scores + prior.log_weight[sets].sum(axis=1) + prior.log_size[sets.shape[1]]

        wanted = min(self.screen_order or 1, largest)
        if (order := highest_order(search.tiles, wanted)) < wanted:
            count = comb(len(search.tiles.variables), order + 1)
            raise InputError(
                f"screen_order={self.screen_order} means {count:,} sets of {order + 1} inputs, which is too "
                f"much to search. The most for this table is {order}."
            )
        sets, reach = screen(search, log_posteriors, largest, self.screen_order)
        return Screened(sets, *reach)

    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        alphas = pt.flatten(random["alpha"] if random else pt.as_tensor(np.ravel(self.alpha)))
        cells, complete = self.symbolic_cells(indicators)
        strata = pytensor.shared(self.strata)

        def score(groups: TensorVariable, size: Any, counted: TensorVariable) -> TensorVariable:
            counts = pt.zeros((size, len(self.predicted)))[groups, value].inc(counted.astype("float64"))
            return symbolic_cells_score(counts, alphas)

        scores = score(cells, cells.shape[0], complete)
        if self.packed.has_gaps.any():
            count = strata.max() + 1
            scores += score(strata, count, pt.ones_like(complete)) - score(strata, count, complete)
        return (
            pt.logsumexp(scores)
            - pt.log(alphas.shape[0].astype("float64"))
            + self.symbolic_support(indicators)
        )

    def alpha_posterior(self, indicators: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The possible alphas, and their probabilities given these indicators."""
        table = self.table()
        table_score(table, np.flatnonzero(indicators))
        return np.ravel(self.alpha), softmax(table.scores)

    def tabulated(self, states: Sequence[Any]) -> RateTable:
        """If alpha is random, the draws differ in it."""
        inputs, seen, cells = self.seen_cells(states[0].indicators)
        alphas, weights = states[0].family.alpha_posterior(states[0].indicators)
        if len(states) > 1:
            shares = (np.arange(MIXED_DRAWS) + 0.5) / MIXED_DRAWS
            alphas = np.quantile([state.family.alpha for state in states], shares)
            weights = np.full(MIXED_DRAWS, 1 / MIXED_DRAWS)
        return RateTable(inputs, seen, self._counts(cells), self.predicted, alphas, weights)

    def predict(self, indicators: NDArray, rows: Any) -> NDArray[np.float64]:
        """Equation 14. A row with a missing input, or an unseen level, is predicted by its covariates."""
        trained = len(self.X.rows)
        cells, strata = self.cells(indicators, rows), self.cells(np.zeros(0), rows)
        counts = np.where(
            cells[trained:, None] >= 0,
            self._counts(cells)[cells[trained:]],
            self._counts(strata)[strata[trained:]],
        )
        alphas, weights = self.alpha_posterior(indicators)
        return np.tensordot(weights, _rates(counts, alphas), 1)

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        cells, own = self.cells(indicators), np.eye(len(self.predicted), dtype=int)[self.outcome.codes]
        alphas, weights = self.alpha_posterior(indicators)

        def given_the_others(groups: NDArray) -> NDArray[np.float64]:
            counts = np.where(groups[:, None] >= 0, self._counts(groups)[groups] - own, 0)
            return _rates(counts, alphas)

        # [alpha, row, class]: how the score's three factors change with the row's class
        joint = given_the_others(cells)
        if (cells < 0).any():
            joint *= given_the_others(self.strata) / given_the_others(np.where(cells < 0, -1, self.strata))
        ratios = joint.sum(axis=2) / (joint * own).sum(axis=2)
        return -np.log(weights @ ratios)

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        rows = (self.packed.codes.T, self.covariate_codes) if X is None else self.encode(X)
        trained = len(self.X.rows)
        cells, strata = self.cells(indicators, rows), self.cells(np.zeros(0), rows)
        alphas, weights = self.alpha_posterior(indicators)
        alpha = rng.choice(alphas, p=weights if fitted else None)
        cells, strata, cell_counts, stratum_counts = (
            cells[trained:],
            strata[trained:],
            fitted * self._counts(cells),
            fitted * self._counts(strata),
        )
        complete = cells >= 0
        outcome = np.empty(len(cells), np.int64)
        outcome[complete] = _categorical(_dirichlet(alpha + cell_counts, rng)[cells[complete]], rng)
        if not fitted:
            np.add.at(stratum_counts, (strata[complete], outcome[complete]), 1)
        outcome[~complete] = _categorical(_dirichlet(alpha + stratum_counts, rng)[strata[~complete]], rng)
        return outcome

    def _counts(self, cells: NDArray[np.int64]) -> NDArray[np.int64]:
        """[cell, class] over the training rows, which come first."""
        classes, trained = len(self.predicted), cells[: len(self.X.rows)]
        flat = (trained * classes + self.outcome.codes)[trained >= 0]
        return np.bincount(flat, minlength=(cells.max(initial=0) + 1) * classes).reshape(-1, classes)


def _rates(counts: NDArray, alphas: NDArray) -> NDArray[np.float64]:
    """[alpha, row, class]: the posterior mean rates of cells with these counts."""
    shapes = alphas[:, None, None] + counts
    return shapes / shapes.sum(axis=-1, keepdims=True)


def _dirichlet(shapes: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    # In logs, because gamma draws with a small shape underflow to 0.
    return softmax(np.log(rng.gamma(shapes + 1.0)) - rng.exponential(size=shapes.shape) / shapes, axis=-1)


def _categorical(probabilities: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
