"""The changes to a sum's terms, each with its reverse.

They work on drafts, whose cuts, sides and operator are drawn from the prior and so cancel from the ratio.
Each returns the log ratio of the proposal's chances, times that of the terms' weights, or minus infinity.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.runtime.compiled import by_address, inner_kernel
from bayesieve.models.sums.prior import REUSE
from bayesieve.models.sums.terms import (
    BLANK,
    STRIDE,
    Alphabet,
    draw_literal,
    draw_operator,
    key_of,
    lift,
    log_form,
    settle,
    size_of,
)
from bayesieve.samplers.weighted import Weighted, draw_index, uniform_below

ADD_OR_DROP, REPLACE, TWO_FOR_ONE, GROW_OR_SHRINK, SWAP, SPLIT_OR_MERGE, JUMP = range(MOVES := 7)
SHARES = np.array([0.42, 0.1, 0.08, 0.16, 0.12, 0.05, 0.07])
TERMS_OUT = np.array([[1, 0], [1, 1], [2, 1], [1, 1], [1, 1], [2, 1]])  # [move, back or forth]
MOST_JUMPING = 8  # terms; longer sums are seldom seen twice
FROM_SCREEN = 0.8  # the share of the whole terms that are proposed


@by_address
class Sums(NamedTuple):
    """Whole sums that a chain has seen, by ascending key."""

    keys: NDArray[np.int64]  # the exclusive or of the terms'
    terms: NDArray[np.int32]  # [sum, term, place], padded with BLANK
    log_weight: NDArray[np.float64]  # of its terms, a priori
    chances: Weighted


@by_address
class Proposals(NamedTuple):
    alphabet: Alphabet
    moves: Weighted
    variables: Weighted
    listed: NDArray[np.int32]  # whole terms, by ascending key
    keys: NDArray[np.int64]
    terms: Weighted
    sums: Sums


class Change(NamedTuple):
    leaving: NDArray[np.int64]  # places among the terms, or -1
    drafts: NDArray[np.int32]  # those that enter, unless they begin with BLANK


@inner_kernel
def _find(keys: NDArray[np.int64], key: np.int64) -> int:
    """Its place among ascending keys, or -1."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low if keys[low] == key else -1


