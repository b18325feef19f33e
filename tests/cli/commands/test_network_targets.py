import numpy as np
import pandas as pd
import pytest

from bayesieve.cli.app import run_command


@pytest.fixture
def network(tmp_path):
    """Runs the command on a series in which '=1+1' follows '<script>'."""
    on = np.random.default_rng(0).integers(2, size=(40, 510))
    on[1:, 1] = on[:-1, 0]
    table = pd.DataFrame(on, columns=["<script>", "=1+1", *(f"g{j}" for j in range(508))])
    table.assign(time=range(40)).to_csv(tmp_path / "table.csv", index=False)
    common = ["network", str(tmp_path / "table.csv"), "--out", str(tmp_path / "out"), "--max-parents", "1"]
    return lambda *options: run_command([*common, *options])


def test_a_wide_table_is_fitted_target_by_target_and_resumes(network, tmp_path, capsys):
    out = tmp_path / "out"
    assert network() == 0
    edges, page = (out / "edges.csv").read_text(), (out / "report.html").read_text()
    assert edges.splitlines()[1].startswith("<script>,'=1+1,1,0,")
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert pd.read_csv(out / "targets.csv")["rows"].tolist() == [39] * 510
    saved = out / "targets.jsonl"
    for options in ([], ["--overwrite"]):
        saved.write_text("\n".join(saved.read_text().splitlines()[:201]))
        assert network(*options) == 0 and "200 of 510 are saved already" in capsys.readouterr().err
        assert (out / "edges.csv").read_text() == edges


def test_other_settings_need_overwrite(network, tmp_path, capsys):
    few = ["--predictors", "g1?"]
    assert network(*few, "--per-target", "boolean") == 0
    assert network(*few, "--per-target", "boolean", "--expected-parents", "1") == 2
    assert "differs in: expected_parents" in capsys.readouterr().err
    assert network(*few) == 2 and "--per-target" in capsys.readouterr().err
    assert network(*few, "--per-target", "probit", "--precision", "0.1", "--overwrite") == 0
    assert "Sampled" in (tmp_path / "out/report.html").read_text()
    assert network(*few, "--per-target", "boolean", "--noise", "flip", "--overwrite") == 2
