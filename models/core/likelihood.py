"""Put any family into a PyMC model, as a distribution."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import ViewOp
from pytensor.graph import Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.xtensor.basic import TensorFromXTensor
from scipy.sparse import issparse

from bayesieve.data.errors import DataWarning, InputError, listing
from bayesieve.data.inputs import Columns, check_rows
from bayesieve.models.core.claims import claim
from bayesieve.models.core.distribution import (
    Distribution,
    distribution_of,
    random_variable,
    register,
    tensors_of,
)
from bayesieve.models.core.family import Family, Supervised
from bayesieve.models.core.indicators import indicator_labels
from bayesieve.models.core.pymc_internals import posterior_predictive_call
from bayesieve.models.core.record import Record, add_data, axes_of, write_record
from bayesieve.models.core.row_fields import StoredField, store_field
from bayesieve.models.core.symbolic import only_tensors, plain, same, shape_of, tensor_value
from bayesieve.models.outcomes.classes import Classes
from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.priors.prior_distribution import PriorDistribution, fixed_prior
from bayesieve.models.priors.product import free_sources
from bayesieve.models.priors.subset_prior import Prior

MOST_SETTABLE_CELLS = 2_000_000  # a larger table gets no float copy for `pm.set_data`


class _TableData(TensorSharedVariable):
    """`pm.set_data` masks missing cells, and compiled functions take no masked array."""

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        super().set_value(np.ma.filled(np.ma.asarray(new_value, np.float64), np.nan), borrow)


class Likelihood(Distribution):
    """The distribution of a family's observed variable.

    Its tensors are the indicators, the record's random fields, and all that `data` names.

    Parameters
    ----------
    name, record
        The variable's name, and what a trace knows of it.
    has_outcome
        Whether the family holds a real outcome rather than a placeholder.
    data
        The values of the tensors that were read once. They must stay the same for a fit.
    unpredictable
        Those of them that must stay the same for prediction too.
    """

    def __init__(
        self, name: str, record: Record, has_outcome: bool, data: dict[str, NDArray], unpredictable: list[str]
    ) -> None:
        self.name, self.record, self.family, self.has_outcome = name, record, record.family, has_outcome
        self.title, self.dtype = self.family.title, self.family.dtype
        self.data, self.unpredictable = data, unpredictable
        self._latest = (self.family.observed, self.family)

    def shape(self, X: TensorVariable | None = None, **_: TensorVariable) -> Sequence[Any]:
        return self.family.observed.shape if X is None else (X.shape[0],)

    def logp(self, value: TensorVariable, **tensors: TensorVariable) -> TensorVariable:
        self._refuse_changes(tensors)
        family = self.family
        if isinstance(value, Constant):  # `pm.observe` may have given labels in place of codes
            family = self._observing(value.data)
            value = pt.as_tensor(family.observed)
        logp = family.logp(value, tensors["indicators"], **self._fields(tensors))
        for field in family.latent if family is not self.family else ():  # its prior follows the outcome
            others = {name: each for name, each in tensors.items() if name != field}
            new, old = (
                each.latent_distribution(field).logp(tensors[field], **others)
                for each in (family, self.family)
            )
            logp += pt.switch(pt.isinf(old), 0.0, new - old).sum()
        return logp

    def sample(self, rng: np.random.Generator, **values: NDArray) -> NDArray:
        for name in self.unpredictable:
            if not same(values[name], self.data[name]):
                raise InputError(
                    f"`{name}` of {self.name!r} changed after the fit. Use bs.predict(trace, X)."
                )
        fitted = self._fitted(values)
        family = (fitted or self.family).given(self._fields(values))
        return family.simulate(values["indicators"], values.get("X"), rng, fitted is not None)

    def family_in(self, model: pm.Model, variable: TensorVariable) -> Family:
        """The family with the outcome that this model observes, if all else is as a trace will say."""
        tensors, value = tensors_of(variable), model.rvs_to_values[variable]
        observed = tensor_value(value, "observed")
        self._refuse_changes(tensors, observed)
        for field, name in {"indicators": self.record.indicators, **self.record.random}.items():
            if field not in self.record.layouts and _bare(model.named_vars.get(name)) is not _bare(
                tensors[field]
            ):
                raise InputError(
                    f"{self.name!r} no longer takes {name!r} itself, as when `pm.do` sets a variable to an "
                    "expression of itself. Build a new model with that expression."
                )
        family = self._observing(observed)
        if not isinstance(value, Constant) and not same(family.observed, observed):
            raise InputError(
                f"Observe {self.name!r} with an array, or with pm.Data of the classes' positions."
            )
        return family

    def _refuse_changes(self, tensors: Mapping[str, TensorVariable], observed: NDArray | None = None) -> None:
        changed = [key for key, then in self.data.items() if not same(tensor_value(tensors[key], key), then)]
        if (
            observed is not None
            and self.record.observed_may_change
            and not same(observed, self.family.observed)
        ):
            changed.append("observed")
        if changed:
            raise InputError(
                f"The data of {self.name!r} ({listing(changed)}) changed after the model was built. "
                "`pm.set_data` is for prediction; to fit other rows, build a new model, which takes "
                "milliseconds."
            )

    def _fields[T](self, tensors: Mapping[str, T]) -> dict[str, T]:
        return {field: tensors[field] for field in self.record.random}

    def _observing(self, observed: NDArray) -> Family:
        if not same(observed, (latest := self._latest)[0]):
            latest = self._latest = (np.array(observed), self.family.with_observed(observed))
        return latest[1]

    def _fitted(self, values: Mapping[str, NDArray]) -> Family | None:
        """The family that the trace was fitted to, if this is a draw of the posterior predictive."""
        if (call := posterior_predictive_call()) is None:
            return None
        name, drawn = self.record.indicators, call.point
        is_kept = (
            same(values[field], drawn.get(self.record.random[field], ())) for field in self.family.latent
        )
        if name in drawn and not same(values["indicators"], drawn[name]) and any(is_kept):
            raise InputError(
                f"The parameters of {self.name!r} in this trace belong to its own draws of {name!r}, which "
                "were replaced, as by `pm.do`. Sample the changed model first."
            )
        if not self.record.observed_may_change:
            if call.observed_data is not None and self.name in call.observed_data:
                return self._observing(call.observed_data[self.name].values)
            if (variable := call.model.named_vars.get(self.name)) in call.model.observed_RVs:
                return self._observing(tensor_value(call.model.rvs_to_values[variable]))
        if not self.has_outcome:
            raise InputError(f"{self.name!r} was never observed. For new rows, use bs.predict(trace, X).")
        return self.family


def add_likelihood(
    name: str,
    family: Family,
    indicators: TensorVariable,
    *,
    X: Any = None,
    observed: Any = None,
    dims: Any = None,
    data: Mapping[str, Any] | None = None,
    **random: TensorVariable | StoredField,
) -> TensorVariable:
    """Add a family to the model in context, with its latent variables.

    Parameters
    ----------
    name, indicators, dims
        As the user gave them.
    family
        It holds the checked data.
    X, observed
        As the user gave them. They only tell whether there is an outcome, and what `pm.set_data` changes.
    data
        The other arguments that the family has read, such as ``covariates``, by name and as the user gave
        them. If one is a tensor, a later change of it is refused.
    **random
        The family's parameters that are tensors.
    """
    model = pm.modelcontext(None)
    prior, rows = _adopt(family, indicators, model), len(family.observed)
    fields = {
        field: given
        if isinstance(given, StoredField)
        else store_field(f"{name}_{field}", given, rows if field in family.row_fields else None)
        for field, given in random.items()
    }
    tensors = {"indicators": plain(indicators)} | {field: each.tensor for field, each in fields.items()}
    for field in family.latent:
        tensors[field] = _add_latent(name, field, family.latent_distribution(field), tensors)
        fields[field] = StoredField(tensors[field], tensors[field].name)
    claim([*free_sources(model, indicators), *(tensors[field] for field in family.latent)], family.moves)

    unpredictable = only_tensors(**data or {})
    read = unpredictable | {
        f"{key}_data_{k}": part for key, each in fields.items() for k, part in enumerate(each.data)
    }
    is_settable = isinstance(observed, TensorVariable) and same(tensor_value(observed), family.observed)
    if observed is not None and not is_settable:
        read, observed = read | only_tensors(observed=observed), family.observed
    values = {key: np.array(tensor_value(tensor, key)) for key, tensor in read.items()}
    if isinstance(family, Supervised) and (table := _table(name, family, X)) is not None:
        read["X"], values["X"] = table, family.X.values

    names = {field: each.name for field, each in fields.items()}
    layouts = {field: each.layout for field, each in fields.items() if each.layout is not None}
    axes = axes_of([indicators.name, *names.values()], dims)
    record = Record(family, indicators.name, names, is_settable, prior, layouts, axes)
    kept = write_record(name, record)
    if prior is not None:
        kept.append(model.root[f"{indicators.name}_prior"])
    distribution = Likelihood(model.name_for(name), record, observed is not None, values, list(unpredictable))
    return register(name, random_variable(distribution, kept, **tensors, **read), dims, observed=observed)


def supervised_data(
    X: Any,
    indicators: TensorVariable,
    observed: Any,
    covariates: Any,
    classes: Sequence | int = 2,
    kind: type[Outcome] = Classes,
) -> tuple[Columns, Any, Columns]:
    """Check the arguments of a distribution, and put the columns in the order of the indicators.

    ``observed`` may be a checked `Outcome`. ``classes`` counts or lists them when there is none.
    """
    X, observed, covariates = map(tensor_value, (X, observed, covariates), ("X", "observed", "covariates"))
    if observed is None:
        observed = kind.blank(len(X.rows) if isinstance(X, Columns) else np.shape(X)[0], classes)
    columns, y, fixed = check_rows(
        X, observed.values if isinstance(observed, Outcome) else observed, covariates
    )
    outcome = observed if isinstance(observed, Outcome) else kind.of(y)
    return in_indicator_order(columns, indicators, isinstance(X, pd.DataFrame | Columns)), outcome, fixed


def in_indicator_order(columns: Columns, indicators: TensorVariable, named: bool) -> Columns:
    """Match columns to indicators: by name if both have names, else by position."""
    count, labels = shape_of(indicators)[-1], indicator_labels(indicators)
    if count != len(columns.names):
        raise InputError(
            f"{indicators.name!r} is for {count} variables, but the table has {len(columns.names)}."
        )
    positional = list(range(count))
    if labels is None or labels == columns.names or (labels == positional and 0 not in columns.names):
        return columns
    if named and columns.names != positional:
        return columns.select(columns.positions(labels))
    categories, orders = (
        {labels[position]: levels for position, levels in each.items()}
        for each in (columns.categories, columns.orders)
    )
    return Columns(columns.values, labels, columns.rows, categories, orders=orders)


def warn_of_constant(family: Supervised) -> None:
    """Name the columns that can't be selected."""
    if names := [family.names[column] for column in np.flatnonzero(~family.candidates & ~family.X.rare)]:
        message = f"Constant columns are no candidates, and get probability 0: {listing(names)}."
        warnings.warn(message, DataWarning, stacklevel=4)
    warn_of_depth(family)


