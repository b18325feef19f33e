"""Which sampler makes each kind of moves that a family or a prior asks for."""

from bayesieve.samplers.chain import Sampler
from bayesieve.samplers.graphs.pooling import NetworkSampler
from bayesieve.samplers.probit.sampler import ProbitSampler
from bayesieve.samplers.subsets.sampler import SubsetSampler

SAMPLERS: dict[str, type[Sampler]] = {
    "subset": SubsetSampler,
    "graph": NetworkSampler,
    "probit": ProbitSampler,
}
