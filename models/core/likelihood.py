"""Put any family into a PyMC model, as a distribution."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import NDArray
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayesieve.data.errors import DataWarning, InputError, listing
from bayesieve.data.inputs import Columns, check_rows
from bayesieve.models.core.distribution import (
    Distribution,
    distribution_of,
    random_variable,
    register,
    tensors_of,
)
from bayesieve.models.core.family import Family, Supervised
from bayesieve.models.core.indicators import indicator_labels, indicator_shape
from bayesieve.models.core.pointwise import asked_for_pointwise, pointwise_logp
from bayesieve.models.core.record import Record, add_data, write_record
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.priors.prior_distribution import PriorDistribution, fixed_prior
from bayesieve.models.priors.subset_prior import Prior

MOST_SETTABLE_CELLS = 2_000_000  # a larger table gets no float copy for `pm.set_data`


class _TableData(TensorSharedVariable):
    """`pm.set_data` masks missing cells, and compiled functions take no masked array."""

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        super().set_value(np.ma.filled(np.ma.asarray(new_value, np.float64), np.nan), borrow)


class Likelihood(Distribution):
    """A family's observed variable. Its tensors are the indicators, ``X`` and random fields."""

    def __init__(self, family: Family, has_outcome: bool) -> None:
        self.family, self.title, self.dtype = family, family.title, family.dtype
        self.fitted_to = (
            [family] if has_outcome else []
        )  # `pm.observe` can give one distribution several outcomes
        self.is_fitted = False
        self.recoded: tuple[TensorVariable, NDArray] | None = None  # labels given as pm.Data, as they were

    def shape(self, X: TensorVariable | None = None, **_: TensorVariable) -> Sequence[Any]:
        return self.family.observed.shape if X is None else (X.shape[0],)

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        if asked_for_pointwise():
            return pointwise_logp(self.fitted_to, value, **tensors)
        tensors.pop("X", None)
        return self.family.logp(value, **tensors)

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        if self.is_fitted and len(self.fitted_to) != 1:
            raise InputError("This model was observed with other outcomes too. Use bs.predict(trace, X).")
        family = self.fitted_to[0] if self.is_fitted else self.family
        indicators, X = values.pop("indicators"), values.pop("X", None)
        return family.given(values).simulate(indicators, X, rng, self.is_fitted)

    def fitted(self) -> Self:
        if self.is_fitted:
            return self
        twin = copy.copy(self)
        twin.is_fitted = True
        return twin

    def family_in(self, model: pm.Model, variable: TensorVariable) -> Family:
        """The family with the outcome that this model observes."""
        value, X = model.rvs_to_values[variable], tensors_of(variable).get("X")
        observed = tensor_value(value)
        known = [family for family in self.fitted_to if np.array_equal(family.observed, observed, True)]
        changed = not known and not isinstance(value, Constant) and bool(self.fitted_to)
        if self.recoded is not None:
            changed |= not np.array_equal(tensor_value(self.recoded[0]), self.recoded[1], equal_nan=True)
        if isinstance(self.family, Supervised) and X is not None:
            changed |= not np.array_equal(tensor_value(X), self.family.X.values, equal_nan=True)
        if changed:
            raise InputError(
                f"The data of {variable.name!r} changed after the model was built. `pm.set_data` is for "
                "prediction; to fit other rows, build a new model, which takes milliseconds."
            )
        if not known:
            known = [self.family.with_observed(observed)]
            self.fitted_to += known
        return known[0]


def add_likelihood(
    name: str,
    family: Family,
    indicators: TensorVariable,
    *,
    X: Any = None,
    observed: Any = None,
    dims: Any = None,
    **random: TensorVariable,
) -> TensorVariable:
    """Add a family to the model in context.

    Parameters
    ----------
    name, indicators, dims
        As the user gave them.
    family
        It holds the checked data.
    X, observed
        As the user gave them. They only tell whether there is an outcome, and what `pm.set_data` changes.
    **random
        The family's fields that are tensors: random parameters and latent variables.
    """
    model = pm.modelcontext(None)
    prior = _adopt(family, indicators, model)
    for field, tensor in random.items():
        if tensor not in model.free_RVs and tensor not in model.deterministics:
            random[field] = pm.Deterministic(f"{name}_{field}", tensor)
    names = {field: tensor.name for field, tensor in random.items()}
    write_record(name, Record(family, indicators.name, names, isinstance(observed, TensorVariable), prior))
    if isinstance(X, TensorVariable):
        if isinstance(family, Supervised) and tensor_value(X).shape != family.X.values.shape:
            raise InputError("When X is pm.Data, give covariates apart from it, and an outcome for each row.")
        random["X"] = X
    elif isinstance(family, Supervised) and family.X.values.size <= MOST_SETTABLE_CELLS:
        random["X"] = add_data(f"{name}_X", family.X.values.astype(np.float64))
        random["X"].__class__ = _TableData
    plain = getattr(indicators, "values", indicators)  # those of pymc.dims carry labels
    distribution = Likelihood(family, observed is not None)
    if observed is not None and not _holds_codes(observed, family):
        if isinstance(observed, TensorVariable):
            distribution.recoded = (observed, np.array(tensor_value(observed)))
        observed = family.observed
    return register(name, random_variable(distribution, indicators=plain, **random), dims, observed=observed)


