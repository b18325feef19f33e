"""New files for a saved folder: their depth, alleles, scale and absent genes."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from bayesieve.cli.app import run_command

Y = np.tile(["a", "b"], 20)


@pytest.fixture
def fit(tmp_path, capsys):
    def fitted(path, *options):
        arguments = ["boolean", str(path), "--max-size", "1", "--folds", "0", "--out", str(tmp_path / "fit")]
        assert run_command([*arguments, *options]) == 0
        capsys.readouterr()
        return pd.read_csv(tmp_path / "fit" / "inclusion.csv", index_col=0)["probability"]

    return fitted


@pytest.fixture
def predict(tmp_path, capsys):
    def predicted(path, *options):
        """The predictions, or None if they were refused, and what was said."""
        code = run_command(["predict", str(tmp_path / "fit"), str(path), *options])
        printed = capsys.readouterr()
        return None if code else pd.read_csv(io.StringIO(printed.out)), printed.err

    return predicted


@pytest.fixture
def write(tmp_path):
    def written(frame):
        frame.add_prefix("s", axis=0).to_csv(tmp_path / "table.csv", index_label="sample")
        return tmp_path / "table.csv"

    return written


def test_depth_is_no_signal_and_new_samples_are_normalised_too(fit, predict, write):
    rng = np.random.default_rng(0)
    means = rng.lognormal(5, 1, 60) * np.where(Y == "b", 2, 1)[:, None]
    counts = pd.DataFrame(rng.poisson(means)).add_prefix("g")
    assert fit(write(counts.assign(y=Y)), "--target", "y", "--log").sum() < 0.5
    counts["g5"] *= np.where(Y == "b", 4, 1)
    assert fit(write(counts.assign(y=Y)), "--target", "y", "--log", "--overwrite")["g5"] > 0.99
    predictions, said = predict(write((counts * 6).assign(Y=Y)))
    assert predictions["predicted"].tolist() == predictions["observed"].tolist() == Y.tolist()
    assert "normalised for sequencing depth" in said
    assert "look logged" in predict(write(np.log2(counts + 1)))[1]


def test_another_scale_is_refused_and_absent_genes_are_all_named(fit, predict, write, tmp_path):
    logs = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (40, 30))).add_prefix("g")
    logs["g5"] += 8 * (Y == "b")
    fit(write(logs.assign(y=Y)), "--target", "y")
    predictions, said = predict(write(2**logs))
    assert predictions is None and "another scale" in said
    absent = [f"g{j}" for j in range(20, 30)]
    predictions, said = predict(path := write(logs.drop(columns=absent)))
    assert predictions is None and all(name in said for name in [*absent, "--allow-absent"])
    assert predict(path, "--allow-absent")[0]["predicted"].tolist() == Y.tolist()


def test_a_folder_of_the_first_release_still_predicts(fit, predict, write, tmp_path):
    raw = pd.DataFrame(np.random.default_rng(0).lognormal(3, 0.2, (40, 3))).add_prefix("g")
    raw["g1"] *= np.where(Y == "b", 9, 1)
    fit(path := write(raw.assign(y=Y)), "--target", "y", "--log", "--floor", "1")
    expected = predict(path)[0]
    recipe = {
        "target": "y",
        "outcomes": ["a", "b"],
        "variables": list(raw),
        "covariates": [],
        "categories": {},
    }
    recipe |= dict.fromkeys(["positive", "classes", "target_cut", "missing"]) | {
        "log_offset": 0.0,
        "floor": 1.0,
    }
    (tmp_path / "fit" / "run.json").write_text(json.dumps({"version": "0.1.0", "recipe": recipe}))
    pd.testing.assert_frame_equal(predict(path)[0], expected)


def test_swapped_alleles_give_the_same_predictions(fit, predict, tmp_path):
    to_bed = pytest.importorskip("bed_reader").to_bed
    counts = np.c_[2 * (Y == "b"), np.arange(40) % 3].astype(float)
    about = {"pheno": 1 + (Y == "b"), "allele_1": ["A", "C"], "allele_2": ["G", "T"]}
    to_bed(tmp_path / "a.bed", counts, about)
    to_bed(tmp_path / "b.bed", 2 - counts, about | {"allele_1": ["G", "T"], "allele_2": ["A", "C"]})
    fit(tmp_path / "a.bed", "--target", "PHENOTYPE")
    predictions = predict(tmp_path / "b.bed")[0]
    pd.testing.assert_frame_equal(predictions, predict(tmp_path / "a.bed")[0])
    assert predictions["predicted"].equals(predictions["observed"])
