import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.workflows.targets import node_models

NAMES = list("abcdefg")
SERIES = np.arange(48) // 16
ALL = {"min_probability": 1e-4, "n_jobs": 1}


def course(seed=0, gaps=0.05):
    """c follows a XOR b, and d follows c."""
    rng = np.random.default_rng(seed)
    on = rng.integers(2, size=(len(SERIES), len(NAMES)))
    on[1:, 2] = on[:-1, 0] ^ on[:-1, 1]
    on[1:, 3] = on[:-1, 2]
    table = pd.DataFrame(on + rng.normal(0, 0.2, on.shape), columns=NAMES)
    return table.mask(rng.random(on.shape) < gaps)


def by_edge(fit):
    return bs.edges(fit).set_index(["source", "target"])[["probability", "mcse", "prior"]]


def assert_same(fits, others):
    pd.testing.assert_frame_equal(fits.edges, others.edges, check_exact=True)
    pd.testing.assert_frame_equal(fits.targets, others.targets, check_exact=True)


@pytest.fixture
def fitted(monkeypatch):
    """The targets that are fitted from now on."""
    targets, fit = [], node_models.NodeModel.__call__
    monkeypatch.setattr(node_models.NodeModel, "__call__", lambda self, j: targets.append(j) or fit(self, j))
    return targets


EDGES = st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES))


@settings(max_examples=12)
@given(
    listed=st.lists(EDGES, max_size=5, unique=True),
    weights=st.dictionaries(EDGES, st.sampled_from([0, 0.2, 9]), max_size=4),
    regulators=st.none() | st.lists(st.sampled_from(NAMES), min_size=1, unique=True),
    max_parents=st.integers(0, 3),
    offsets=st.booleans(),
)
def test_boolean_targets_of_a_series_equal_the_joint_posterior(
    listed, weights, regulators, max_parents, offsets
):
    prior = {"required": listed[:2], "forbidden": listed[2:], "weights": weights, "regulators": regulators}
    prior |= {"max_parents": max_parents, "expected_parents": 1.5, "offsets": offsets, "intervened": {1: "c"}}
    joint = by_edge(bs.exact(bs.network_model(course(), SERIES, **prior)))
    sparse = by_edge(bs.fit_targets(course(), SERIES, **prior, **ALL))
    pd.testing.assert_frame_equal(sparse.sort_index(), joint[joint["probability"] >= 1e-4].sort_index())


def test_a_boolean_target_of_independent_rows_equals_its_own_model():
    table = pd.DataFrame(np.random.default_rng(1).integers(3, size=(50, 5)), columns=NAMES[:5])
    table["a"] %= 2
    table["e"] = np.maximum(table["a"], table["b"])
    alone = bs.inclusion(bs.exact(bs.boolean_model(table[NAMES[1:5]], table["a"], alpha=0.9, max_size=2)))
    found = by_edge(bs.fit_targets(table, targets="a", **ALL)).xs("a", level="target")
    np.testing.assert_allclose(found, alone.loc[found.index], atol=1e-9)
    assert set(found.index) == set(alone.index[alone["probability"] >= 1e-4])


def test_a_probit_target_equals_its_own_model_on_the_earlier_values():
    table = course().assign(d=lambda frame: (frame["d"] > 0.5).where(frame["d"].notna()).astype(float))
    follows = np.flatnonzero((np.diff(SERIES) == 0) & table["d"][1:].notna())
    model = bs.probit_model(
        table.iloc[follows], table["d"].to_numpy()[follows + 1], expected_size=2, forced="d"
    )
    alone = bs.inclusion(bs.sample(model, random_seed=1))
    fits = bs.fit_targets(table, SERIES, model="probit", targets="d", random_seed=2, **ALL)
    found = by_edge(fits).xs("d", level="target").loc[alone.index]
    error = np.hypot(found["mcse"], alone["mcse"])
    assert (abs(found["probability"] - alone["probability"]) <= 4 * error + 1e-3).all()
    np.testing.assert_allclose(found["prior"], alone["prior"])
    assert fits.targets.loc["d", "rows"] == len(follows)


