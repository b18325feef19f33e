"""Which sampler makes each kind of moves that a family or a prior asks for."""

from bayesieve.samplers.chain import Sampler
from bayesieve.samplers.graph_pooling import NetworkSampler
from bayesieve.samplers.probit_sampler import ProbitSampler
from bayesieve.samplers.subset_sampler import SubsetSampler

SAMPLERS: dict[str, type[Sampler]] = {
    "subset": SubsetSampler,
    "graph": NetworkSampler,
    "probit": ProbitSampler,
}
