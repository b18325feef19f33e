"""Sequencing depth: tell raw counts from other numbers, and find each sample's size factor."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import blocks

REFERENCE_GENES = 5000
LEAST_GENES = 20  # The median of fewer ratios follows the genes that change.
LEAST_READS = 20  # A ratio of fewer reads is mostly Poisson noise.
MOST_ALLELES = 2
LARGEST_LOG = 30  # No measurement reaches 2 ** 30.


def mostly_whole(values: NDArray) -> bool:
    """Whether the positive cells are counts. RSEM and Salmon share out some reads, which leaves fractions."""
    some = values[:: max(1, len(values) // 50)]
    positive = some[some > 0]
    return bool(positive.size and (positive % 1 == 0).mean() > 0.4)


def are_counts(values: NDArray, least_columns: int) -> bool:
    """Whether these columns are read counts, unlike genotypes, grades or a scale with a ceiling."""
    if values.shape[1] < least_columns or not mostly_whole(values):
        return False
    tops = np.fmax.reduce(values)
    tops = tops[tops > 0]
    small = (tops > LEAST_READS).sum() < 10 or (tops > MOST_ALLELES).mean() < 0.25
    return not (small or (tops == tops.max()).mean() > 0.2)


def depth_reference(counts: pd.DataFrame) -> dict[str, float]:
    """The counts of the most expressed genes in a sample of typical depth."""
    means = counts.mean().astype(float)
    means = means[means > 0].nlargest(REFERENCE_GENES)
    if means.empty:
        raise InputError("There are no counts to normalise.")
    return (means * np.exp(np.log(size_factors(counts, means.to_dict())).mean())).to_dict()


def size_factors(counts: pd.DataFrame, reference: dict[str, float]) -> NDArray[np.float64]:
    """Each sample's median ratio to the reference, as in DESeq.

    Weak genes are pooled first, or the median would be zero in a single cell. Where it still is, the
    totals are compared.
    """
    genes = [gene for gene in reference if gene in counts.columns]
    if len(genes) < min(LEAST_GENES, len(reference)):
        absent = [gene for gene in reference if gene not in counts.columns]
        raise InputError(
            f"Sequencing depth is judged from genes that the new data lack: {listing(absent)}. "
            "Give the whole table of counts."
        )
    expected = np.array([reference[gene] for gene in genes])
    reads = np.minimum(expected, LEAST_READS)
    _, pools = np.unique((reads.cumsum() - reads) // LEAST_READS, return_index=True)
    places, factors = counts.columns.get_indexer(genes), np.ones(len(counts))
    for rows in blocks(len(counts), len(genes)):
        seen = counts.iloc[rows].iloc[:, places].to_numpy(dtype=float)
        found = pd.DataFrame(np.add.reduceat(np.nan_to_num(seen), pools, axis=1))
        due = pd.DataFrame(np.add.reduceat(~np.isnan(seen) * expected, pools, axis=1))
        median = (found / due).median(axis=1)
        factors[rows] = median.where(median > 0, found.sum(axis=1) / due.sum(axis=1))
    return np.where(factors > 0, factors, 1.0)
