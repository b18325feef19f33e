"""The two filters of Zhou et al. (2004), which look at one column at a time."""

import numpy as np
from numpy.typing import NDArray


def between_within(columns: NDArray, codes: NDArray) -> NDArray[np.float64]:
    """The between-class over the within-class sum of squares (section 3.1) of ``[variable, row]`` values."""
    members = codes[:, None] == np.unique(codes)
    overall = columns.sum(axis=1) ** 2 / len(codes)
    of_classes = ((columns @ members) ** 2 / members.sum(axis=0)).sum(axis=1)
    between, within = of_classes - overall, np.einsum("ij,ij->i", columns, columns) - of_classes
    return np.maximum(between, 0) / np.maximum(within, 1e-12)


def largest_t(columns: NDArray, codes: NDArray) -> NDArray[np.float64]:
    """The largest absolute t statistic of one class against the rest (equations 26 and 27).

    As published, the pooled variance is divided by the number of rows.
    """
    ratios = [between_within(columns, codes == code) for code in np.unique(codes)]
    return np.sqrt(len(codes) * np.max(ratios, axis=0))


def preselected(
    columns: NDArray, codes: NDArray, count: int | None, min_t: float | None
) -> NDArray[np.bool_]:
    """Which columns reach ``min_t`` and are among the ``count`` best by `between_within`. Ties all stay."""
    kept = np.ones(len(columns), bool) if min_t is None else largest_t(columns, codes) >= min_t
    if count is not None and count < kept.sum():
        ratios = between_within(columns, codes)
        kept &= ratios >= np.sort(ratios[kept])[-count] * (1 - 1e-9)
    return kept
