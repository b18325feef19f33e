import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.data import simulate
from bayesieve.kernels.counts.packed import MISSING, pack, pack_response
from bayesieve.kernels.counts.table_score import new_table, table_score_at
from bayesieve.kernels.runtime.clock import allowing
from bayesieve.kernels.runtime.scorer import Scorer
from bayesieve.kernels.screens import association, screen, sweep, triples

NOBODY = np.empty(0, np.int64)


def random_table(seed, rows, columns, most_levels=2, gaps=0.0, classes=2, strata=1):
    rng = np.random.default_rng(seed)
    levels = rng.integers(2, most_levels + 1, columns)
    codes = rng.integers(levels, size=(rows, columns)).astype(np.uint8)
    codes[(rng.random(codes.shape) < gaps) & (rng.random(columns) < 0.5)] = MISSING
    return codes, levels, rng.integers(classes, size=rows), classes, rng.integers(strata, size=rows)


def prepared(codes, levels, y, classes, strata, forced=NOBODY, log_weight=None):
    log_weight = np.zeros(len(levels)) if log_weight is None else log_weight
    log_weight[forced] = -np.inf
    return screen.prepare(pack(codes, levels), pack_response(y, classes, strata), log_weight, forced)


def plain_stand_in(codes, y, classes, strata):
    total, complete = 0.0, (codes != MISSING).all(axis=1)
    for stratum in np.unique(strata):
        shares = np.bincount(y[strata == stratum], minlength=classes) / (strata == stratum).sum()
        for state in np.unique(codes[complete], axis=0) if shares.max() < 1 else ():
            counts = np.bincount(y[(strata == stratum) & (codes == state).all(axis=1)], minlength=classes)
            rows, seen = counts.sum(), shares > 0
            squares = ((counts - rows * shares)[seen] ** 2 / shares[seen]).sum()
            total += (squares - association.PRICE_OF_CELL * (classes - 1) * rows) / (
                rows + association.SHRINKAGE
            )
    return total / 2


def scanned(search, size, kept):
    best, tiles = sweep.new_best(kept, size), search.tiles
    for part in sweep.parts_of_sweep(tiles, size):
        prefix = screen.new_prefix(tiles, sweep.most_cells(tiles, size))
        association.scan(tiles, search.additions, part, sweep.first_prefix(part, size), prefix, best)
    best = sweep.merge_best(sweep.new_best(0, size), best, kept)
    return np.sort(tiles.variables[best.sets], axis=1), best.scores


def searched(X, y, order, **options):
    codes, y = np.asarray(X, np.uint8), np.asarray(y, np.int64)
    levels = np.where(codes == MISSING, 0, codes).max(axis=0) + 1
    strata = options.pop("strata", np.zeros(len(y), int))
    scorer = Scorer(table_score_at, new_table(pack(codes, levels), pack_response(y, 2, strata), 0.3))
    search = prepared(codes, levels, y, 2, strata, **options)
    penalty = np.log(codes.shape[1])
    sets, reached = screen.screen(search, lambda sets: scorer.each(sets) - penalty * sets.shape[1], 7, order)
    return [set(row[row >= 0].tolist()) for row in sets], reached.order


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.integers(20, 150),
    st.integers(2, 4),
    st.sampled_from([0.0, 0.2]),
    st.integers(2, 3),
    st.integers(1, 3),
    st.integers(2, 4),
)
def test_the_vector_score_equals_its_plain_definition(seed, rows, most_levels, gaps, classes, strata, size):
    codes, _, y, _, strata = table = random_table(seed, rows, 5, most_levels, gaps, classes, strata)
    sets, scores = scanned(prepared(*table), size, 20)
    assert sorted(map(tuple, sets)) == list(itertools.combinations(range(5), size))
    expected = [plain_stand_in(codes[:, members], y, classes, strata) for members in sets]
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("columns", "size"), [(64, 2), (200, 2), (131, 3), (40, 4)])
def test_the_parts_hold_every_subset_once(columns, size, monkeypatch):
    monkeypatch.setattr(sweep, "OPERATIONS_IN_PART", 1e4)
    monkeypatch.setattr(sweep, "_BYTES_IN_SPAN", 1)
    codes, _, y, classes, strata = table = random_table(1, 70, columns, 3, 0.1)
    count = int(sweep.comb(columns, size))
    sets, scores = scanned(prepared(*table), size, count + 10)
    assert len(sets) == len(np.unique(sets @ columns ** np.arange(size))) == count
    assert (np.diff(sets) > 0).all()
    some = np.linspace(0, count - 1, 20).astype(int)
    expected = [plain_stand_in(codes[:, members], y, classes, strata) for members in sets[some]]
    np.testing.assert_allclose(scores[some], expected, rtol=1e-4, atol=1e-3)
    np.testing.assert_array_equal(scanned(prepared(*table), size, 50)[1], scores[:50])


