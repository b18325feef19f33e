"""Decide from the numbers what a table needs: size factors for raw counts, and an offset for logs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesieve.data.depth import LEAST_GENES, MOST_ALLELES, are_counts, depth_reference, mostly_whole
from bayesieve.data.errors import InputError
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
    values = numeric_part(sheet.cells).to_numpy() if log else np.empty(0)
    if log and sheet.alleles:
        raise InputError("Genotypes count alleles, and take no --log.")
    if log and sheet.marked_logged and not mostly_whole(values):
        raise InputError("The file says that its values are logged already. Leave out --log.")
    steps = Preparation(floor=floor, alleles=sheet.alleles)
    if normalise is not False and not sheet.alleles and (counted := _counted(sheet, genes, normalise)).any():
        counts = genes.loc[:, counted]
        others = [*sheet.cells.columns.difference(counts.columns), *aside]
        steps = replace(steps, reference=depth_reference(counts), not_counts=others)
    has_zeros = steps.reference or (np.maximum(values, -np.inf if floor is None else floor) == 0).any()
    return replace(steps, log_offset=1.0 if has_zeros else 0.0) if log else steps


def _counted(sheet: Sheet, genes: pd.DataFrame, forced: bool | None) -> np.ndarray:
    """Which columns hold raw counts."""
    values, mixed = genes.to_numpy(), not (sheet.sorted_out or sheet.variable_lines)
    other = np.fmin.reduce(values) < 0
    least = LEAST_GENES_IN_COLUMNS if mixed else LEAST_GENES
    if not (forced or (are_counts(values, least) and other.mean() <= 0.1)):
        return np.zeros_like(other)
    if not sheet.sorted_out:
        other |= np.array([QUANTITY.fullmatch(name) is not None for name in genes.columns.tolist()], bool)
    if mixed:  # A mutation or a clinical measurement may stand among the genes.
        fractions, tops = (values % 1 > 0).any(axis=0), np.fmax.reduce(values)
        other |= ((tops > 0) & (tops <= MOST_ALLELES)) | (fractions & (fractions.mean() < 0.1))
    return ~other
