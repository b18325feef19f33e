"""Decide from the numbers what a table needs: the steps for raw counts, and an offset for logs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesieve.data.depth import LEAST_GENES, MOST_ALLELES, are_counts, mostly_whole
from bayesieve.data.errors import InputError
from bayesieve.data.matrices import Matrix, column_range, dense, matrix_of
from bayesieve.data.numbers import numeric_part
from bayesieve.data.preparation import Preparation
from bayesieve.data.readers.roles import QUANTITY
from bayesieve.data.readers.table import Sheet

LEAST_GENES_IN_COLUMNS = 50  # A narrower table of whole numbers is more often a clinical one.


def choose_preparation(
    sheet: Sheet,
    genes: pd.DataFrame,
    aside: list[str],
    normalise: bool | None,
    log: bool,
    floor: float | None,
) -> Preparation:
    """`genes` has every column that could be one, chosen or not."""
    steps = Preparation(floor=floor, alleles=sheet.alleles, mutations=sheet.mutations)
    if log:
        values = matrix_of(numeric_part(sheet.cells))
        if sheet.alleles:
            raise InputError("Genotypes count alleles, and take no --log.")
        if sheet.marked_logged and not mostly_whole(values):
            raise InputError("The file says that its values are logged already. Leave out --log.")
        lowest = np.maximum(column_range(values)[0], -np.inf if floor is None else floor)
        steps = replace(steps, log_offset=float((lowest == 0).any()))
    if sheet.mutations:
        return replace(steps, not_counts=sheet.cells.columns.difference(genes.columns).tolist())
    if normalise is False or sheet.alleles:
        return steps
    values = matrix_of(genes)
    if not (counted := _counted(sheet, values, genes.columns.tolist(), normalise or sheet.counted)).any():
        return steps
    names = genes.columns[counted]
    others = [*sheet.cells.columns.union(genes.columns).difference(names), *aside]
    steps = replace(steps, not_counts=others, log_offset=1.0 if log else None)
    return steps.learned_from(values if counted.all() else values[:, counted], names.tolist())


def _counted(sheet: Sheet, values: Matrix, names: list[str], forced: bool) -> np.ndarray:
    """Which columns hold raw counts."""
    mixed, (lowest, tops) = not (sheet.sorted_out or sheet.variable_lines), column_range(values)
    other, least = lowest < 0, LEAST_GENES_IN_COLUMNS if mixed else LEAST_GENES
    if not (forced or (are_counts(values, tops, least) and other.mean() <= 0.1)):
        return np.zeros_like(other)
    if not sheet.sorted_out:
        other |= np.array([QUANTITY.fullmatch(name) is not None for name in names], bool)
    if mixed:  # A mutation or a clinical measurement may stand among the genes.
        fractions = (dense(values) % 1 > 0).any(axis=0)
        other |= ((tops > 0) & (tops <= MOST_ALLELES)) | (fractions & (fractions.mean() < 0.1))
    return ~other
