"""What we assume of numba's internals. The cache's share is in `test_compiled.py`."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from bayesieve.kernels.runtime.scorer import Scorer


class Data(NamedTuple):
    small: np.int8
    table: np.ndarray
    nested: tuple


@numba.njit
def read_back(pointer, members):
    data = pointer[0]
    if members[0] < 0:
        raise IndexError("negative")
    return data.small + data.table[members[0]].copy().sum() * data.nested[0] + data.nested[1][()]


def test_a_score_reads_its_data_whatever_the_layout_and_passes_errors_on():
    table = np.arange(12.0).reshape(3, 4).T[::2]
    scorer = Scorer(read_back, Data(np.int8(3), table, (np.float32(0.5), np.array(7))))
    table += 1
    for row in (0, 1, 0):
        assert scorer([row]) == pytest.approx(3 + table[row].sum() / 2 + 7)
    with pytest.raises(IndexError, match="negative"):
        scorer([-1])