def warn_of_depth(family: Supervised) -> None:
    if family.depth_caution:
        warnings.warn(family.depth_caution, DataWarning, stacklevel=5)


def _bare(variable: Variable | None) -> Variable | None:
    """A variable without the views that only name it, state its shape or take its labels off."""
    while variable is not None and variable.owner:
        if not isinstance(variable.owner.op, ViewOp | SpecifyShape | TensorFromXTensor):
            break
        variable = variable.owner.inputs[0]
    return variable


def _table(name: str, family: Supervised, X: Any) -> TensorVariable | None:
    """The tensor through which `pm.set_data` gives new rows."""
    if isinstance(X, TensorVariable):
        if tensor_value(X).shape != family.X.values.shape:
            raise InputError("When X is pm.Data, give covariates apart from it, and an outcome for each row.")
        return X
    if issparse(family.X.values) or family.X.values.size > MOST_SETTABLE_CELLS:
        return None
    model, values = pm.modelcontext(None), family.X.values.astype(np.float64)
    table = _TableData(pt.dmatrix, values, strict=False, name=model.name_for(f"{name}_X"))
    model.register_data_var(table)
    return table


def _add_latent(
    name: str, field: str, distribution: Distribution, tensors: dict[str, TensorVariable]
) -> TensorVariable:
    model = pm.modelcontext(None)
    coords = {f"{model.name_for(name)}_{axis}": labels for axis, labels in distribution.axes().items()}
    model.add_coords(coords)
    return register(f"{name}_{field}", random_variable(distribution, **tensors), tuple(coords) or None)


def _adopt(family: Family, indicators: TensorVariable, model: pm.Model) -> Prior | None:
    """Complete the prior on the indicators, and record and return it where it has a closed form."""
    if not isinstance(indicators, Variable) or model.named_vars.get(indicators.name) is not indicators:
        raise InputError(
            "The indicators must be a named variable of the model, such as bs.Subset or pm.Bernoulli. "
            "Wrap a product of Bernoulli variables in pm.Deterministic."
        )
    if indicators.ndim != 1 + family.is_network:
        raise InputError(
            f"{indicators.name!r} has {indicators.ndim} dimensions, which no {family.title} takes."
        )
    if isinstance(distribution := distribution_of(indicators), PriorDistribution):
        distribution.adopt(family.prior_defaults())
    if indicators not in model.free_RVs or (prior := fixed_prior(indicators)) is None:
        return None
    inclusion, name = family.admit(prior).inclusion(), f"{indicators.name}_prior"
    if name not in model.root.named_vars:
        with model.root:  # the indicators' name already carries any prefix
            add_data(name, inclusion)
    elif not np.array_equal(
        model.root[name].get_value(), inclusion
    ):  # two likelihoods rule out different columns
        model.root[name].set_value(np.nan * inclusion)
    return prior
