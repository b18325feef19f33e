"""Whole models in one call, with our defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesieve.data.discretize import fit_levels
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns, check_rows
from bayesieve.models.core.indicators import by_name
from bayesieve.models.core.symbolic import accepts
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.priors.subset import Subset
from bayesieve.models.regression.arguments import class_kind, classes_if_labels, regression_rows
from bayesieve.models.regression.probit import MultinomialProbit
from bayesieve.models.regression.regression import Regression
from bayesieve.models.sums.family import DEFAULT_LITERALS
from bayesieve.models.sums.rule_sum import RuleSum
from bayesieve.models.tables.boolean import NoisyBoolean


def boolean_model(
    X: Any,
    y: Any,
    *,
    expected_size: float = 2.0,
    max_size: int | None = None,
    weights: Any = None,
    forced: Any = None,
    alpha: Any = None,
    covariates: Any = None,
    groups: Any = None,
    cut: Any = "default",
    screen_order: int | None = None,
) -> pm.Model:
    """Build the model in which ``y`` is a noisy Boolean function of a few columns of ``X``.

    A truth table can only split the rows by a covariate. So with a continuous one, or with ``groups``, this
    builds `rule_sum_model` for the classes, which adjusts for them, unless ``alpha``, ``cut`` or
    ``screen_order`` asks for the table.

    Parameters
    ----------
    X, y
        A table with a row for each sample, and each sample's class. pandas objects are paired by index.
    expected_size, max_size, weights, forced
        See `Subset`.
    alpha, covariates, cut, screen_order
        See `NoisyBoolean`.
    groups
        See `Regression`.

    Returns
    -------
    pm.Model
        With the indicators ``gamma`` along the dimension ``predictor``, and the likelihood ``y``.

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(2, size=(50, 4))
    >>> model = bs.boolean_model(X, X[:, 0] ^ X[:, 1])
    """
    prior = subset_of_candidates(expected_size, max_size, weights, forced)
    wants_table = (
        alpha is not None or screen_order is not None or not (isinstance(cut, str) and cut == "default")
    )
    if groups is not None:
        if wants_table:
            raise InputError("A truth table can't adjust for groups. Leave out alpha, cut and screen_order.")
        columns, outcome, fixed, _, relations = regression_rows(X, y, covariates, Classes, groups=groups)
        return model_of_rows(columns, outcome, fixed, prior, RuleSum, groups=relations)
    columns, labels, fixed = check_rows(X, y, covariates)
    rows = columns, Classes.of(labels), fixed, prior
    if (
        fixed.names
        and not wants_table
        and fit_levels(fixed.values, categorical=fixed.categorical).continuous.any()
    ):
        return model_of_rows(*rows, RuleSum)
    return model_of_rows(*rows, NoisyBoolean, alpha=alpha, cut=cut, screen_order=screen_order)


@accepts()
def probit_model(
    X: Any,
    y: Any,
    *,
    expected_size: float = 4.0,
    max_size: int | None = None,
    weights: Any = None,
    forced: Any = None,
    c: float | None = None,
    covariates: Any = None,
    offset: Any = None,
    background: bool | None = None,
    groups: Any = None,
    kinship: Any = None,
    preselect: int | None = None,
    min_t: float | None = None,
) -> pm.Model:
    """Build the model in which ``y`` is a multinomial probit of a few columns of ``X``.

    The answer doesn't depend on the order of the classes, or on a column's scale or offset.

    Parameters
    ----------
    X, y
        A table with a row for each sample, and each sample's class. pandas objects are paired by index.
    expected_size, max_size, weights, forced
        See `Subset`.
    c, covariates, offset, background, groups, kinship, preselect, min_t
        See `MultinomialProbit`.

    Returns
    -------
    pm.Model
        With the indicators ``gamma`` along the dimension ``predictor``, the coefficients ``y_parameters``
        and the likelihood ``y``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> model = bs.probit_model(X, X[:, 0] > X[:, 1])
    """
    prior = subset_of_candidates(expected_size, max_size, weights, forced)
    columns, outcome, fixed, offset, relations = regression_rows(
        X, y, covariates, class_kind(y), offset, groups, kinship
    )
    return model_of_rows(
        columns,
        outcome,
        fixed,
        prior,
        MultinomialProbit,
        c=c,
        offset=offset,
        background=background,
        groups=relations,
        preselect=preselect,
        min_t=min_t,
    )


@accepts()
def regression_model(
    X: Any,
    y: Any,
    *,
    family: Any = None,
    event: Any = None,
    entry: Any = None,
    expected_size: float = 4.0,
    max_size: int | None = None,
    weights: Any = None,
    forced: Any = None,
    c: float | None = None,
    covariates: Any = None,
    offset: Any = None,
    background: bool | None = None,
    groups: Any = None,
    kinship: Any = None,
) -> pm.Model:
    """Build the model in which ``y`` follows a linear predictor of a few columns of ``X``.

    The outcome may be a measurement, an ordered class, a count or a time to an event.

    Parameters
    ----------
    X, y
        A table with a row for each sample, and each sample's outcome. pandas objects are paired by index.
    family, event, entry, c, covariates, background, groups, kinship
        See `Regression`.
    expected_size, max_size, weights, forced
        See `Subset`.
    offset
        One number a row, such as the log of an exposure. For a random one, use `Regression`.

    Returns
    -------
    pm.Model
        With the indicators ``gamma`` along the dimension ``predictor``, the coefficients ``y_parameters``
        and the likelihood ``y``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 4))
    >>> trace = bs.sample(bs.regression_model(X, rng.normal(2 * X[:, 1])), random_seed=1)
    >>> print(bs.inclusion(trace).index[0])
    1
    """
    prior = subset_of_candidates(expected_size, max_size, weights, forced)
    columns, outcome, fixed, offset, relations = regression_rows(
        X, y, covariates, family, offset, groups, kinship, event=event, entry=entry
    )
    return model_of_rows(
        columns,
        outcome,
        fixed,
        prior,
        Regression,
        c=c,
        offset=offset,
        background=background,
        groups=relations,
    )


@accepts()
def rule_sum_model(
    X: Any,
    y: Any,
    *,
    family: Any = None,
    event: Any = None,
    entry: Any = None,
    max_literals: int = DEFAULT_LITERALS,
    expected_size: float = 4.0,
    max_size: int | None = None,
    weights: Any = None,
    forced: Any = None,
    c: float | None = None,
    covariates: Any = None,
    offset: Any = None,
    background: bool | None = None,
    groups: Any = None,
    kinship: Any = None,
) -> pm.Model:
    """Build the model in which ``y`` follows a sum of a few rules on the columns of ``X``.

    The outcome may be a class, a measurement, an ordered class, a count or a time to an event.

    Parameters
    ----------
    X, y
        A table with a row for each sample, and each sample's outcome. pandas objects are paired by index.
    family, max_literals
        See `RuleSum`.
    event, entry, c, covariates, offset, background, groups, kinship
        See `regression_model`.
    expected_size, max_size, weights, forced
        See `Subset`. They are about the variables that some term uses.

    Returns
    -------
    pm.Model
        With the indicators ``gamma`` along the dimension ``predictor``, and the likelihood ``y``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.integers(2, size=(300, 6)), columns=list("abcdef"))
    >>> y = rng.normal(3 * (X.a & X.b) + 2 * (X.c ^ X.d))
    >>> sorted(bs.rules(bs.sample(bs.rule_sum_model(X, y), random_seed=1), 2, by="term").term)
    ['a & b', 'c ^ d']
    """
    prior, family = (
        subset_of_candidates(expected_size, max_size, weights, forced),
        classes_if_labels(family, y, event),
    )
    columns, outcome, fixed, offset, relations = regression_rows(
        X, y, covariates, family, offset, groups, kinship, event=event, entry=entry
    )
    settings = {
        "max_literals": max_literals,
        "c": c,
        "offset": offset,
        "background": background,
        "groups": relations,
    }
    return model_of_rows(columns, outcome, fixed, prior, RuleSum, **settings)


def subset_of_candidates(
    expected_size: float, max_size: int | None, weights: Any, forced: Any
) -> Callable[[Columns], TensorVariable]:
    """A `Subset` prior that leaves out constant columns and rare genes, so that they change nothing."""

    def prior(columns: Columns) -> TensorVariable:
        given = np.ones(len(columns.names)) if weights is None else by_name(weights, columns.names, 1.0)
        kept = np.where(columns.constant | columns.rare, 0.0, given)
        return Subset("gamma", expected_size, max_size, kept, forced, dims="predictor")

    return prior


def supervised_model(
    X: Any,
    y: Any,
    covariates: Any,
    prior: Callable[[Columns], TensorVariable],
    likelihood: Any,
    **settings: Any,
) -> pm.Model:
    """Check a table and its classes, then join a prior over its columns to a likelihood."""
    columns, labels, fixed = check_rows(X, y, covariates)
    return model_of_rows(columns, Classes.of(labels), fixed, prior, likelihood, **settings)


def model_of_rows(
    columns: Columns,
    outcome: Outcome,
    fixed: Columns,
    prior: Callable[[Columns], TensorVariable],
    likelihood: Any,
    **settings: Any,
) -> pm.Model:
    """Join a prior over checked columns to a likelihood."""
    with pm.Model(coords={"predictor": columns.names}, model=None) as model:
        covariates = fixed if fixed.names else None
        likelihood("y", columns, prior(columns), covariates=covariates, observed=outcome, **settings)
    return model
