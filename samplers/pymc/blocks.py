"""Split a PyMC model into the blocks that our samplers update."""

from collections.abc import Iterator
from typing import NamedTuple

import pymc as pm
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.models.core.distribution import distribution_of, tensors_of
from bayesieve.models.core.likelihood import Likelihood
from bayesieve.models.priors.prior_distribution import PriorDistribution, known_prior


class Block(NamedTuple):
    """Indicators, with the likelihoods that one sampler scores itself. All are random variables."""

    moves: str
    indicators: TensorVariable
    likelihoods: tuple[TensorVariable, ...] = ()
    latent: tuple[TensorVariable, ...] = ()

    @property
    def variables(self) -> tuple[TensorVariable, ...]:
        """The free variables that the sampler updates."""
        return (self.indicators, *self.latent)


def find_blocks(model: pm.Model) -> list[Block]:
    """Every block of a model. Indicators that several likelihoods share can be in more than one."""
    return [block for variable in model.free_RVs for block in _blocks_of(model, variable)]


def other_terms(model: pm.Model, block: Block) -> list[TensorVariable]:
    """The random variables and Potentials that depend on a block's indicators, but aren't its own."""
    own = {*block.likelihoods, *block.variables}
    others = [term for term in (*model.basic_RVs, *model.potentials) if term not in own]
    for term in others:
        if any(_depends(model, term, latent) for latent in block.latent):
            raise InputError(
                f"{term.name!r} depends on {block.latent[0].name!r}, which only its likelihood may."
            )
    terms = [term for term in others if _depends(model, term, block.indicators)]
    return terms if known_prior(block.indicators) else [block.indicators, *terms]


def likelihood_of(variable: TensorVariable) -> Likelihood | None:
    """The distribution of a variable, if it is one of our likelihoods."""
    distribution = distribution_of(variable)
    return distribution if isinstance(distribution, Likelihood) else None


def prior_moves(ndim: int) -> str:
    """The moves for indicators that no likelihood asks for others."""
    return "graph" if ndim == 2 else "subset"


def _blocks_of(model: pm.Model, indicators: TensorVariable) -> Iterator[Block]:
    pooled, separate, is_ours = [], [], isinstance(distribution_of(indicators), PriorDistribution)
    for variable in model.observed_RVs:
        distribution = likelihood_of(variable)
        if distribution is None or not _is(tensors_of(variable)["indicators"], indicators):
            continue
        is_ours, family, tensors = True, distribution.family, tensors_of(variable)
        fields = [tensor for name, tensor in tensors.items() if name not in ("indicators", *family.latent)]
        if any(_depends(model, tensor, indicators) for tensor in fields if tensor not in model.free_RVs):
            if family.moves != "subset":
                raise InputError(f"The parameters of {variable.name!r} can't depend on {indicators.name!r}.")
        elif family.moves == "subset":
            pooled.append(variable)
        else:
            latent = tuple(tensors[name] for name in family.latent)
            separate.append(Block(family.moves, indicators, (variable,), latent))
    yield from separate
    if pooled or (is_ours and not separate):
        yield Block(prior_moves(indicators.ndim), indicators, tuple(pooled))


def _is(tensor: TensorVariable, variable: TensorVariable) -> bool:
    """Whether a tensor is this variable, or its plain view if the variable is from ``pymc.dims``."""
    return tensor is variable or (hasattr(variable, "dims") and tensor.owner.inputs == [variable])


def _depends(model: pm.Model, term: TensorVariable, variable: TensorVariable) -> bool:
    """Whether a variable enters a term other than through another random variable."""
    blockers = [other for other in model.basic_RVs if other is not term]
    return any(found is variable for found in ancestors([term], blockers))
