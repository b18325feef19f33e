"""Sequencing depth: tell raw counts from other numbers, and find each sample's size factor."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csc_array, issparse

from bayesieve.data.errors import InputError, listing
from bayesieve.data.matrices import Matrix, column_means, dense, mapped, stored

REFERENCE_GENES = 5000
LEAST_GENES = 20  # The median of fewer ratios follows the genes that change.
LEAST_READS = 20  # A ratio of fewer reads is mostly Poisson noise.
MOST_ALLELES = 2
LARGEST_LOG = 30  # No measurement reaches 2 ** 30.


def mostly_whole(values: Matrix) -> bool:
    """Whether the positive cells are counts. RSEM and Salmon share out some reads, which leaves fractions."""
    cells = stored(values)
    some = cells[:: max(1, len(cells) // (50 if cells.ndim == 2 else 100_000))]
    positive = some[some > 0]
    return bool(positive.size and (positive % 1 == 0).mean() > 0.4)


def are_counts(values: Matrix, tops: NDArray, least_columns: int) -> bool:
    """Whether columns with these largest values are read counts, unlike genotypes, grades or percentages."""
    if values.shape[1] < least_columns or not mostly_whole(values):
        return False
    tops = tops[tops > 0]
    small = (tops > LEAST_READS).sum() < 10 or (not issparse(values) and (tops > MOST_ALLELES).mean() < 0.25)
    return not (small or (tops == tops.max()).mean() > 0.2)


def depth_reference(counts: Matrix, genes: list[str]) -> dict[str, float]:
    """The counts of the most expressed genes in a sample of typical depth."""
    means = pd.Series(column_means(counts), genes)
    means = means[means > 0].nlargest(REFERENCE_GENES)
    if means.empty:
        raise InputError("There are no counts to normalise.")
    return (means * np.exp(np.log(size_factors(counts, genes, means.to_dict())).mean())).to_dict()


def size_factors(counts: Matrix, names: list[str], reference: dict[str, float]) -> NDArray[np.float64]:
    """Each sample's median ratio to the reference, as in DESeq.

    Weak genes are pooled first, or the median would be zero in a single cell. Where it still is, the
    totals are compared.
    """
    places = {name: place for place, name in enumerate(names)}
    genes = [gene for gene in reference if gene in places]
    if len(genes) < min(LEAST_GENES, len(reference)):
        absent = [gene for gene in reference if gene not in places]
        raise InputError(
            f"Sequencing depth is judged from genes that the new data lack: {listing(absent)}. "
            "Give the whole table of counts."
        )
    expected = np.array([reference[gene] for gene in genes])
    reads = np.minimum(expected, LEAST_READS)
    _, pools = np.unique((reads.cumsum() - reads) // LEAST_READS, return_inverse=True)
    cells = tuple(np.array([[places[gene] for gene in genes], pools], np.int32))
    shape = len(names), pools[-1] + 1
    pooling, due = (
        csc_array((np.ones(len(genes), np.float32), cells), shape),
        np.bincount(pools, expected)[None],
    )
    if np.isnan(stored(counts)).any():
        due = (due - dense(mapped(np.isnan, counts) @ csc_array((expected, cells), shape))).round(6)
        counts = mapped(np.nan_to_num, counts)
    found = dense(counts @ pooling)
    with np.errstate(invalid="ignore", divide="ignore"):
        median = pd.DataFrame(found / due, copy=False).median(axis=1).to_numpy()
        factors = np.where(median > 0, median, found.sum(axis=1) / due.sum(axis=1))
    return np.where(factors > 0, factors, 1.0)
