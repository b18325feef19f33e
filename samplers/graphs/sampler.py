"""The sampler behind `MixtureProposalStep`."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.samplers.acceptance import no_beliefs
from bayesieve.samplers.chain import Chain, Sampler, Target
from bayesieve.samplers.graphs.chains import Home, RegrowingChain
from bayesieve.samplers.graphs.lists import NO_SETS, find_sets
from bayesieve.samplers.graphs.published import screen
from bayesieve.samplers.graphs.published_chain import PublishedChain, boolean_scores, preferential_start
from bayesieve.samplers.graphs.target import GraphTarget
from bayesieve.samplers.graphs.window import DOUBT, NEGLIGIBLE, Survey

TRIAL_SLICES, TRIAL_DRAWS = 10, 10


class GraphSampler(Sampler):
    """Regrow blocks of nodes from lists of good parent sets, and edit single parents."""

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        graphs = GraphTarget.of(target)
        if self.published:
            self.preferred, complete = screen(boolean_scores(graphs).nodes)
        else:
            point, self.homes = _pilot(graphs)
            self.good, complete = find_sets(graphs, point) if target.families else (NO_SETS, True)
            self.lists = self.good.lists(graphs.prior)
            if len(self.homes) > 1:
                self.homes = self._contending(target._replace(beliefs=no_beliefs()))
        if not complete:
            self.facts["cut_short"] = 1

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        """Chains take turns to start from the empty, a random and a preferential network."""
        kind = 0 if index is None or out_of_time() else index % 3
        if kind == 1:
            alone = target._replace(families=())
            lists = NO_SETS.lists(GraphTarget.of(alone).prior)
            start = RegrowingChain(alone, NO_SETS, lists, rng, start).draw(1, 10).indicators[0]
        if self.published:
            start = preferential_start(target, self.preferred, start, rng) if kind == 2 else start
            return PublishedChain(target, self.preferred, rng, start)
        chain = RegrowingChain(target, self.good, self.lists, rng, start)
        if index is not None:
            chain.home = self.homes[index % len(self.homes)]
        if kind == 2:
            chain.advance(chain.proposals._replace(edits=0, groups=0, blocks=0), 1, 1, allowance=1e300)
        return chain

    def _contending(self, target: Target) -> list[Home]:
        """The basins of the flip rate in which a short search finds a graph that is about as good as any.

        Chains seldom cross between basins, and a free search leads them all to the lowest rate. Each basin
        that is left gets chains of its own, so they agree only if they do cross.
        """
        tops, start = [], target.prior.start()
        for home in self.homes:
            chain = RegrowingChain(target, self.good, self.lists, np.random.default_rng(0), start)
            chain.home = home
            for done in range(1, TRIAL_SLICES + 1):
                if out_of_time():
                    return self.homes
                draws = chain.tune(TRIAL_DRAWS, done / TRIAL_SLICES)
            tops.append(draws.log_posterior.max())
        least = max(tops) - NEGLIGIBLE - DOUBT * len(start)
        return [home for home, top in zip(self.homes, tops, strict=True) if top > least]


def _pilot(target: GraphTarget) -> tuple[int, list[Home]]:
    """The point of the grid that a pilot favours, and the basins that may hold the posterior."""
    if len(target.scores.log_weight) > 1:
        with suppress(TimeoutError):  # the search for sets then finds the time out too
            survey = Survey(target)
            point = int((target.scores.log_weight + survey.floors.sum(axis=0)).argmax())
            return point, [*survey.basins()]
    return target.scores.typical_point, [True]
