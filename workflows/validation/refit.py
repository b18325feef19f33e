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
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.distribution import random_variable, register, tensors_of
from bayesieve.models.core.family import Family
from bayesieve.models.core.likelihood import add_likelihood, tensor_value
from bayesieve.models.core.pymc_internals import without
from bayesieve.models.priors.prior_distribution import PriorDistribution
from bayesieve.models.priors.subset_prior import Prior
from bayesieve.models.regression.probit import UtilityDistribution
from bayesieve.samplers.pymc.blocks import likelihood_of

LATENT_DISTRIBUTIONS: dict[str, Any] = {"utility": UtilityDistribution}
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
        self.prior, self.model = whole_prior(fit), model
        if model is not None:
            check_model(fit, model)
        elif self.prior is None:
            raise InputError(NEEDS_MODEL)

    def __getstate__(self) -> dict[str, Any]:
        """joblib's own pickler fails on a PyMC model. It keeps the rest, whose large arrays it shares."""
        return vars(self) | {"model": joblib.wrap_non_picklable_objects(self.model, keep_wrapper=False)}

    def on(self, units: NDArray[np.int64]) -> pm.Model:
        """The model of these units alone. All that the likelihood learns from data is learned from them."""
        return self.of(self.family.take(units))

    def of(self, family: Family) -> pm.Model:
        """The model with another family in place of its own."""
        return self._swapped(family) if self.prior is None else self._rebuilt(family, self.prior)

    def _rebuilt(self, family: Family, prior: Prior) -> pm.Model:
        with prior_model(self.indicators_name, prior) as model:
            _observe(self.name, family, model[self.indicators_name], {})
        return model

    def _swapped(self, family: Family) -> pm.Model:
        assert self.model is not None
        tensors = tensors_of(self.model[self.name])
        fields = {field: tensors[field] for field in tensors.keys() - {"indicators", "X", *family.latent}}
        latent = {tensors[field].name for field in family.latent}
        ours = tuple(f"{self.name}_{part}" for part in ("training_", "prior_", "record"))
        dropped = {data.name for data in self.model.data_vars if data.name.startswith(ours)}
        dropped |= {self.name, f"{self.name}_X", f"{self.indicators_name}_prior", *latent}
        with without(self.model, dropped) as model:
            for dimension in (f"{self.name}_settings", f"{self.name}_row"):
                model.coords.pop(dimension, None)
                model.dim_lengths.pop(dimension, None)
            random = {field: model[tensor.name] for field, tensor in fields.items()}
            _observe(self.name, family, model[self.indicators_name], random)
        return model


def prior_model(name: str, prior: Prior) -> pm.Model:
    """A model of indicators under a stored prior, for `bs.sample`."""
    with pm.Model(model=None) as model:
        register(name, random_variable(_StoredDistribution(prior)))
    return model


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
    for data in model.data_vars:
        if data in rows or data.name == f"{fit.indicators_name}_prior" or data.name not in fit.constant_data:
            continue
        if not np.array_equal(tensor_value(data), fit.constant_data[data.name].values, equal_nan=True):
            raise InputError(f"This is not the model of this trace: its data {data.name!r} differ.")


def _observe(
    name: str, family: Family, indicators: TensorVariable, random: dict[str, TensorVariable]
) -> None:
    plain = getattr(indicators, "values", indicators)
    for field in family.latent:
        distribution = LATENT_DISTRIBUTIONS[field](family)
        random[field] = register(f"{name}_{field}", random_variable(distribution, indicators=plain, **random))
    add_likelihood(name, family, indicators, observed=family.observed, **random)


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
