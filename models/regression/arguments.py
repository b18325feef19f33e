"""From the arguments that `Regression` and `MultinomialProbit` share to a likelihood in the model."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import DataWarning, InputError, listing, unknown_name
from bayesieve.data.inputs import Columns, check_rows, paired_column
from bayesieve.data.outcome import MAX_DISCRETE, outcome_values
from bayesieve.data.relations import Relations, check_relations, group_columns
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.core.likelihood import add_likelihood, in_indicator_order, warn_of_depth
from bayesieve.models.core.symbolic import only_tensors, tensor_value
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.outcomes.continuous import Normal
from bayesieve.models.outcomes.counts import Counts
from bayesieve.models.outcomes.ordered import Ordered, is_ordered
from bayesieve.models.outcomes.outcome import Outcome, finite_numbers
from bayesieve.models.outcomes.survival import Survival
from bayesieve.models.priors.prior_distribution import PriorDistribution, fixed_prior
from bayesieve.models.priors.subset import check_positive
from bayesieve.models.regression.description import wild_caution
from bayesieve.models.regression.family import DEFAULT_MAX_SIZE, RegressionFamily

LARGE_COUNT = 20  # from about this mean on, a Poisson count is nearly normal
HIGH_SKEW = 1.0  # the usual bound of a moderate skew
LARGEST_C = 1e9
SPARE_SLOTS = 250  # beyond twice the expected size, under a prior that has no largest

_log = logging.getLogger("pymc.bayesieve")  # under PyMC's, which shows what it chose in the same way


def regression_rows(
    X: Any,
    y: Any,
    covariates: Any,
    family: Any,
    offset: Any = None,
    groups: Any = None,
    kinship: Any = None,
    **more: Any,
) -> tuple[Columns, Outcome, Columns, Any, Relations | None]:
    """Pair the table, the outcome with its other columns, the covariates, the offset and the relations.

    ``family`` is a kind of outcome or its name, or None to read that from the data. Rows without an outcome
    are left out.
    """
    if named := [role for role, part in (more | {"offset": offset}).items() if isinstance(part, str)]:
        raise InputError(f"Give the values of {listing(named)}, one a row, and not the name of a column.")
    if (
        isinstance(X, pd.DataFrame)
        and isinstance(event := more.get("event"), pd.Series)
        and event.equals(X.get(event.name))
    ):
        raise InputError(f"The event {event.name!r} is among the predictors too. Drop it there.")
    groups, repeated = group_columns(X, y, groups)
    labels = paired_column(y.values if isinstance(y, Outcome) else y, X, y, "outcome")
    more = {role: paired_column(part, X, y, role) for role, part in more.items() if part is not None}
    known = pd.concat([labels, *more.values()], axis=1, ignore_index=True).notna().all(axis=1).to_numpy()
    kept = labels.where(known) if not known.all() else labels
    columns, _, fixed = check_rows(
        X, kept if isinstance(y, pd.Series) else outcome_values(kept), covariates, True, repeated
    )
    parts = {role: part[known] for role, part in more.items()}
    outcome = y if isinstance(y, Outcome) else _outcome(family, labels[known], parts, offset is not None)
    if isinstance(offset, TensorVariable):
        offset = offset if known.all() else offset[np.flatnonzero(known)]
    elif offset is not None:
        given = np.full(len(known), offset) if np.ndim(offset) == 0 else offset
        offset = finite_numbers(paired_column(given, X, y, "offset")[known], "offset")
    return columns, outcome, fixed, offset, check_relations(X, y, groups, kinship, known)


def checked_rows(
    X: Any,
    gamma: TensorVariable,
    observed: Any,
    family: Any,
    offset: Any,
    classes: Sequence | int,
    **data: Any,
) -> tuple[tuple[Columns, Any, Columns], Any, Relations | None]:
    """`regression_rows` for a distribution, whose data may be tensors, and whose outcome may be absent."""
    X, y = tensor_value(X, "X"), tensor_value(observed, "observed")
    data = {role: tensor_value(part, role) for role, part in data.items()}
    if y is None:
        if more := [role for role in ("event", "entry") if data.get(role) is not None]:
            raise InputError(f"{listing(more)} belongs to the outcome, so it needs `observed`.")
        y = outcome_kind(family or "normal").blank(
            len(X.rows) if isinstance(X, Columns) else np.shape(X)[0], classes
        )
    columns, outcome, fixed, offset, relations = regression_rows(X, y, family=family, offset=offset, **data)
    return (
        (in_indicator_order(columns, gamma, isinstance(X, pd.DataFrame | Columns)), outcome, fixed),
        offset,
        relations,
    )


def outcome_kind(family: Any) -> type[Outcome]:
    """The kind of outcome that a user named."""
    if isinstance(family, type) and issubclass(family, Outcome):
        return family
    if not (isinstance(family, str) and family.lower() in Outcome.kinds):
        raise unknown_name(family, Outcome.kinds, "family")
    return Outcome.kinds[family.lower()]


def class_kind(y: Any) -> type[Outcome]:
    """An ordered Categorical is fitted as ordered. With two classes the order changes nothing."""
    return Ordered if is_ordered(y) and pd.Series(y).nunique() > 2 else Classes


def classes_if_labels(family: Any, y: Any, event: Any) -> Any:
    """For a model that takes classes too: their kind, for labels or two values, unless one is named."""
    if family is not None or event is not None or y is None or isinstance(y := tensor_value(y), Outcome):
        return family
    values = pd.Series(outcome_values(y)).dropna()
    return class_kind(y) if _is_text(values) or values.nunique() == 2 else None


def wants_background(background: Any, columns: Columns) -> bool:
    """By default, unless all columns can be selected at once: it would then only mimic the selection."""
    if not (background is None or isinstance(background, bool | np.bool_)):
        raise InputError(f"background must be True, False or None, not {background!r}.")
    return len(columns.names) > DEFAULT_MAX_SIZE if background is None else bool(background)


def add_regression(
    name: str, family: RegressionFamily, gamma: TensorVariable, c: Any, offset: Any, **given: Any
) -> TensorVariable:
    """Complete a family by its settings and its prior, and add it. ``given`` is for `add_likelihood`."""
    random = only_tensors(c=check_positive("c", c), offset=offset)
    if c is not None and "c" not in random:
        if c > LARGEST_C:
            raise InputError(f"c must be at most {LARGEST_C:g}, not {c!r}. Leave it out to have it learned.")
        family.c = float(c)
    if offset is not None and family.outcome.offset_factor and "offset" not in random:
        family.offset = offset
    family.slots = _slots(gamma, family.prior_defaults())
    if family.screens_by_outcome and (prior := fixed_prior(gamma)) is not None:
        family.unfiltered = np.flatnonzero(prior.start()).tolist()
    _warn_of_unusable(family)
    warn_of_depth(family)
    if family.wild:
        warnings.warn(wild_caution(family), DataWarning, stacklevel=4)
    return add_likelihood(name, family, gamma, **given, **random)


def _outcome(family: Any, y: pd.Series, more: Mapping[str, Any], has_offset: bool) -> Outcome:
    kind = _kind_of(y, more, has_offset) if family is None else outcome_kind(family)
    if extra := [role for role in more if role not in kind.columns]:
        raise InputError(f"{listing(extra)} is for a survival outcome, and this one is {kind.kind}.")
    outcome = kind.of(y, **more)
    if family is None:
        _log.info(f"The outcome is fitted as family={kind.kind!r}: {outcome.describe()}.")
    return outcome


def _kind_of(y: pd.Series, more: Mapping[str, Any], has_offset: bool) -> type[Outcome]:
    if more:
        return Survival
    distinct = y.nunique()
    if is_ordered(y) or distinct == 2:
        return Ordered
    if _is_text(y):
        raise InputError(
            f"The outcome holds labels ({listing(y.unique().tolist(), 3)}). Use the probit for classes; for "
            "ordered ones, give an ordered Categorical (--order on the command line)."
        )
    numbers = finite_numbers(y, "outcome")
    if (numbers % 1 != 0).any() or distinct == 1:
        return Normal
    if distinct <= MAX_DISCRETE and numbers.min() != 0:  # grades, since counts this small would have zeros
        return Ordered
    if numbers.min() < 0 or numbers.max() > 2**40:
        return Normal
    return Counts if has_offset or _need_a_count_model(numbers[numbers > 0]) else Normal


def _need_a_count_model(numbers: np.ndarray) -> bool:
    """Whether they press against zero, or have a long right tail. Otherwise normal errors suit even counts.

    An outlier among values that are close together, for their size, is no such tail. The caller leaves
    out zeros: a pile of them far below the rest marks an amount with a floor, such as a debt, for which a log
    link would turn a straight line into an exponential.
    """
    mean, spread = numbers.mean(), numbers.std()
    has_long_tail = np.mean((numbers - mean) ** 3) > HIGH_SKEW * spread**3 and spread > mean / 5
    return bool(np.quantile(numbers, 0.25) < LARGE_COUNT or has_long_tail)


def _is_text(y: pd.Series) -> bool:
    is_numeric = outcome_values(y).dtype.kind in "iuf"
    return not is_numeric and pd.to_numeric(y.astype(object), errors="coerce").isna().mean() > 0.5


def _slots(indicators: TensorVariable, defaults: dict[str, Any]) -> int:
    """Room for the largest set that the prior allows."""
    distribution = distribution_of(indicators) if isinstance(indicators, TensorVariable) else None
    if isinstance(distribution, PriorDistribution):
        distribution.adopt(defaults)
        if distribution.largest is not None:
            return distribution.largest
    prior = fixed_prior(indicators) if getattr(indicators, "owner", None) else None
    return SPARE_SLOTS + (0 if prior is None else int(2 * prior.inclusion().sum()))


def _warn_of_unusable(family: RegressionFamily) -> None:
    unusable = family.X.select((family.design.predictors.lengths == 0) & ~family.X.rare)
    kinds = {"Constant columns": unusable.constant, "Columns that the covariates span": ~unusable.constant}
    for kind, columns in kinds.items():
        if names := unusable.select(columns).names:
            message = f"{kind} are no candidates, and get probability 0: {listing(names)}."
            warnings.warn(message, DataWarning, stacklevel=5)