@inner_kernel
def _log_whole(proposals: Proposals, term: NDArray) -> float:
    """A term's weight over its chance of being proposed whole."""
    size = size_of(term)
    chance = (1 - FROM_SCREEN) / (len(term) - 1)
    for place in range(1, size + 1):
        chance *= place * math.exp(proposals.variables.log_probability[term[place] // STRIDE])
    listed = _find(proposals.keys, key_of(term))
    if listed >= 0:
        chance += FROM_SCREEN * math.exp(
            proposals.terms.log_probability[listed] - log_form(proposals.alphabet, term)
        )
    return size * math.log(REUSE) - math.log(chance)


@inner_kernel
def _new_literal(proposals: Proposals, draft: NDArray, place: int, rng: np.random.Generator) -> float:
    variable = draw_index(proposals.variables, rng)
    draft[place] = draw_literal(proposals.alphabet, variable, rng)
    return proposals.variables.log_probability[variable]


@inner_kernel
def _draw_whole(proposals: Proposals, draft: NDArray, rng: np.random.Generator) -> float:
    if rng.random() < FROM_SCREEN:
        for place, number in enumerate(proposals.listed[draw_index(proposals.terms, rng)]):
            draft[place] = number
        return _log_whole(proposals, draft)
    draft[0] = draw_operator(rng)
    for place in range(1, 2 + uniform_below(len(draft) - 1, rng.random())):
        _new_literal(proposals, draft, place, rng)
    return _log_whole(proposals, draft) if settle(proposals.alphabet, draft) else -np.inf


@inner_kernel
def _resize(proposals: Proposals, draft: NDArray, grows: bool, rng: np.random.Generator) -> float:
    size = size_of(draft)
    if grows:
        if size + 1 == len(draft):
            return -np.inf
        return math.log(REUSE / (size + 1)) - _new_literal(proposals, draft, size + 1, rng)
    place = 1 + uniform_below(size, rng.random())
    variable, draft[place] = draft[place] // STRIDE, BLANK
    return proposals.variables.log_probability[variable] - math.log(REUSE / size)


@inner_kernel
def _swap(proposals: Proposals, draft: NDArray, rng: np.random.Generator) -> float:
    """Another variable in one place, or another cut, side or operator."""
    place, which = 1 + uniform_below(size_of(draft), rng.random()), rng.random()
    variable, cuts = draft[place] // STRIDE, proposals.alphabet.cuts[draft[place] // STRIDE]
    if which < 0.5:
        return proposals.variables.log_probability[variable] - _new_literal(proposals, draft, place, rng)
    if which < 0.6:
        draft[0] = draw_operator(rng)
    elif which < 0.75 or cuts == 1:
        draft[place] = draw_literal(proposals.alphabet, variable, rng)
    else:
        step = int(cuts ** (0.8 * rng.random())) * (2 if rng.random() < 0.5 else -2)
        draft[place] = variable * STRIDE + (draft[place] % STRIDE + step) % (2 * cuts)
    return 0.0


@inner_kernel
def _split(drafts: NDArray, count: int, rng: np.random.Generator) -> float:
    size = size_of(drafts[0])
    for place in range(1, size + 1):
        if rng.random() < 0.5:
            drafts[0, place], drafts[1, place] = BLANK, drafts[0, place]
    drafts[0, 0], drafts[1, 0] = draw_operator(rng), draw_operator(rng)
    return math.log(2.0**size / (count + 1))


@inner_kernel
def _merge(drafts: NDArray, count: int, rng: np.random.Generator) -> float:
    one, two = size_of(drafts[0]), size_of(drafts[1])
    if one + two >= drafts.shape[1]:
        return -np.inf
    for place in range(1, two + 1):
        drafts[0, one + place] = drafts[1, place]
    drafts[0, 0], drafts[1, 0] = draw_operator(rng), BLANK
    return math.log(count / 2.0 ** (one + two))


@inner_kernel
def _jump(sums: Sums, terms: NDArray, members: NDArray, change: Change, rng: np.random.Generator) -> float:
    """From one sum that was seen to another. Rival sums can differ in too many terms for the other moves."""
    key = np.int64(0)
    for member in members:
        key ^= key_of(terms[member])
    here, there = _find(sums.keys, key), draw_index(sums.chances, rng)
    if here < 0 or here == there:
        return -np.inf
    for place in range(len(members)):
        change.leaving[place] = place
    for row, term in enumerate(sums.terms[there]):
        for place, number in enumerate(term):
            change.drafts[row, place] = number
    log_chances = sums.chances.log_probability
    return sums.log_weight[there] - sums.log_weight[here] + log_chances[here] - log_chances[there]


@inner_kernel
def propose(
    proposals: Proposals, terms: NDArray, members: NDArray, change: Change, rng: np.random.Generator
) -> float:
    """Fill in a change of the sum whose terms are these rows of ``terms``."""
    move, is_forth, count = draw_index(proposals.moves, rng), rng.random() < 0.5, len(members)
    leaving, drafts, alphabet = change.leaving, change.drafts, proposals.alphabet
    leaving[:], drafts[:] = -1, BLANK
    if move == JUMP:
        return _jump(proposals.sums, terms, members, change, rng)
    out, into = TERMS_OUT[move, int(is_forth)], TERMS_OUT[move, 1 - is_forth]
    if count < out:
        return -np.inf
    if out:
        leaving[0] = uniform_below(count, rng.random())
    if out == 2:
        leaving[1] = (leaving[0] + 1 + uniform_below(count - 1, rng.random())) % count
    if move < GROW_OR_SHRINK:
        log_ratio = 0.0
        for place in range(out):
            log_ratio += math.log(count - place) - _log_whole(proposals, terms[members[leaving[place]]])
        for place in range(into):
            log_ratio += _draw_whole(proposals, drafts[place], rng) - math.log(count - out + place + 1)
        return log_ratio
    for place in range(out):
        lift(alphabet, terms[members[leaving[place]]], drafts[place], rng)
    if move == GROW_OR_SHRINK:
        log_ratio = _resize(proposals, drafts[0], is_forth, rng)
    elif move == SWAP:
        log_ratio = _swap(proposals, drafts[0], rng)
    else:
        log_ratio = _split(drafts, count, rng) if is_forth else _merge(drafts, count, rng)
    for draft in drafts:
        if draft[0] != BLANK and not settle(alphabet, draft):
            return -np.inf
    return log_ratio