def supervised_data(
    X: Any, indicators: TensorVariable, observed: Any, covariates: Any, classes: Sequence | int = 2
) -> tuple[Columns, Any, Columns]:
    """Check the arguments of a distribution, and put the columns in the order of the indicators.

    ``classes`` counts or lists them when there is no outcome to take them from.
    """
    X, observed, covariates = (tensor_value(part) for part in (X, observed, covariates))
    if observed is None:
        rows = len(X.rows if isinstance(X, Columns) else X)
        columns, _, fixed = check_rows(X, np.zeros(rows), covariates)
        labels = list(range(classes)) if isinstance(classes, int) else sorted(classes)
        outcome: Outcome = Classes(np.zeros(rows, np.int64), labels)
    else:
        columns, y, fixed = check_rows(
            X, observed.values if isinstance(observed, Outcome) else observed, covariates
        )
        outcome = observed if isinstance(observed, Outcome) else Classes.of(y)
    return in_indicator_order(columns, indicators, isinstance(X, pd.DataFrame | Columns)), outcome, fixed


def in_indicator_order(columns: Columns, indicators: TensorVariable, named: bool) -> Columns:
    """Match columns to indicators: by name if both have names, else by position."""
    count, labels = indicator_shape(indicators)[-1], indicator_labels(indicators)
    if count != len(columns.names):
        raise InputError(
            f"{indicators.name!r} is for {count} variables, but the table has {len(columns.names)}."
        )
    positional = list(range(count))
    if labels is None or labels == columns.names or (labels == positional and 0 not in columns.names):
        return columns
    if named and columns.names != positional:
        return columns.select(columns.positions(labels))
    categories = {labels[position]: levels for position, levels in columns.categories.items()}
    return Columns(columns.values, labels, columns.rows, categories)


def warn_of_constant(family: Supervised) -> None:
    """Name the columns that can't be selected."""
    if names := [family.names[column] for column in np.flatnonzero(~family.candidates)]:
        message = f"Constant columns are no candidates, and get probability 0: {listing(names)}."
        warnings.warn(message, DataWarning, stacklevel=3)


def tensor_value(value: Any) -> Any:
    """The present value of a tensor that depends on no random variable. Anything else is returned as is."""
    if isinstance(value, SharedVariable):
        return value.get_value(borrow=True)
    if isinstance(value, Constant):
        return value.data
    return value.eval(mode="FAST_COMPILE") if isinstance(value, TensorVariable) else value


def _holds_codes(observed: Any, family: Family) -> bool:
    return isinstance(observed, TensorVariable) and np.array_equal(tensor_value(observed), family.observed)


def _adopt(family: Family, indicators: TensorVariable, model: pm.Model) -> Prior | None:
    """Complete the prior on the indicators, and record and return it where it has a closed form."""
    if indicators not in model.free_RVs and indicators not in model.deterministics:
        raise InputError(
            "The indicators must be a named variable of the model, such as bs.Subset or pm.Bernoulli. "
            "Wrap an expression in pm.Deterministic."
        )
    if isinstance(distribution := distribution_of(indicators), PriorDistribution):
        distribution.adopt(family.prior_defaults())
    if (prior := fixed_prior(indicators)) is None:
        return None
    inclusion, name = family.admit(prior).inclusion(), f"{indicators.name}_prior"
    if name not in model.named_vars:
        with model.root:  # the indicators' name already carries any prefix
            add_data(name, inclusion)
    elif not np.array_equal(model[name].get_value(), inclusion):  # two likelihoods rule out different columns
        model[name].set_value(np.nan * inclusion)
    return prior
