"""The sampler of a sum of rules. Before the chains start, a pilot takes turns to screen and to walk."""

from collections import Counter
from itertools import combinations
from typing import ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.memory import require_memory
from bayesieve.kernels.rows import GUIDE
from bayesieve.kernels.runtime.clock import out_of_time
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.models.sums.family import RuleSumFamily
from bayesieve.models.sums.simplest import Term, overlap
from bayesieve.models.sums.terms import AND, BLANK
from bayesieve.samplers.acceptance import no_beliefs
from bayesieve.samplers.chain import Chain, Sampler, Target
from bayesieve.samplers.regression.pilot import run_pilot
from bayesieve.samplers.sums.chain import Guide, SumChain, Terms
from bayesieve.samplers.sums.proposals import MOST_JUMPING
from bayesieve.samplers.sums.screen import TermScreen

MOST_ROUNDS, ROAMING_CYCLES, SETTLING_CYCLES = 8, 12, 20
RESTARTS = 4
LISTED = 400  # of a round's terms


class SumSampler(Sampler):
    """Moves that add, drop, replace, grow, shrink, split and merge terms."""

    tuning_draws: ClassVar[int] = 100

    def __init__(self, target: Target, moves: str = "default") -> None:
        super().__init__(target, moves)
        if self.published:
            raise InputError("A sum of rules has no published moves.")
        family, prior = cast(RuleSumFamily, target.families[0]), cast(SubsetPrior, target.prior)
        cells = family.design.rows * (20 * family.capacity + 4 * len(family.names))
        require_memory(8.0 * cells, "The chains' working arrays", "Use fewer rows, or a lower `max_size`.")
        (start,), rows = (
            run_pilot([family], prior.emptied()._replace(forced=prior.forced[:0]), slots=0).starts,
            family.design.rows,
        )
        first: Term = (AND, 0, *[BLANK] * (family.max_literals - 1))
        self.guide = Guide(start, family.levels, np.ones(rows), np.zeros(rows), {first: 1.0}, [])
        self._search(Target((family,), prior, no_beliefs()), family, prior)

    def _search(self, target: Target, family: RuleSumFamily, prior: SubsetPrior) -> None:
        """Screen the residual, and walk with those terms on offer, until the screen finds no more."""
        screen = TermScreen(
            family, self.guide.levels, np.flatnonzero((prior.log_weight > -np.inf) | prior.start())
        )
        rng, listed = np.random.default_rng(0), Counter[Term]()
        chain = SumChain(self.guide, target, rng, prior.start())
        for turn in range(MOST_ROUNDS + 1):
            self.guide, has_gain = _guide_at(chain, screen, listed)
            if not has_gain or turn == MOST_ROUNDS or out_of_time():
                break
            chain = self._after(chain, target, rng)
            if set(chain.terms) == set(self.guide.terms):
                break
        self.guide = self.guide._replace(seen=self._rivals(chain, target, rng))
        self.facts |= screen.facts | {"searched_terms": 1} | ({"cut_short": 1} if out_of_time() else {})

    def _rivals(self, best: SumChain, target: Target, rng: np.random.Generator) -> Counter[Terms]:
        """Other sums of the same variables, sought from their main effects and from parts of the best."""
        terms, variables, seen = best.terms, np.flatnonzero(best.selection.selected), Counter[Terms]()
        if not any(overlap(*pair) for pair in combinations(terms, 2)) or len(terms) > MOST_JUMPING:
            return seen
        screen = TermScreen(best.family, self.guide.levels, variables)
        parts = [terms[:place] + terms[place + 1 :] for place in range(len(terms))]
        for start in [best.singles(best.selection.selected), *parts]:
            if out_of_time() or not best.select(start):
                continue
            guide, _ = _guide_at(best, screen, Counter[Term]())
            for _ in range(RESTARTS):
                chain = SumChain(guide, target, rng, target.prior.start())
                chain.select(start)
                chain.roam()
                chain.tune(SETTLING_CYCLES, 1.0)
                seen += chain.visits
        return seen

    def _after(self, last: SumChain, target: Target, rng: np.random.Generator) -> SumChain:
        chain = SumChain(self.guide, target, rng, target.prior.start())
        chain.select(last.terms)
        chain.roam(ROAMING_CYCLES)
        chain.tune(SETTLING_CYCLES, 1.0)
        chain.restart(found := chain.terms, RESTARTS)
        chain.select_best([found, chain.terms])
        return chain

    def chain(
        self, target: Target, rng: np.random.Generator, start: NDArray[np.int8], index: int | None
    ) -> Chain:
        """The first chain starts from the pilot's sum, and the others search anew from parts of it."""
        chain = SumChain(self.guide, target, rng, start)
        if index == 0:
            chain.select_best([chain.terms, self.guide.terms])
        elif index:
            chain.restart(self.guide.terms, RESTARTS)
        return chain


def _guide_at(chain: SumChain, screen: TermScreen, listed: Counter[Term]) -> tuple[Guide, bool]:
    """From the residual of a chain's sum, whose best terms join ``listed``; and whether any would pay."""
    chain.settle()
    family, part, now = chain.family, chain.likelihood.part, chain.likelihood.part.rows
    rows = family.design.rows
    chain.compiled[0].scorer([GUIDE])
    turned = np.tensordot(
        family.equation_factor @ family.equation_factor.T,
        now.curvature[..., :rows] * (2 - np.eye(len(part.precision)))[..., None],
    )
    weights = (turned + 1e-3 * turned.mean()) / len(part.precision)
    found = screen.search(family.equation_factor.T @ now.gradient[:, :rows], weights)
    order = np.argsort(-found.gains, stable=True)[:LISTED]
    listed.update({tuple(term): 1 / (5 + rank) for rank, term in enumerate(found.terms[order].tolist())})
    offered = listed + Counter(dict.fromkeys(chain.terms, listed.total() / (3 * len(chain.terms) + 30)))
    start = chain.guide.start._replace(
        typical=part.fitted.copy(), log_c=float(part.now[0]["log_c"]), parameters=now.parameters.copy()
    )
    weights = weights * part.precision[0, 0]
    pull = weights * now.predictor[0, :rows] + now.gradient[0, :rows]
    shares = {term: weight / offered.total() for term, weight in offered.items()} or chain.guide.listed
    guide = Guide(start, chain.guide.levels, weights, pull, shares, chain.terms)
    return guide, bool(found.gains.max(initial=0) > 0)
