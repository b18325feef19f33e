"""The multinomial probit of Zhou et al. (2004), as a PyMC distribution."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.symbolic import accepts
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.priors.subset import check_positive
from bayesieve.models.regression.arguments import add_regression, checked_rows, class_kind, wants_background
from bayesieve.models.regression.family import RegressionFamily
from bayesieve.models.regression.utility import UtilityFamily


class MultinomialProbit:
    r"""Classes that follow the largest of several linear utilities.

    With the design :math:`D` = [1, covariates, selected columns], class :math:`k` has the utilities

    .. math:: u_k = D b_k + N(0, I), \qquad b_k \sim N(0, c (D^T D)^{-1}),

    and each row takes the class whose utility is largest. It is a `Regression` in all else. An ordered
    Categorical of three classes or more is fitted as ordered.

    Parameters
    ----------
    name
        The variable's name.
    X
        A DataFrame, array or `pm.Data` with a row for each sample.
    gamma
        The indicators, one for each column.
    c
        The scale of the g-prior: a number or a random variable. By default it is learned for the selected
        columns, and the other terms have a wide prior.
    covariates
        A table of inputs that are always in, or the names of such columns of ``X``. A text or categorical
        one gets a term for each label.
    offset
        For two classes or ordered ones, as in `Regression`. A positive one favours the later classes.
    background, groups, kinship
        As in `Regression`, but not with ``utilities`` or ``symmetric=False``.
    intercept
        Whether the design has the column of ones.
    symmetric
        Whether every class has coefficients. If not, the last in sorted order has none, as published.
    utilities
        Hold the utilities as the free variable ``<name>_utility``, as published, in place of the
        coefficients. The trace is then far larger, and ``c`` defaults to the number of rows.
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

    @accepts(scalars=("c",), parameters=("offset",), data=("X", "covariates", "observed"))
    def __new__(
        cls,
        name: str,
        X: Any,
        gamma: TensorVariable,
        c: Any = None,
        covariates: Any = None,
        *,
        offset: Any = None,
        background: bool | None = None,
        groups: Any = None,
        kinship: Any = None,
        intercept: bool = True,
        symmetric: bool = True,
        utilities: bool = False,
        preselect: int | None = None,
        min_t: float | None = None,
        observed: Any = None,
        classes: Sequence | int = 2,
        dims: Any = None,
    ) -> TensorVariable:
        _check_filters(preselect, min_t, observed)
        if utilities and offset is not None:
            raise InputError("A probit that holds its utilities takes no offset. Leave out `utilities`.")
        is_published = utilities or not symmetric
        if is_published and (background or groups is not None or kinship is not None):
            raise InputError(
                "The paper's `utilities` and `symmetric=False` take no background, groups or kinship."
            )
        kind = class_kind(observed) if not is_published else Classes
        (columns, outcome, fixed), offset, relations = checked_rows(
            X, gamma, observed, kind, offset, classes, covariates=covariates, groups=groups, kinship=kinship
        )
        family = (UtilityFamily if utilities else RegressionFamily)(
            columns,
            outcome if symmetric else dataclasses.replace(outcome, symmetric=False),
            fixed,
            learns_c=c is None and not utilities,
            intercept=bool(intercept),
            preselect=None if preselect is None else int(preselect),
            min_t=min_t,
            relations=relations,
            has_background=not is_published and wants_background(background, columns),
        )
        data = {"covariates": covariates}
        return add_regression(name, family, gamma, c, offset, X=X, observed=observed, dims=dims, data=data)


def _check_filters(preselect: int | None, min_t: float | None, observed: Any) -> None:
    if preselect is not None and not (preselect >= 1 and float(preselect).is_integer()):
        raise InputError(f"preselect is how many variables to keep, at least 1, not {preselect!r}.")
    check_positive("min_t", min_t)
    if observed is None and (preselect is not None or min_t is not None):
        raise InputError("preselect and min_t compare the classes, so they need `observed`.")
