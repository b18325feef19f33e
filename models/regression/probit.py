"""The multinomial probit of Zhou et al. (2004), as a PyMC distribution."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import DataWarning, InputError, listing
from bayesieve.models.core.likelihood import add_likelihood, supervised_data
from bayesieve.models.core.symbolic import accepts, only_tensors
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

    @accepts(scalars=("c",), data=("X", "covariates", "observed"))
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
        read = {"covariates": covariates}
        return add_likelihood(name, family, gamma, X=X, observed=observed, dims=dims, data=read, **random)


def _forced(indicators: TensorVariable) -> list[int]:
    prior = fixed_prior(indicators)
    return [] if prior is None else np.flatnonzero(prior.start()).tolist()


def _check_settings(c: Any, preselect: int | None, min_t: float | None, observed: Any) -> None:
    check_positive("c", c)
    if c is not None and not isinstance(c, TensorVariable) and c > LARGEST_C:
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
            warnings.warn(message, DataWarning, stacklevel=4)
