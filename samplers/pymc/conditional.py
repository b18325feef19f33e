"""A block's posterior given the model's other variables, as a `Target` that a sampler can run on."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import NDArray
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.distribution import tensors_of
from bayesieve.models.core.family import Family
from bayesieve.models.core.indicators import indicator_shape
from bayesieve.models.core.likelihood import tensor_value
from bayesieve.models.priors.prior_distribution import known_prior
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.samplers.acceptance import log_belief, no_beliefs
from bayesieve.samplers.chain import Draws, Target
from bayesieve.samplers.pymc.beliefs import BoundTerms, Terms
from bayesieve.samplers.pymc.blocks import Block, likelihood_of, other_terms, prior_moves
from bayesieve.samplers.pymc.probing import allowed_start, rewarded_groups, single_effects
from bayesieve.samplers.registry import SAMPLERS

type Point = Mapping[str, NDArray]


class Parameters:
    """Named tensors, evaluated at a point of the model."""

    def __init__(self, model: pm.Model, tensors: Mapping[str, TensorVariable]) -> None:
        self.names, roots = list(tensors), set(ancestors(tensors.values()))
        self.is_random = any(variable in roots for variable in model.free_RVs)
        if not self.is_random:
            self.fixed = {name: tensor_value(tensor) for name, tensor in tensors.items()}
            return
        outputs = model.replace_rvs_by_values(list(tensors.values()))
        inputs = [variable for variable in model.value_vars if variable in set(ancestors(outputs))]
        self.inputs, self.function = (
            [variable.name for variable in inputs],
            pytensor.function(inputs, outputs),
        )

    def __call__(self, point: Point) -> dict[str, NDArray]:
        if not self.is_random:
            return self.fixed
        return dict(zip(self.names, self.function(*(point[name] for name in self.inputs)), strict=True))


class Conditional:
    """All that a model says of one block's indicators.

    Parameters
    ----------
    model, block
        The block is one of the model's.
    point
        Values of the other free variables, at which the beliefs are probed.
    admitted_by
        Families outside the model whose limits on the indicators hold too, for a run on the prior alone.
    """

    def __init__(
        self, model: pm.Model, block: Block, point: Point, admitted_by: Sequence[Family] = ()
    ) -> None:
        self.name, self.shape = block.indicators.name, indicator_shape(block.indicators)
        self.sampler_class, self.point = SAMPLERS[block.moves], point
        self.families = [_family(model, variable) for variable in block.likelihoods]
        self.admitted_by = [*self.families, *admitted_by]
        fields = [field for family in self.families for field in family.latent]
        self.latent = {field: variable.name for field, variable in zip(fields, block.latent, strict=True)}
        self.fields = [
            Parameters(
                model,
                {k: v for k, v in tensors_of(variable).items() if k not in ("indicators", "X", *fields)},
            )
            for variable in block.likelihoods
        ]
        known = known_prior(block.indicators)
        self.prior_arrays = known.arrays if known else None
        self.prior_parameters = Parameters(model, known.tensors if known else {})
        terms = other_terms(model, block)
        self.terms = Terms(model, block.indicators, terms) if terms else None
        self.tilt, self.groups = np.zeros(int(np.prod(self.shape))), no_beliefs().groups
        self.start = self._probe(model.rvs_to_initial_values[block.indicators])

    @property
    def is_fixed(self) -> bool:
        """Whether the target stays the same whatever other steps do."""
        parameters = [self.prior_parameters, *self.fields]
        return not (any(each.is_random for each in parameters) or (self.terms and self.terms.others))

    @property
    def prior_is_closed(self) -> bool:
        """Whether the prior's own arrays are the whole prior."""
        return self.terms is None and not self.prior_parameters.is_random

    def without_likelihoods(self) -> Self:
        """The whole prior: all that the model says of the indicators apart from this block's likelihoods."""
        prior = copy.copy(self)
        prior.families, prior.fields, prior.latent, prior._fixed_families = [], [], {}, ()
        prior.sampler_class = SAMPLERS[prior_moves(len(self.shape))]
        return prior

    def bind(self, point: Point) -> BoundTerms | None:
        """The beliefs for one chain. A target that uses them is valid for as long as they are alive."""
        return BoundTerms(self.terms, self.shape, point, self.tilt, self.groups) if self.terms else None

    def target(self, point: Point, bound: BoundTerms | None) -> Target:
        """The target at a point."""
        families = self._fixed_families
        if any(fields.is_random for fields in self.fields):
            families = self._families(point)
        prior = self._prior(point) if self.prior_parameters.is_random else self._fixed_prior
        if bound is None:
            return Target(families, prior, no_beliefs())
        bound.update(point)
        return Target(families, prior.tilted(self.tilt), bound.beliefs)

    def check_allowed(self, target: Target, indicators: NDArray[np.int8]) -> None:
        """Refuse a start of the user's that has probability 0."""
        if (
            not target.prior.log_probability(indicators) + log_belief(target.beliefs, indicators.ravel())
            > -np.inf
        ):
            raise InputError(f"The initial value of {self.name!r} has probability 0 under the model.")

    def statistics(self, target: Target, draws: Draws, facts: Mapping[str, int]) -> dict[str, NDArray]:
        """What a trace records of these draws."""
        count = len(draws.indicators)
        statistics: dict[str, NDArray] = {
            "lp": draws.log_posterior,
            "size": draws.indicators.reshape(count, -1).sum(axis=1, dtype=np.int32),
            "at_limit": target.prior.at_limit(draws.indicators),
            "prior_is_whole": np.full(count, self.prior_is_closed),
            "prior_is_fixed": np.full(count, self.prior_is_closed),  # stays False after a run on the prior
            **{fact: np.full(count, value) for fact, value in facts.items()},
        }
        return {f"{self.name}_{name}": values for name, values in statistics.items()}

    @cached_property
    def _fixed_families(self) -> tuple[Family, ...]:
        return self._families(self.point)

    @cached_property
    def _fixed_prior(self) -> Prior:
        return self._prior(self.point)

    def _families(self, point: Point) -> tuple[Family, ...]:
        return tuple(
            family.given(fields(point)) for family, fields in zip(self.families, self.fields, strict=True)
        )

    def _prior(self, point: Point) -> Prior:
        if self.prior_arrays is None:
            prior: Prior = SubsetPrior.independent(np.zeros(self.shape))
        else:
            prior = self.prior_arrays(**self.prior_parameters(point))
        for family in self.admitted_by:
            prior = family.admit(prior)
        return prior

    def _probe(self, initval: Any) -> NDArray[np.int8]:
        """Learn the tilt and groups, and return a state that is allowed."""
        bound, prior = self.bind(self.point), self._fixed_prior
        if bound is None or self.terms is None:
            return prior.start()
        hints = [self.point.get(self.name), None if isinstance(initval, str) else tensor_value(initval)]
        start = allowed_start(bound, prior, self.terms.names, [hint for hint in hints if hint is not None])
        self.tilt, self.groups = single_effects(bound.beliefs, start), rewarded_groups(bound, start)
        return start.reshape(prior.start().shape)


def _family(model: pm.Model, variable: TensorVariable) -> Family:
    distribution = likelihood_of(variable)
    assert distribution is not None
    return distribution.family_in(model, variable)
