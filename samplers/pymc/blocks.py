"""Split a PyMC model into the blocks that our samplers update."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pymc as pm
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError, listing
from bayesieve.models.core.distribution import distribution_of, tensors_of
from bayesieve.models.core.family import Family
from bayesieve.models.core.likelihood import Likelihood
from bayesieve.models.core.pymc_internals import without
from bayesieve.models.core.record import record_parts
from bayesieve.models.priors.prior_distribution import PriorDistribution, known_prior
from bayesieve.models.priors.product import free_sources
from bayesieve.samplers.registry import SAMPLERS


class Block(NamedTuple):
    """Indicators, with the likelihoods that one sampler scores itself. All are variables of the model."""

    moves: str
    indicators: TensorVariable
    factors: tuple[TensorVariable, ...]  # the free ones among them: they alone, their factors, or none
    likelihoods: tuple[TensorVariable, ...] = ()
    latent: tuple[TensorVariable, ...] = ()

    @property
    def variables(self) -> tuple[TensorVariable, ...]:
        """The free variables that the sampler updates."""
        return (*self.factors, *self.latent)

    @property
    def is_product(self) -> bool:
        return bool(self.factors) and self.factors[0] is not self.indicators


class PriorAlone(NamedTuple):
    """A model without our likelihoods, and the families whose limits on each block's indicators stay."""

    model: pm.Model
    blocks: list[Block]
    admitted_by: dict[str, list[Family]]


def find_blocks(model: pm.Model) -> list[Block]:
    """Every block of a model. Indicators that several likelihoods share can be in more than one."""
    served: dict[str, list[TensorVariable]] = {
        variable.name: []
        for variable in model.free_RVs
        if isinstance(distribution_of(variable), PriorDistribution)
    }
    for variable in model.basic_RVs:
        if (distribution := likelihood_of(variable)) is not None:
            if variable not in model.observed_RVs:
                raise InputError(
                    f"{variable.name!r} has no outcome, so it can only be simulated. Give `observed`, use "
                    "pm.observe, or call pm.sample_prior_predictive."
                )
            distribution.family_in(model, variable)  # refuses what has changed
            served.setdefault(distribution.record.indicators, []).append(variable)
    return [block for name, its in served.items() for block in _blocks_of(model, model[name], its)]


def other_terms(model: pm.Model, block: Block) -> list[TensorVariable]:
    """The random variables and Potentials that depend on a block's indicators, but aren't its own."""
    own = {*block.likelihoods, *block.variables}
    others = [term for term in (*model.basic_RVs, *model.potentials) if term not in own]
    for latent in block.latent:
        for term in (term for term in others if depends(model, term, [latent])):
            raise InputError(f"{term.name!r} depends on {latent.name!r}, which only its likelihood may.")
    for factor in block.factors if block.is_product else ():
        for term in (*others, *block.factors):
            if term is not factor and depends(model, term, [factor], past=block.indicators):
                raise InputError(
                    f"{term.name!r} depends on the factor {factor.name!r}, which is summed out. Let it "
                    f"depend on the product {block.indicators.name!r} alone."
                )
    terms = [term for term in others if depends(model, term, block.factors)]
    is_known = block.is_product or not block.factors or known_prior(block.indicators)
    return terms if is_known else [block.indicators, *terms]


def prior_alone(model: pm.Model) -> PriorAlone:
    """Take our likelihoods and their latent variables out of a model."""
    blocks = {block.indicators.name: block for block in find_blocks(model)}
    admitted_by: dict[str, list[Family]] = {name: [] for name in blocks}
    dropped = {variable.name for variable in model.deterministics} - set(blocks)
    for variable in model.observed_RVs:
        if (distribution := likelihood_of(variable)) is not None:
            record = distribution.record
            admitted_by[record.indicators].append(distribution.family_in(model, variable))
            dropped |= {variable.name, *(record.random[field] for field in record.family.latent)}
            dropped |= record_parts(model, variable.name)
    prior = without(model, dropped)
    return PriorAlone(prior, [next(_blocks_of(prior, prior[name], [])) for name in blocks], admitted_by)


def likelihood_of(variable: TensorVariable) -> Likelihood | None:
    """The distribution of a variable, if it is one of our likelihoods."""
    distribution = distribution_of(variable)
    return distribution if isinstance(distribution, Likelihood) else None


def _blocks_of(
    model: pm.Model, indicators: TensorVariable, likelihoods: list[TensorVariable]
) -> Iterator[Block]:
    factors, blocks = tuple(free_sources(model, indicators)), list[Block]()
    records = {variable: variable.owner.op.distribution.record for variable in likelihoods}
    # Any sampler may take a closed-form score along, so those come last.
    for variable, record in sorted(records.items(), key=lambda item: item[1].family.moves == "subset"):
        family, tensors = record.family, tensors_of(variable)
        parameters = [tensors[field] for field in record.random if field not in family.latent]
        if any(source in factors for tensor in parameters for source in free_sources(model, tensor)):
            if family.moves != "subset":
                raise InputError(f"The parameters of {variable.name!r} can't depend on {indicators.name!r}.")
            continue  # it is one of the beliefs
        latent = tuple(tensors[field] for field in family.latent)
        for held in (each for each in latent if each not in model.free_RVs):
            raise InputError(f"{held.name!r} is sampled with the indicators, so it can't be set or observed.")
        for place, block in enumerate(blocks):
            if family.moves in SAMPLERS[block.moves].joins:
                blocks[place] = block._replace(
                    likelihoods=(*block.likelihoods, variable), latent=block.latent + latent
                )
                break
        else:
            blocks.append(Block(family.moves, indicators, factors, (variable,), latent))
    if host := next((each for each in blocks if SAMPLERS[each.moves].exclusive), None):
        for other in (each for each in blocks if each is not host and each.latent):
            names = listing([host.likelihoods[0].name, other.likelihoods[0].name])
            raise InputError(f"{names} can't share {indicators.name!r}: both have latent variables.")
        blocks = [host]
    moves = getattr(distribution_of(indicators), "moves", PriorDistribution.moves)
    yield from blocks or [Block(moves, indicators, factors)]


def depends(
    model: pm.Model,
    term: TensorVariable,
    variables: Sequence[TensorVariable],
    past: TensorVariable | None = None,
) -> bool:
    """Whether one of these variables enters a term other than through a random variable or ``past``."""
    blockers = [other for other in (*model.basic_RVs, past) if other is not term]
    return not set(variables).isdisjoint(ancestors([term], blockers))
