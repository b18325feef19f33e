"""The multinomial probit of Zhou et al. (2004), as a PyMC distribution."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable

from bayesieve.data.design import SINGULAR
from bayesieve.data.errors import DataWarning, InputError, listing
from bayesieve.models.core.distribution import Distribution, only_tensors, random_variable, register
from bayesieve.models.core.likelihood import add_likelihood, supervised_data
from bayesieve.models.priors.prior_distribution import fixed_prior
from bayesieve.models.priors.subset import check_positive
from bayesieve.models.regression.probit_family import ProbitFamily

LARGEST_C = 1e9


class MultinomialProbit:
    r"""Classes that follow the largest of several linear utilities, with the coefficients summed out.

    With the design :math:`D` = [1, covariates, selected columns], class :math:`k` has the utilities

    .. math:: u_k = D b_k + N(0, I), \qquad b_k \sim N(0, c (D^T D)^{-1}),

    and each row takes the class whose utility is largest. The model gains the free variable
    ``<name>_utility``, which `QRGibbsStep` updates with the indicators. A subset whose design is
    singular has probability zero. A missing cell is set to its column's mean over the training rows.

    Parameters
    ----------
    name
        The variable's name.
    X
        A DataFrame, array or `pm.Data` with a row for each sample.
    gamma
        The indicators, one for each column.
    c
        The scale of the g-prior: a number or a random variable. By default the number of rows.
    covariates
        A table of inputs that are always in, or the names of such columns of ``X``. A text or categorical
        one gets a term for each label.
    intercept
        Whether the design has the column of ones.
    symmetric
        Whether every class has coefficients. If not, the last in sorted order has none, as published.
    preselect
        Keep only this many candidates, by their between-class over within-class sum of squares.
    min_t
        Keep only the candidates whose t statistic reaches this, for some class against the rest.
    observed
        Class labels. The PyMC variable holds their positions in sorted order.
    classes
        The labels, or their number, for a variable that isn't observed.
    dims
        The model's dimension for the rows.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> with pm.Model():
    ...     y = bs.MultinomialProbit("y", X, bs.Subset("gamma", shape=4), observed=X[:, 0] > X[:, 1])
    """

    def __new__(
        cls,
        name: str,
        X: Any,
        gamma: TensorVariable,
        c: Any = None,
        covariates: Any = None,
        *,
        intercept: bool = True,
        symmetric: bool = True,
        preselect: int | None = None,
        min_t: float | None = None,
        observed: Any = None,
        classes: Sequence | int = 2,
        dims: Any = None,
    ) -> TensorVariable:
        random = only_tensors(c=c)
        _check_settings(c, preselect, min_t, observed)
        family = ProbitFamily(
            *supervised_data(X, gamma, observed, covariates, classes),
            c=None if random or c is None else float(c),
            intercept=bool(intercept),
            symmetric=bool(symmetric),
            preselect=None if preselect is None else int(preselect),
            min_t=min_t,
        )
        if preselect is not None or min_t is not None:
            family.unfiltered = _forced(gamma)
        _warn_of_unusable(family)
        indicators = getattr(gamma, "values", gamma)
        utility = _add_utility(name, family, indicators, random)
        return add_likelihood(
            name, family, gamma, X=X, observed=observed, dims=dims, utility=utility, **random
        )


class UtilityDistribution(Distribution):
    """The utilities ``[row, class]`` given the indicators: N(0, I + c P), where P projects on D."""

    dtype = "float64"
    title = "Utility"

    def __init__(self, family: ProbitFamily) -> None:
        self.family = family

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return len(self.family.X.rows), len(self.family.predicted)

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        indicators = values.pop("indicators")
        return self.family.given(values).draw_utility(indicators, rng)

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        """Equations 7 and 8, normalised."""
        design, equations = self.family.design, int(self.family.modelled.sum())
        c = pt.as_tensor(tensors.get("c", np.float64(self.family.scale)))
        chosen = pytensor.shared(design.columns, borrow=True)[pt.flatnonzero(tensors["indicators"])]
        # A unit vector in a row of its own joins the design, so that no matrix is ever empty.
        spare = np.eye(1, design.rows + 1, design.rows)
        fixed = np.vstack([spare, np.pad(design.basis[:, : design.rows], ((0, 0), (0, 1)))])
        padded = pt.concatenate([chosen[:, : design.rows], pt.zeros((chosen.shape[0], 1))], axis=1)
        terms = pt.concatenate([fixed, padded])
        squares, rotation = pt.linalg.eigh(terms @ terms.T)
        along = rotation.T @ terms[:, :-1] @ value[:, :equations]
        explained = (along**2 / pt.maximum(squares, SINGULAR)[:, None]).sum()
        logp = -0.5 * (
            np.prod(self.shape()) * np.log(2 * np.pi)
            + equations * (terms.shape[0] - 1) * pt.log1p(c)
            + (value**2).sum()
            - c / (1 + c) * explained
        )
        return check_parameters(pt.switch(squares.min() < SINGULAR, -np.inf, logp), c > 0, msg="c > 0")


def _add_utility(
    name: str, family: ProbitFamily, indicators: TensorVariable, random: dict[str, TensorVariable]
) -> TensorVariable:
    model, distribution = pm.modelcontext(None), UtilityDistribution(family)
    dims = (f"{model.name_for(name)}_row", f"{model.name_for(name)}_class")
    model.add_coord(dims[0], range(len(family.X.rows)))
    model.add_coord(dims[1], family.predicted)
    return register(f"{name}_utility", random_variable(distribution, indicators=indicators, **random), dims)


def _forced(indicators: TensorVariable) -> list[int]:
    prior = fixed_prior(indicators)
    return [] if prior is None else np.flatnonzero(prior.start()).tolist()


def _check_settings(c: Any, preselect: int | None, min_t: float | None, observed: Any) -> None:
    check_positive("c", c)
    if isinstance(c, TensorVariable):
        if c.ndim:
            raise InputError(f"c must be one number, but it has {c.ndim} dimensions.")
    elif c is not None and c > LARGEST_C:
        raise InputError(f"c must be at most {LARGEST_C:g}, not {c!r}. The default is the number of rows.")
    if preselect is not None and not (preselect >= 1 and float(preselect).is_integer()):
        raise InputError(f"preselect is how many variables to keep, at least 1, not {preselect!r}.")
    check_positive("min_t", min_t)
    if observed is None and (preselect is not None or min_t is not None):
        raise InputError("preselect and min_t compare the classes, so they need `observed`.")


def _warn_of_unusable(family: ProbitFamily) -> None:
    constant = family.X.constant
    kinds = {
        "Constant columns": constant,
        "Columns that the covariates span": ~family.design.usable & ~constant,
    }
    for kind, columns in kinds.items():
        if names := [family.names[column] for column in np.flatnonzero(columns)]:
            message = f"{kind} are no candidates, and get probability 0: {listing(names)}."
            warnings.warn(message, DataWarning, stacklevel=3)