@pytest.mark.parametrize(("count", "length"), [(6, 40), (60, 4)])
def test_probit_targets_tell_an_effect_from_the_baselines_of_long_and_short_series(count, length):
    rng, series = np.random.default_rng(0), np.repeat(range(count), length)
    values = rng.normal(size=(len(series), 12))
    values[1:, 1] += 3 * values[:-1, 0]
    values += rng.normal(0, 2, (count, 12))[series]
    fits = bs.fit_targets(values, series, model="probit", targets=range(6), precision=0.07, random_seed=0)
    found = fits.edges.query("source != target and probability > 0.9")
    assert fits.settings["offsets"] and found[["source", "target"]].to_numpy().tolist() == [[0, 1]]


def test_neither_the_cores_nor_the_other_targets_change_a_result():
    options = {"model": "probit", "precision": 0.1, "random_seed": 3, "offsets": True}
    whole = bs.fit_targets(course(), SERIES, n_jobs=1, **options)
    assert_same(whole, bs.fit_targets(course(), SERIES, n_jobs=3, **options))
    pd.testing.assert_frame_equal(
        bs.fit_targets(course(), SERIES, targets=["f"], **options).edges,
        whole.edges.query("target == 'f'").reset_index(drop=True),
    )


def test_only_probable_edges_are_kept():
    fits = bs.fit_targets(course(), SERIES, min_probability=0.9)
    assert set(by_edge(fits).index) == {("a", "c"), ("b", "c"), ("c", "d")}
    assert fits and "7 of 7" in repr(fits) and fits.targets.loc["c", "parents"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("model", ["boolean", "probit"])
def test_a_constant_node_has_no_edges_and_changes_nothing(model):
    options = {"model": model, "precision": 0.1, "random_seed": 1, "targets": ["d"]}
    with pytest.warns(bs.DataWarning, match="'flat'"):
        fits = bs.fit_targets(course().assign(flat=0.1), SERIES, **options | {"targets": ["d", "flat"]})
    assert "flat" not in {*fits.edges["source"], *fits.edges["target"]}
    without = by_edge(bs.fit_targets(course(), SERIES, **options))
    assert by_edge(fits).loc[("c", "d"), "prior"] == pytest.approx(without.loc[("c", "d"), "prior"])


def test_a_failed_target_is_reported_and_tried_again_while_the_rest_are_kept(tmp_path, fitted):
    table = course(gaps=0).assign(g=lambda frame: 2 * frame["a"])
    options = {"model": "probit", "precision": 0.1, "required": [("a", "e"), ("g", "e")]}
    for _ in range(2):
        with pytest.warns(bs.ConvergenceWarning, match="No fit for 'e'.*linearly dependent"):
            fits = bs.fit_targets(table, SERIES, checkpoint=tmp_path / "saved", **options)
    assert not fits and list(fits.failed) == ["e"] and list(fits.targets.index) == list("abcdfg")
    assert fitted[len(NAMES) :] == [4]


def test_a_target_that_ran_out_of_time_is_fitted_again_only_with_more(tmp_path, fitted):
    options = {"model": "probit", "targets": "a", "precision": 0.008, "checkpoint": tmp_path / "saved"}
    for _ in range(2):
        with pytest.warns(bs.ConvergenceWarning, match="Time ran out before 'a'"):
            assert not bs.fit_targets(course(), SERIES, max_seconds=1e-6, **options)
    assert bs.fit_targets(course(), SERIES, **options) and fitted == [0, 0]


def test_a_boolean_target_stops_when_its_time_is_out_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr("bayesieve.models.networks.boolean_scores.NANOSECONDS_AT_ONCE", 1)
    options = {"targets": "c", "checkpoint": tmp_path / "saved"}
    with pytest.warns(bs.ConvergenceWarning, match="Time ran out before 'c'"):
        assert bs.fit_targets(course(), SERIES, max_seconds=1e-9, **options).edges["mcse"].isna().all()
    assert_same(bs.fit_targets(course(), SERIES, **options), bs.fit_targets(course(), SERIES, targets="c"))


def test_a_torn_line_costs_only_its_target(tmp_path, fitted):
    saved = tmp_path / "saved"
    whole = bs.fit_targets(course(), SERIES, checkpoint=saved, n_jobs=1)
    saved.write_bytes(saved.read_bytes()[:-9])
    for _ in range(2):
        assert_same(whole, bs.fit_targets(course(), SERIES, checkpoint=saved))
    assert fitted[len(NAMES) :] == [6]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": course().replace(course().loc[5, "b"], 0.123)}, "the data"),
        ({"data": course().rename(columns={"a": "z"})}, "the column names"),
        ({"series": SERIES // 2}, "series"),
        ({"cut": 0.4}, "the cuts"),
        ({"max_parents": 1}, "max_parents"),
        ({"model": "probit"}, "model"),
        ({"random_seed": 2}, "random_seed"),
        ({"regulators": ["a"]}, "regulators"),
        ({"required": [("a", "b")]}, "required"),
        ({"forbidden": [("a", "b")]}, "forbidden"),
        ({"weights": {("a", "b"): 2}}, "weights"),
    ],
)
def test_another_job_is_refused_and_the_checkpoint_stays(tmp_path, change, named):
    job = {"data": course(), "series": SERIES, "random_seed": 1, "checkpoint": tmp_path / "saved"}
    bs.fit_targets(**job)
    before = job["checkpoint"].read_bytes()
    with pytest.raises(bs.InputError, match=f"differs in: .*{named}"):
        bs.fit_targets(**job | change)
    assert job["checkpoint"].read_bytes() == before


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (other := tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for path, message in ((other, "not a checkpoint"), (tmp_path, "is a folder")):
        with pytest.raises(bs.InputError, match=message):
            bs.fit_targets(course(), SERIES, checkpoint=path)
    assert other.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "probt"}, "Did you mean 'probit'"),
        ({"targets": ["z"]}, "no column 'z'"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "required and forbidden"),
        ({"required": [("a", "a")], "series": None}, "needs a time series"),
        ({"weights": {("a", "b"): -1}}, "'a' -> 'b'"),
        ({"min_probability": 0}, "min_probability"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"scheduler": 8786}, "Dask client or an address"),
        ({"data": np.random.default_rng(0).integers(2, size=(48, 3000)), "max_parents": 4}, "fewer parents"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.fit_targets(**{"data": course(), "series": SERIES, "checkpoint": tmp_path / "saved"} | options)
    assert not list(tmp_path.iterdir())


def test_a_log_gets_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr("bayesieve.workflows.targets.time_left.SECONDS_BETWEEN_LINES", 0)
    bs.fit_targets(course(), SERIES, progressbar=True)
    assert "Targets: 6 of 7, 0:00:0" in capsys.readouterr().err


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_result(tmp_path, fitted):
    data, saved = np.random.default_rng(0).normal(size=(40, 30)), tmp_path / "saved"
    np.save(tmp_path / "data.npy", data)
    options = {"model": "probit", "precision": 0.1, "series": [0] * 40}
    bs.fit_targets(data, targets=[0], **options)  # compiled once, for both processes
    call = f"bs.fit_targets(numpy.load('data.npy'), checkpoint='saved', **{options})"
    script = f"import bayesieve as bs, numpy; {call}"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as run:
        while run.poll() is None and not (saved.exists() and saved.read_bytes().count(b"\n") >= 5):
            time.sleep(0.005)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    fitted.clear()
    resumed = bs.fit_targets(data, checkpoint=saved, **options)
    assert 0 < len(fitted) <= 26
    seed = json.loads(saved.read_text().splitlines()[0])["bayesieve journal"]["random_seed"]
    assert_same(resumed, bs.fit_targets(data, random_seed=seed, **options))
