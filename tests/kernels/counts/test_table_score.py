import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from bayesieve.kernels.counts.packed import MISSING, pack, pack_response
from bayesieve.kernels.counts.table_score import new_table, table_score_at
from bayesieve.kernels.runtime.scorer import Scorer


@given(
    seed=st.integers(0, 2**32),
    rows=st.sampled_from([1, 5, 63, 64, 65, 300]),
    levels=st.lists(st.integers(1, 5), max_size=14),
    classes=st.integers(2, 4),
    strata=st.integers(1, 3),
    gaps=st.sampled_from([0, 0.1]),
)
def test_the_compiled_score_equals_the_plain_one(seed, rows, levels, classes, strata, gaps):
    rng = np.random.default_rng(seed)
    levels = np.array([*levels, 2])
    X = np.where(
        rng.random((rows, len(levels))) < gaps, np.nan, rng.integers(levels, size=(rows, len(levels)))
    )
    y, stratum = rng.integers(classes, size=rows), rng.integers(strata, size=rows)
    packed = pack(np.nan_to_num(X, nan=MISSING).astype(np.uint8), levels)
    scorer = Scorer(table_score_at, new_table(packed, pack_response(y, classes, stratum), [0.1, 0.9]))
    plain = reference.boolean_score(X, y, (0.1, 0.9), stratum, classes)
    for size in range(len(levels) + 1):
        members = rng.permutation(len(levels))[:size]
        assert scorer(members) == pytest.approx(plain(members), abs=1e-8)


def test_rows_without_an_outcome_do_not_count():
    X, y = reference.small_problem()
    response = pack_response(np.where(np.arange(40) < 10, -1, y), 2)
    scorer = Scorer(table_score_at, new_table(pack(X.astype(np.uint8), np.full(6, 2)), response, 0.9))
    for members in [(), (0, 1), tuple(range(6))]:
        assert scorer(members) == pytest.approx(reference.boolean_score(X[10:], y[10:])(members))


def test_a_scorer_refuses_data_that_it_cannot_lay_out():
    with pytest.raises(TypeError, match="holds arrays"):
        Scorer(table_score_at, (True,))
