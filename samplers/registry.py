"""Which sampler makes each kind of moves that a family asks for. A new sampler is one line here."""

from typing import NamedTuple

from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.samplers.chain import Sampler
from bayesieve.samplers.graphs.pooling import NetworkSampler
from bayesieve.samplers.probit.sampler import ProbitSampler
from bayesieve.samplers.subsets.sampler import SubsetSampler


class Listing(NamedTuple):
    """A sampler, and what else it can run on."""

    sampler: type[Sampler]
    joins: tuple[str, ...] = ()  # the moves of further families that may be in its `Target`
    exclusive: bool = False  # its latent variables only fit its own state: other likelihoods are beliefs
    prior: type | None = None  # the kind of prior that it samples when there is no likelihood


SAMPLERS: dict[str, Listing] = {
    "subset": Listing(SubsetSampler, joins=("subset",), prior=SubsetPrior),
    "graph": Listing(NetworkSampler, prior=GraphPrior),
    "probit": Listing(ProbitSampler),
}


def prior_sampler(prior: Prior) -> type[Sampler]:
    """The sampler of a prior alone."""
    return next(each.sampler for each in SAMPLERS.values() if each.prior is type(prior))


def latent_key(field: str, place: int) -> str:
    """The key in `Draws.latent` of a latent variable of the family at this place in a `Target`."""
    return f"{field}_{place}" if place else field
