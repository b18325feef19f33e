"""Which sampler makes each kind of moves that a family asks for. A new sampler is one line here."""

from typing import NamedTuple

from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import Prior, SubsetPrior
from bayesieve.samplers.chain import Sampler
from bayesieve.samplers.graphs.pooling import NetworkSampler
from bayesieve.samplers.regression.sampler import RegressionSampler
from bayesieve.samplers.subsets.sampler import SubsetSampler
from bayesieve.samplers.sums.sampler import SumSampler


class Listing(NamedTuple):
    """A sampler, and what else it can run on."""

    sampler: type[Sampler]
    joins: tuple[str, ...] = ()  # the moves of further families that may be in its `Target`
    exclusive: bool = False  # its latent variables only fit its own state: other likelihoods are beliefs
    prior: type | None = None  # the kind of prior that it samples when there is no likelihood


SAMPLERS: dict[str, Listing] = {
    "subset": Listing(SubsetSampler, joins=("subset",), prior=SubsetPrior),
    "graph": Listing(NetworkSampler, prior=GraphPrior),
    "regression": Listing(RegressionSampler, joins=("regression",), exclusive=True),
    "sum": Listing(SumSampler, exclusive=True),
}


def prior_sampler(prior: Prior) -> type[Sampler]:
    """The sampler of a prior alone."""
    return next(each.sampler for each in SAMPLERS.values() if each.prior is type(prior))
