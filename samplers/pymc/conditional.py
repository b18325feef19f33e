"""A block's posterior given the model's other variables, as a `Target` that a sampler can run on."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.distribution import tensors_of
from bayesieve.models.core.family import Family
from bayesieve.models.core.symbolic import Parameters, Point, check_ranges, is_random, shape_of, tensor_value
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import Prior
from bayesieve.samplers.acceptance import log_belief, no_beliefs
from bayesieve.samplers.chain import Draws, Sampler, Target, latent_key
from bayesieve.samplers.pymc.beliefs import BoundTerms, Terms
from bayesieve.samplers.pymc.blocks import Block, likelihood_of, other_terms
from bayesieve.samplers.pymc.origins import Origin, origin_of
from bayesieve.samplers.pymc.probing import allowed_start, rewarded_groups, single_effects
from bayesieve.samplers.registry import SAMPLERS, prior_sampler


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
    origin
        In place of the block's own.
    """

    def __init__(
        self,
        model: pm.Model,
        block: Block,
        point: Point,
        admitted_by: Sequence[Family] = (),
        origin: Origin | None = None,
    ) -> None:
        self.name, self.shape = block.indicators.name, shape_of(block.indicators)
        self.moves, self.point = block.moves, point
        self.families: list[Family] = []
        self.fields: list[Parameters] = []
        self.latent: dict[str, str] = {}  # the variable's name for each key of `Draws.latent`
        for variable in block.likelihoods:
            self._add_likelihood(model, variable)
        self.admitted_by = [*self.families, *admitted_by]
        self.origin, terms = origin or origin_of(model, block), other_terms(model, block)
        self.has_other_terms = bool(terms)
        self.terms = Terms(model, self.origin, terms) if terms or self.origin.has_belief else None
        self.tilt, self.groups = np.zeros(int(np.prod(self.shape))), no_beliefs().groups
        self.start = self._probe(model.rvs_to_initial_values.get(block.indicators))

    @property
    def sampler_class(self) -> type[Sampler]:
        return SAMPLERS[self.moves].sampler if self.families else prior_sampler(self.fixed_prior)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the target stays the same whatever other steps do."""
        parameters = [self.origin.parameters, *self.fields]
        return not (any(each.is_random for each in parameters) or (self.terms and self.terms.others))

    @property
    def prior_is_closed(self) -> bool:
        """Whether the arrays of the prior that the model was built with are the whole prior."""
        is_random = self.origin.parameters.is_random or self.origin.is_averaged
        return self.terms is None and self.origin.is_own and not is_random

    def prior_inclusion(self) -> NDArray[np.float64]:
        """The probabilities under the whole prior of a fixed target; NaN where there is no closed form."""
        return (
            np.full(self.shape, np.nan) if self.has_other_terms else self.origin.inclusion(self.fixed_prior)
        )

    def without_likelihoods(self) -> Self:
        """The whole prior: all that the model says of the indicators apart from this block's likelihoods."""
        prior = copy.copy(self)
        prior.families, prior.fields, prior.latent, prior._fixed_families = [], [], {}, ()
        return prior

    def bind(self, point: Point) -> BoundTerms | None:
        """The beliefs for one chain. A target that uses them is valid for as long as they are alive."""
        if self.terms is None:
            return None
        return BoundTerms(self.terms, self.origin.extended(point), self.tilt, self.groups)

    def target(self, point: Point, bound: BoundTerms | None) -> Target:
        """The target at a point."""
        families = self.families_at(point)
        prior = self._prior(point) if self.origin.parameters.is_random else self.fixed_prior
        if bound is None:
            return Target(families, prior, no_beliefs())
        bound.update(self.origin.extended(point))
        return Target(families, prior.tilted(self.tilt), bound.beliefs)

    def families_at(self, point: Point) -> tuple[Family, ...]:
        """Those with no random parameter stay the same objects, so that a chain keeps its work on them."""
        return tuple(
            family.given(fields(point)) if fields.is_random else family
            for family, fields in zip(self._fixed_families, self.fields, strict=True)
        )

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
        if not self.families and isinstance(target.prior, GraphPrior):
            facts = {**facts, "is_network": 1}  # no likelihood's record says so
        statistics: dict[str, NDArray] = {
            "lp": draws.log_posterior,
            "size": draws.indicators.reshape(count, -1).sum(axis=1, dtype=np.int32),
            "at_limit": target.prior.at_limit(draws.indicators),
            "prior_is_whole": np.full(count, self.prior_is_closed),
            "prior_is_fixed": np.full(count, self.prior_is_closed),  # stays False after a run on the prior
            **{fact: np.full(count, value) for fact, value in facts.items()},
        }
        return {f"{self.name}_{name}": values for name, values in statistics.items()}

    def _add_likelihood(self, model: pm.Model, variable: TensorVariable) -> None:
        distribution, tensors = likelihood_of(variable), tensors_of(variable)
        assert distribution is not None
        family, names = distribution.family_in(model, variable), distribution.record.random
        fields = Parameters(model, {field: tensors[field] for field in names if field not in family.latent})
        check_ranges(fields(self.point), family.ranges)
        self.latent |= {latent_key(field, len(self.families)): names[field] for field in family.latent}
        self.families.append(family)
        self.fields.append(fields)

    @cached_property
    def _fixed_families(self) -> tuple[Family, ...]:
        return tuple(
            family.given(fields.fixed) for family, fields in zip(self.families, self.fields, strict=True)
        )

    @cached_property
    def fixed_prior(self) -> Prior:
        """The admitted prior at the first point."""
        return self._prior(self.point)

    def _prior(self, point: Point) -> Prior:
        prior = self.origin.prior(point)
        for family in self.admitted_by:
            prior = family.admit(prior)
        return prior

    def _probe(self, initval: Any) -> NDArray[np.int8]:
        """Learn the tilt and groups, and return a state that is allowed."""
        self.origin.check(self.point)
        bound, prior = self.bind(self.point), self.fixed_prior
        if bound is None or self.terms is None:
            return prior.start()
        is_drawn = isinstance(initval, str) or (isinstance(initval, TensorVariable) and is_random(initval))
        hints = [
            self.origin.indicators(self.point) if self.point else None,
            None if is_drawn else tensor_value(initval),
        ]
        start = allowed_start(bound, prior, self.terms.names, [hint for hint in hints if hint is not None])
        self.tilt, self.groups = single_effects(bound.beliefs, start), rewarded_groups(bound, start)
        return start.reshape(prior.start().shape)
