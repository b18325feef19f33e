"""One way to write each sum: ``a & b`` plus ``a & ~b`` makes the same functions as ``a`` plus ``a & b``."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bayesieve.models.sums.literals import FEW_CUTS
from bayesieve.models.sums.terms import AND, BLANK, EMPTY, LINEAR, STRIDE, XOR, Alphabet, holds, literals_of

type Term = tuple[int, ...]

STATES = 2048  # random ones, on which two functions of a few literals are all but sure to differ if they can
REPEATS = 32  # of each state on average, where there are few
MOSTLY = 0.8  # how often a literal is made true, in the states that are its term's
REMEMBERED = 2**14  # groups of terms; the verdict and each answer meet the same ones


def terms_of(draw: NDArray) -> list[Term]:
    """Those in one draw of a sum, without its padding."""
    return [tuple(term) for term in draw[draw[:, 0] != EMPTY].tolist()]


def simplest(alphabet: Alphabet, terms: Sequence[Term], coefficients: NDArray) -> dict[Term, NDArray]:
    """The simplest terms with the same span, each with its coefficients. The intercept takes the rest."""
    own, found = dict(zip(terms, coefficients, strict=False)), {}
    for variables, group in _linked(terms).items():
        if len(group) == 1:
            found[group[0]] = own[group[0]]
            continue
        labels = frozenset((each, alphabet.cuts[each]) for each in variables if alphabet.is_labelled[each])
        simple, change = _simplest(group := tuple(sorted(group)), labels)
        found |= dict(zip(simple, change @ np.array([own[term] for term in group]), strict=True))
    return found


@functools.lru_cache(REMEMBERED)
def _simplest(group: tuple[Term, ...], labels: frozenset[tuple[int, int]]) -> tuple[list[Term], NDArray]:
    """Also the matrix that converts coefficients. ``labels`` pairs variables with their numbers of labels."""
    rng, cuts, terms = np.random.default_rng(0), dict[int, set[int]](), list(group)
    few = {variable: count for variable, count in labels if count <= FEW_CUTS}
    for variable, cut, _ in (each for term in terms for each in literals_of(term)):
        cuts.setdefault(variable, set()).update(range(few.get(variable, 0)) or (cut, cut + 1))
    states = min(STATES, REPEATS * math.prod(map(len, cuts.values())))
    numbers = {variable: rng.normal(size=states) for variable in cuts}
    is_labelled = np.zeros(max(cuts) + 1, bool)
    is_labelled[list(dict(labels))] = True
    levels = {variable: rng.choice(sorted(own), states) for variable, own in cuts.items()}
    for place, term in enumerate(terms):  # or a long AND might hold in none of the states
        for literal in (each for each in term[1:] if each != BLANK):
            own = levels[literal // STRIDE]
            true = own[holds((AND, literal), levels.__getitem__, is_labelled)]
            chosen = (np.arange(states) % (2 * len(terms)) == place) & (rng.random(states) < MOSTLY)
            own[chosen] = rng.choice(true if len(true) else own, chosen.sum())

    def columns(some: Sequence[Term]) -> NDArray:
        found = np.transpose(
            [
                numbers[literals_of(each)[0][0]]
                if each[0] == LINEAR
                else 1.0 * holds(each, levels.__getitem__, is_labelled)
                for each in some
            ]
        )
        return found - found.mean(axis=0)

    while rivals := sorted({each for term in terms for each in _rivals(term, few)} - set(terms), key=_cost):
        ours, theirs = columns(terms), columns(rivals)
        recipes = np.linalg.lstsq(ours, theirs)[0]
        swaps = [
            (
                rival,
                max((terms[at] for at in np.flatnonzero(np.abs(recipe) > 1e-6)), key=_cost, default=rival),
            )
            for rival, recipe, miss in zip(rivals, recipes.T, (ours @ recipes - theirs).T, strict=True)
            if np.abs(miss).max() < 1e-6
        ]
        if not (swaps := [(new, old) for new, old in swaps if _cost(new) < _cost(old)]):
            break
        terms[terms.index(swaps[0][1])] = swaps[0][0]
    return terms, np.linalg.lstsq(columns(terms), columns(group))[0]


def _rivals(term: Term, labels: dict[int, int]) -> Iterator[Term]:
    """With earlier labels too: any two of three labels make the same functions."""
    yield from simpler(term)
    for place, (variable, cut, is_negated) in enumerate(literals_of(term), 1):
        for label in range(cut * (variable in labels)):
            yield *term[:place], variable * STRIDE + 2 * label + is_negated, *term[place + 1 :]


def overlap(one: Term, two: Term) -> bool:
    return not _variables(one).isdisjoint(_variables(two))


def _variables(term: Term) -> frozenset[int]:
    return frozenset(literal // STRIDE for literal in term[1:] if literal != BLANK)


def _linked(terms: Sequence[Term]) -> dict[frozenset[int], Sequence[Term]]:
    """The groups of terms that share variables, by those."""
    groups: dict[frozenset[int], Sequence[Term]] = {}
    for term in terms:
        own = _variables(term)
        met = [variables for variables in groups if variables & own]
        groups[own.union(*met)] = [term, *(each for variables in met for each in groups.pop(variables))]
    return groups


def _cost(term: Term) -> tuple:
    literals = literals_of(term)
    return len(literals), term[0] == XOR, sum(each[2] for each in literals), term


def simpler(term: Term) -> Iterator[Term]:
    """It as an AND, with one negation less, or with one literal less."""
    literals = [each for each in term[1:] if each != BLANK]
    if len(literals) < 2:
        return
    yield AND, *term[1:]
    for place, literal in enumerate(literals):
        yield *term[: place + 1], literal - literal % 2, *term[place + 2 :]
        rest = (*term[1 : place + 1], *term[place + 2 :], BLANK)
        yield (term[0], *rest) if len(literals) > 2 else (AND, rest[0] - rest[0] % 2, *rest[1:])
