"""The same model on some of its rows, which is what cross-validation and leave-one-out fit."""

from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.answers.recalibration import is_recalibrated
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.distribution import tensors_of
from bayesieve.models.core.family import Family
from bayesieve.models.core.likelihood import add_likelihood
from bayesieve.models.core.pymc_internals import without
from bayesieve.models.core.record import record_parts
from bayesieve.models.core.row_fields import RowLayout, StoredField
from bayesieve.models.core.symbolic import plain, same, tensor_value
from bayesieve.models.priors.prior_distribution import PriorDistribution, add_prior
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.samplers.pymc.blocks import likelihood_of

NEEDS_MODEL = (
    "A trace doesn't hold Potentials, hyperpriors, random parameters or other likelihoods, and this fit "
    "has some. Pass its model too, as `model=`."
)


class Refit:
    """Builds the model of a fit anew, for other rows.

    Parameters
    ----------
    trace, var_name
        The fit, and the likelihood whose rows change.
    model
        The fit's model. It isn't needed if that is one likelihood under one of our priors, all fixed.
    """

    def __init__(self, trace: xr.DataTree, model: pm.Model | None, var_name: str | None) -> None:
        fit = Fit(trace, var_name)
        self.name, self.indicators_name, self.family = fit.name, fit.indicators_name, fit.family
        self.prior, self.model, self.random = whole_prior(fit), model, fit.record.random
        self.is_recalibrated = is_recalibrated(fit)
        self.layouts = {
            field: fit.record.layouts.get(field) or RowLayout.identity(len(self.family.observed))
            for field in self.family.row_fields
            if field in self.random
        }
        if model is not None:
            check_model(fit, model)
        elif self.prior is None:
            raise InputError(NEEDS_MODEL)

    def __getstate__(self) -> dict[str, Any]:
        """joblib's own pickler fails on a PyMC model. It keeps the rest, whose large arrays it shares."""
        return vars(self) | {"model": joblib.wrap_non_picklable_objects(self.model, keep_wrapper=False)}

    def on(self, units: NDArray[np.int64]) -> pm.Model:
        """The model of these units alone. All that the likelihood learns from data is learned from them."""
        return self.of(self.family.take(units), units)

    def of(self, family: Family, units: Any = slice(None)) -> pm.Model:
        """The model with another family in place of its own, whose rows are these units."""
        if self.prior is None:
            return self._swapped(family, units)
        return fixed_model(self.indicators_name, self.prior, self.name, family)

    def row_fields(self, refitted: Fit, draw: int, units: NDArray[np.int64]) -> dict[str, NDArray]:
        """The fields that have a value a row, at any units of the whole fit, in one draw of a refit."""
        return fixed_fields(self.family, units) | {
            field: layout.take(units).spread(refitted.values(self.random[field], draw))
            for field, layout in self.layouts.items()
        }

    def _swapped(self, family: Family, units: Any) -> pm.Model:
        assert self.model is not None
        latent = [self.random[field] for field in self.family.latent]
        dropped = record_parts(self.model, self.name)
        dropped |= {self.name, f"{self.name}_X", f"{self.indicators_name}_prior"}
        dropped |= {*latent, *(dim for name in latent for dim in self.model.named_vars_to_dims.get(name, ()))}
        with without(self.model, dropped) as model:
            random: dict[str, Any] = {}
            for field in (field for field in self.random if field not in self.family.latent):
                tensor, layout = plain(model[self.random[field]]), self.layouts.get(field)
                if layout is not None:
                    layout = layout.take(units)
                    tensor = layout.spread(tensor)
                random[field] = StoredField(tensor, self.random[field], layout)
            add_likelihood(self.name, family, model[self.indicators_name], observed=family.observed, **random)
        return model


def prior_model(name: str, prior: Prior) -> pm.Model:
    """A model of indicators under a stored prior, for `bs.sample`."""
    with pm.Model(model=None) as model:
        add_prior(name, _StoredDistribution(prior))
    return model


def fixed_model(indicators: str, prior: Prior, name: str, family: Family) -> pm.Model:
    """A `prior_model` with one likelihood."""
    with prior_model(indicators, prior) as model:
        add_likelihood(name, family, model[indicators], observed=family.observed)
    return model


def empty_model(family: Family, indicators: str = "gamma", name: str = "y") -> pm.Model:
    """A `fixed_model` that selects no variable."""
    nothing = SubsetPrior.independent(np.zeros(len(family.names))).emptied()
    return fixed_model(indicators, nothing, name, family)


def fixed_fields(family: Family, units: NDArray[np.int64]) -> dict[str, NDArray]:
    """The family's own `row_fields`, at some units."""
    fields = {name: getattr(family, name) for name in family.row_fields}
    return {name: values[units] for name, values in fields.items() if values is not None}


def whole_prior(fit: Fit) -> Prior | None:
    """The prior that a trace holds, if that and one likelihood are all there is to its indicators."""
    is_fixed, record = fit.statistic("prior_is_fixed"), fit.record
    alone = len(Fit(fit.trace, fit.indicators_name)._records) == 1
    closed = is_fixed is not None and is_fixed.all() and set(record.random) <= set(record.family.latent)
    return record.prior if alone and closed else None


def check_model(fit: Fit, model: pm.Model) -> None:
    """Refuse a model that isn't the one behind this fit, as far as a trace can tell."""
    if not isinstance(model, pm.Model):
        raise InputError(f"`model` must be a pm.Model, not a {type(model).__name__}.")
    distribution = likelihood_of(model[fit.name]) if fit.name in model.named_vars else None
    if (
        distribution is None
        or distribution.family.kind != fit.family.kind
        or distribution.family.names != fit.names
    ):
        raise InputError(f"This is not the model of this trace: it has no such likelihood {fit.name!r}.")
    # New rows for prediction may have been set since, and `bs.sample` completes the prior probabilities.
    rows = {tensors_of(model[fit.name]).get("X"), model.rvs_to_values[model[fit.name]]}
    held = {data.name: data for data in model.data_vars if data not in rows}
    held |= {each.name: model.rvs_to_values[each] for each in model.observed_RVs if not likelihood_of(each)}
    held.pop(f"{fit.indicators_name}_prior", None)
    for group in (fit.constant_data, fit.observed_data):
        for name in held.keys() & group.keys():
            if not same(tensor_value(held[name]), group[name].values):
                raise InputError(f"This is not the model of this trace: its data {name!r} differ.")


class _StoredDistribution(PriorDistribution):
    """A prior as a trace holds it. Only `bs.sample` meets it, and that reads the arrays."""

    title = "Stored"

    def __init__(self, prior: Prior) -> None:
        self.prior = prior

    def arrays(self, **_: NDArray) -> Prior:
        return self.prior

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return self.prior.start().shape

    def logp(self, value: TensorVariable, **_: TensorVariable) -> TensorVariable:
        raise NotImplementedError("A stored prior has no PyTensor logp.")