@pytest.mark.parametrize(
    ("rows", "strata", "most_bytes"), [(90, 1, 2**26), (1500, 3, 2**26), (200, 2, 2**16)]
)
def test_triples_by_subtraction_score_as_those_that_are_counted(rows, strata, most_bytes, monkeypatch):
    monkeypatch.setattr(sweep, "OPERATIONS_IN_PART", 1e6)
    monkeypatch.setattr(sweep, "_BYTES_IN_SPAN", 1)
    monkeypatch.setattr(triples, "FEWEST_CANDIDATES", 1)
    monkeypatch.setattr(triples, "MOST_BYTES", most_bytes)
    codes, levels, y, classes, groups = random_table(3, rows, 140, strata=strata)
    codes[:5, 7], levels[9], codes[:9, 9] = MISSING, 3, 2  # the last tile is left to `scan`
    log_weight = np.random.default_rng(0).normal(size=140)
    search = prepared(codes, levels, y & codes[:, 0], classes, groups, log_weight=log_weight)
    tiles, count = search.tiles, int(sweep.comb(140, 3))
    pairs = triples.tabulate_pairs(tiles, search.additions)
    assert pairs.covered == (128 if most_bytes > 2**16 else 64)

    def every_score(pairs):
        best, prefix = sweep.new_best(count, 3), screen.new_prefix(tiles, sweep.most_cells(tiles, 3))
        for part in sweep.parts_of_sweep(tiles, 3):
            places = sweep.first_prefix(part, 3)
            if pairs:
                counts = triples.new_counts(pairs)
                triples.scan_triples(tiles, search.additions, pairs, part, places, prefix, counts, best)
            association.scan(tiles, search.additions, part, places, prefix, best)
        keys = best.sets[best.rows] @ 140 ** np.arange(3)
        return np.sort(keys), best.scores[np.argsort(keys)]

    (keys, scores), (all_keys, counted) = every_score(pairs), every_score(None)
    np.testing.assert_array_equal(keys, all_keys)
    np.testing.assert_allclose(scores, counted, rtol=1e-4, atol=1e-3)


def test_counts_of_many_full_words_do_not_overflow():
    codes, levels, y, classes, strata = random_table(4, 1200, 3)
    codes[20:] = 1
    sets, scores = scanned(prepared(codes, levels, y, classes, strata), 2, 3)
    expected = [plain_stand_in(codes[:, members], y, classes, strata) for members in sets]
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-3)


def test_forced_variables_act_as_strata():
    codes, _, y, classes, strata = table = random_table(2, 120, 6, 3, strata=2)
    sets, scores = scanned(prepared(*table, forced=np.array([0])), 2, 20)
    assert len(sets) == 10
    expected = [plain_stand_in(codes[:, members], y, classes, 3 * strata + codes[:, 0]) for members in sets]
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-3)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    monkeypatch.setattr(sweep, "OPERATIONS_IN_PART", 1e4)
    X, y, _ = simulate.boolean("M1", rows=20, random_seed=1)  # so few rows make many ties
    with allowing(1):
        alone = searched(X, y, 3)
    with allowing(3):
        assert searched(X, y, 3) == alone


