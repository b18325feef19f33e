"""The command `network` on measurements."""

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli.app import run_command


def run(*arguments):
    return run_command([str(argument) for argument in arguments])


def probable(folder):
    edges = pd.read_csv(folder / "edges.csv").query("probability > 0.5")
    return set(edges[["source", "target", "sign"]].itertuples(index=False))


def course(rows):
    """u represses v."""
    values = np.random.default_rng(0).normal(size=(rows, 3))
    values[1:, 1] = 0.3 * values[1:, 1] - values[:-1, 0]
    return pd.DataFrame(values, columns=list("uvw"))


def test_series_and_steady_states_are_fitted_cross_validated_and_predicted_from(tmp_path):
    steady = pd.DataFrame([[-3, 3, 0], [0, -3, 0.2], [0.1, 0, -3]], columns=list("uvw")).assign(
        held=list("uvw")
    )
    table = pd.concat([course(60).assign(series=np.repeat(["x", "y"], 30), time=[*range(30)] * 2), steady])
    table.to_csv(path := tmp_path / "table.csv", index=False)
    out = tmp_path / "fit"
    assert run("network", path, "--knock-outs", "held", "--folds", 2, "--out", out) == 0
    assert probable(out) == {("u", "v", -1)}
    assert "v, !u" in (out / "network.bnet").read_text()
    assert "3 steady states" in (out / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(out / "cross_validation.csv", index_col=0).loc["gain", "log_loss"] > 0
    assert run("predict", out, path, "--out", tmp_path / "next.csv") == 0
    expected = bs.predict(bs.load(out / "trace.nc"), table)["v"]
    assert pd.read_csv(tmp_path / "next.csv")["P(v)"].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


@pytest.mark.parametrize("options", [["--folds", "0"], ["--per-target", "continuous"]])
def test_cells_are_ordered_by_a_pseudotime_for_each_branch(tmp_path, options):
    rng, places = np.random.default_rng(1), np.arange(54).repeat(10)
    cells = course(54).iloc[places] + rng.normal(0, 0.2, (540, 3))
    branches = {
        name: np.where(places // 18 == own, places, np.nan) for own, name in enumerate(["p", "q", "r"])
    }
    cells.assign(**branches, donor=rng.choice(["m", "n"], 540)).to_csv(
        path := tmp_path / "cells.csv", index=False
    )
    out = tmp_path / "fit"
    assert run("network", path, "--pseudotime", "p,q,r", "--batch", "donor", *options, "--out", out) == 0
    assert probable(out) == {("u", "v", -1)}
    assert bs.edges(bs.load(out / "trace.nc"))["target"][0] == "v"
