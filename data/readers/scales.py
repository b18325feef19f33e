"""Decide from the numbers what a table needs: size factors for raw counts, and an offset for logs."""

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
    everything: pd.DataFrame,
    aside: list[str],
    normalise: bool | None,
    log: bool,
    floor: float | None,
) -> Preparation:
    """`everything` has the sheet's variables and the genes that weren't chosen."""
    values = numeric_part(sheet.cells).to_numpy() if log else np.empty(0)
    if log and sheet.alleles:
        raise InputError("Genotypes count alleles, and take no --log.")
    if log and sheet.marked_logged and not mostly_whole(values):
        raise InputError("The file says that its values are logged already. Leave out --log.")
    reference, others = (
        ({}, []) if normalise is False or sheet.alleles else _depth(sheet, everything, normalise)
    )
    has_zeros = bool(reference) or (np.maximum(values, -np.inf if floor is None else floor) == 0).any()
    not_counts = [*others, *aside] if reference else []
    return Preparation(reference, not_counts, floor, float(has_zeros) if log else None, sheet.alleles)


def _depth(sheet: Sheet, everything: pd.DataFrame, forced: bool | None) -> tuple[dict[str, float], list[str]]:
    """The reference for size factors, if any, and the columns beside the genes that they don't apply to."""
    numeric, mixed = numeric_part(everything), not (sheet.sorted_out or sheet.variable_lines)
    values = numeric.to_numpy()
    if not (forced or are_counts(values, LEAST_GENES_IN_COLUMNS if mixed else LEAST_GENES)):
        return {}, []
    other = np.fmin.reduce(values) < 0
    if other.mean() > 0.1 and not forced:
        return {}, []
    if not sheet.sorted_out:
        other |= [QUANTITY.fullmatch(name) is not None for name in numeric.columns]
    if mixed:  # A mutation or a clinical measurement may stand among the genes.
        fractions, tops = (values % 1 > 0).any(axis=0), np.fmax.reduce(values)
        other |= ((tops > 0) & (tops <= MOST_ALLELES)) | (fractions & (fractions.mean() < 0.1))
    texts = everything.columns.difference(numeric.columns)
    return depth_reference(numeric.loc[:, ~other]), [*numeric.columns[other], *texts]
