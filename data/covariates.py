"""Tell the covariates whose numbers are labels, such as batches 1 to 8, from those that measure something."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesieve.data.outcome import MAX_LEVELS, may_number_classes

_GROUPING = re.compile(
    r"(batch|plate|chip|run|lane|site|cent(re|er)|cohort|study|group|cluster|population)([ _.]?(id|no|nr))?",
    re.I,
)


def names_a_grouping(name: Any) -> bool:
    return _GROUPING.fullmatch(str(name)) is not None


def numbered_labels(name: Any, values: NDArray) -> list[int] | None:
    """The labels, if whole numbers count off groups from 0 or 1, or stand in a column named like a batch.

    A slope or a cut through such numbers would leave the groups unadjusted for. Two need no labels.
    """
    distinct = np.unique(values[~np.isnan(values)]).astype(float)
    if len(distinct) < 3 or (distinct % 1).any():
        return None
    few = may_number_classes(distinct, len(values))
    counted_off = few and distinct[0] in (0, 1) and distinct[-1] <= 1.5 * len(distinct)
    named = names_a_grouping(name) and len(distinct) <= MAX_LEVELS
    return distinct.astype(int).tolist() if counted_off or named else None