@pytest.mark.parametrize(("formula", "order"), [("A ^ B ^ C", 3), ("A ^ B ^ C ^ D", 4), ("M3", 2)])
def test_the_true_set_comes_first_also_beyond_the_exhaustive_order(formula, order):
    X, y, inputs = simulate.boolean(formula, variables=70, random_seed=1)
    sets, reached = searched(X, y, order)
    assert (sets[0], reached) == (set(X.columns.get_indexer(inputs)), order)


def test_a_strong_input_does_not_crowd_out_an_interaction():
    X, y, inputs = simulate.boolean("S | (A ^ B ^ C)", 500, 150, 0.05, random_seed=1)
    assert searched(X, y, 3)[0][0] == set(X.columns.get_indexer(inputs))


def test_two_separate_interactions_are_joined():
    X, y, inputs = simulate.boolean("(A ^ B ^ C) | (D ^ E ^ F)", 1500, 200, 0.05, random_seed=2)
    assert searched(X, y, 3)[0][0] == set(X.columns.get_indexer(inputs))


def test_a_search_that_runs_out_of_time_claims_no_more_than_it_did():
    X, y, _ = simulate.parity(random_seed=1)
    with allowing(1, seconds=-1):
        assert searched(X, y, 3)[1] == 1


def test_the_order_follows_the_budget():
    tiles = [prepared(*random_table(1, 200, columns)).tiles for columns in (10, 1000, 10000)]
    assert [screen.highest_order(each, 7, screen.USUAL_BUDGETS) for each in tiles] == [7, 3, 2]


def test_the_search_goes_further_while_nothing_shows():
    X, y, inputs = simulate.parity(4, random_seed=1)
    sets, order = searched(X, y, None)
    assert (sets[0], order) == (set(X.columns.get_indexer(inputs)), 4)
    assert searched(*simulate.parity(3, random_seed=1)[:2], None)[1] == 3


def test_nothing_is_left_to_search_when_the_covariates_fix_the_outcome():
    codes, levels, y, classes, _ = random_table(1, 50, 4)
    assert prepared(codes, levels, y, classes, y) is None


@pytest.mark.slow
def test_the_kernels_are_right_without_any_vector_extension(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "plain_definition or every_subset_once or by_subtraction or overflow"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    subprocess.run(command, env=os.environ | plain, check=True, timeout=300)


def reach_of(X, y, monkeypatch, budget):
    for name in ("USUAL_BUDGETS", "BUDGETS_WHILE_NOTHING_SHOWS"):
        monkeypatch.setattr(screen, name, (1e9, budget, 0))
    trace = bs.sample(bs.boolean_model(X, y), random_seed=0)
    return set(bs.inclusion(trace).query("probability > 0.9").index), bs.check(trace)


def test_more_rows_keep_a_rule_that_fewer_find_and_the_verdict_says_what_was_searched(monkeypatch):
    X, y, inputs = simulate.boolean("A ^ B ^ C", 20_000, 300, noise=0.1, random_seed=1)
    found, verdict = reach_of(X[:300], y[:300], monkeypatch, 2e7)
    assert (found, verdict.exhaustive_order, verdict.subsample_order) == (set(inputs), 3, None)
    found, verdict = reach_of(X, y, monkeypatch, 2e7)
    assert (found, verdict.exhaustive_order, verdict.subsample_order) == (set(inputs), 2, 3)
    assert verdict.subsample_rows >= 300 and f"3 on {verdict.subsample_rows} of the rows" in repr(verdict)


def test_a_subsample_keeps_the_rows_of_a_rare_class():
    codes, levels, y, classes, strata = random_table(1, 20_000, 300)
    y = (np.arange(len(y)) % 200 == 0).astype(int)
    part = screen.on_affordable_rows(prepared(codes, levels, y, classes, strata), 3, 2e7)
    assert sweep.cost_of_sweep(part.tiles, 3) <= 2e7 and (part.groups[y == 1] == 1).all()


def test_all_rows_are_searched_when_a_part_of_them_shows_nothing(monkeypatch):
    X, y, _ = simulate.boolean("A ^ B ^ C", 4000, 300, noise=0.5, random_seed=1)
    found, verdict = reach_of(X, y, monkeypatch, 6e7)
    assert (found, verdict.exhaustive_order, verdict.subsample_order) == (set(), 3, None)
