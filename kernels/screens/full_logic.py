"""The leave-one-out error of the full-logic predictor (Zhou et al. 2004), for one subset or for all.

A row is predicted by the class with the least loss over the other rows of its cell. Ties, an empty cell
and a missing input are settled by the loss over all other rows. ``loss`` is ``[predicted, actual]``.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.kernels.counts.packed import popcount
from bayesieve.kernels.runtime.compiled import inlined_kernel, kernel
from bayesieve.kernels.screens.sweep import (
    Best,
    Part,
    first_prefix,
    in_threads,
    lanes_below,
    merge_best,
    most_cells,
    new_best,
    offer,
    parts_of_sweep,
)
from bayesieve.kernels.screens.tiles import Prefix, Tiles, count_slot, new_prefix, next_prefix, split_rows
from bayesieve.kernels.vectors.lanes import LANES, above, load, new_lanes, spread, store, where_less


class Losses(NamedTuple):
    """How a prediction is judged, and room to work it out."""

    loss: NDArray[np.float32]
    preferred: NDArray[np.int64]  # [class left out, rank]: the predictions, best first over all other rows
    work: NDArray[np.float32]  # [class, lane] for a cell's counts, then for the risks


def preferences(outcome: NDArray[np.int64], loss: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each class of the row left out, the constant predictions from best to worst."""
    risks = loss @ np.bincount(outcome, minlength=len(loss))
    return np.argsort(risks - loss.T, axis=1, kind="stable")


def left_out_predictions(cells: NDArray[np.int64], outcome: NDArray[np.int64], loss: NDArray) -> NDArray:
    """Predict each row from the others, given each row's cell; -1 where an input is missing."""
    counts = np.zeros((cells.max() + 2, len(loss)))
    np.add.at(counts, (cells, outcome), 1)
    risks = np.where(cells[:, None] >= 0, counts[cells] @ loss.T - loss.T[outcome], 0)
    preferred = preferences(outcome, loss)[outcome]
    return preferred[np.arange(len(cells)), np.take_along_axis(risks, preferred, axis=1).argmin(axis=1)]


def search_all(
    tiles: Tiles, outcome: NDArray[np.int64], loss: NDArray[np.float64], size: int, count: int, bar: float
) -> tuple[NDArray[np.int64], int]:
    """Find the subsets of one size with the least loss, and count those whose loss is under ``bar``."""
    preferred = preferences(outcome, loss)
    least_gain = loss[preferred[outcome, 0], outcome].sum() - bar

    def search_part(part: Part | None) -> tuple[Best, int]:
        losses = Losses(loss.astype(np.float32), preferred, new_lanes(2 * len(loss), np.float32))
        best, prefix = new_best(count, size), new_prefix(tiles, most_cells(tiles, size))
        if part is None:
            nobody, end = np.empty(0, np.int64), len(tiles.variables)
            return best, _judge(tiles, losses, nobody, 0, end, least_gain, prefix, best)
        return best, _scan(tiles, losses, part, first_prefix(part, size), least_gain, prefix, best)

    kept, better = new_best(0, size), 0
    parts: list = parts_of_sweep(tiles, size) if size > 1 else [None]
    for best, beating in in_threads(search_part, parts):
        kept, better = merge_best(kept, best, count), better + beating
    return np.sort(tiles.variables[kept.sets], axis=1), better


@kernel
def _scan(
    tiles: Tiles, losses: Losses, part: Part, places: NDArray, least_gain: float, prefix: Prefix, best: Best
) -> int:
    beating = 0
    while places[-1] < part.end_top:
        end = min(places[0], part.end_tile * LANES)
        beating += _judge(tiles, losses, places, part.first_tile, end, least_gain, prefix, best)
        next_prefix(places, part.first_tile * LANES + 1)
    return beating


@kernel
def _judge(
    tiles: Tiles,
    losses: Losses,
    places: NDArray,
    first_tile: int,
    end: int,
    least_gain: float,
    prefix: Prefix,
    best: Best,
) -> int:
    """Offer the prefix with each candidate before the place ``end``. Count those that gain enough."""
    cells, beating = split_rows(tiles, places, prefix), 0
    for tile in range(first_tile, -(-end // LANES)):
        gains, allowed = spread(0.0), lanes_below(end, tile)
        for cell in range(cells):
            gains += _gain_in_cell(tiles, tile, prefix, cell, losses)
        beating += popcount(above(gains, least_gain) & allowed)
        store(prefix.scores, tile, gains)
        offer(best, prefix.scores[tile], above(gains, best.scores[0]) & allowed, tile, places)
    return beating


@inlined_kernel
def _gain_in_cell(tiles: Tiles, tile: int, prefix: Prefix, cell: int, losses: Losses) -> Any:
    """The loss that is saved against the constant prediction, in the cells that a candidate splits off."""
    gain, classes, rows = spread(0.0), len(losses.loss), 0.0
    for label in range(classes):
        store(prefix.counts, label, spread(prefix.totals[cell, label]))
        rows += prefix.totals[cell, label]
    if rows < 2:
        return gain
    first, slots = tiles.first_slot[tile], tiles.first_slot[tile + 1] - tiles.first_slot[tile]
    for slot in range(slots + 1):  # the last turn takes what is left, which is level 0
        for label in range(classes):
            count = left = load(prefix.counts, label)
            if slot < slots:
                count = count_slot(tiles, first + slot, prefix.masks[cell], label)
                store(prefix.counts, label, left - count)
            store(losses.work, label, count)
        if slot < tiles.tile_levels[tile] - 1 or slot == slots:
            gain += _gain_of_counts(losses)
    return gain


@inlined_kernel
def _gain_of_counts(losses: Losses) -> Any:
    loss, work, classes, gain = losses.loss, losses.work, len(losses.loss), spread(0.0)
    for predicted in range(classes):
        risk = spread(0.0)
        for actual in range(classes):
            risk += load(work, actual) * loss[predicted, actual]
        store(work, classes + predicted, risk)
    for actual in range(classes):
        preferred = losses.preferred[actual]
        least, saved = spread(np.inf), spread(0.0)
        for predicted in preferred:
            risk = load(work, classes + predicted) - loss[predicted, actual]
            saved = where_less(
                risk, least, spread(loss[preferred[0], actual] - loss[predicted, actual]), saved
            )
            least = where_less(risk, least, risk, least)
        gain += load(work, actual) * saved
    return gain
