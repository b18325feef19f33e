import errno
import io
import signal
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli.app import run_command

AWKWARD = ["<script>", "=1+1", 'a"b', "TGF-β"]


def study(n, seed):
    """The class is the AND of the first two genes."""
    rng = np.random.default_rng(seed)
    on = rng.random((n, 4)) < 0.6
    table = pd.DataFrame(2 ** (6 * on + rng.normal(0, 0.5, on.shape)), columns=AWKWARD)
    about = {
        "sample": [f"{i:03}" for i in range(n)],
        "class": np.where(on[:, 0] & on[:, 1], "ill", "well"),
        "ward": rng.choice(["east", "west"], n),
        "family": np.arange(n) // 3,
    }
    return pd.concat([pd.DataFrame(about), table], axis=1)


def run(*arguments):
    return run_command([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "study.csv"
    study(90, 0).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fitted(table):
    options = "--target class --positive ill --log --covariates ward --group family --folds 3 --cut two-means"
    assert run("boolean", table, *options.split(), "--out", table.parent / "fit") == 0
    return table.parent / "fit"


def test_boolean_finds_the_genes_and_writes_every_result(fitted):
    inclusion = pd.read_csv(fitted / "inclusion.csv")
    assert list(inclusion) == ["variable", "probability", "mcse", "prior", "correlation", "taken_alone"]
    assert inclusion["taken_alone"][0] == "higher in ill"
    assert set(inclusion.query("probability > 0.5")["variable"]) == {"<script>", "'=1+1"}
    assert {'a"b', "TGF-β"} < set(inclusion["variable"])
    assert pd.read_csv(fitted / "rules.csv")["outcome"][0] == "ill"
    model, baseline, *_ = pd.read_csv(fitted / "cross_validation.csv")["log_loss"]
    assert model < baseline / 2
    assert sorted(bs.inclusion(bs.load(fitted / "trace.nc")).index) == sorted(AWKWARD)
    page = (fitted / "report.html").read_text(encoding="utf-8")
    assert "--positive ill" in page and "Values were transformed to log2(x)." in page


def test_predict_repeats_the_logs_and_cuts_keeps_ids_and_scores_itself(fitted, tmp_path, capsys):
    new = study(30, 1)
    new.assign(ward=new["ward"].str.upper()).iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", fitted, tmp_path / "new.csv") == 0
    printed = capsys.readouterr()
    predictions = pd.read_csv(io.StringIO(printed.out), dtype={"sample": str})
    assert predictions["sample"].tolist() == new["sample"].tolist()
    assert ((predictions["predicted"] == "ill") == (new["class"] == "ill")).all()
    assert "Scores on 30 labelled samples" in printed.err
    assert "not seen in training" not in printed.err


def test_predict_takes_one_unlabelled_row_and_names_an_absent_column(fitted, tmp_path, capsys):
    new, out = tmp_path / "new.csv", tmp_path / "out.csv"
    study(1, 1).drop(columns="class").to_csv(new, index=False)
    assert [run("predict", fitted, new, "--out", out) for _ in range(2)] == [0, 2]
    assert list(pd.read_csv(out)) == ["sample", "predicted", "P((not ill))", "P(ill)"]
    study(5, 1).drop(columns="TGF-β").to_csv(new, index=False)
    assert run("predict", fitted, new) == 2
    assert "that the fit used: 'TGF-β'" in capsys.readouterr().err


def test_probit_takes_symbols_weights_and_forced_genes(table, tmp_path, capsys):
    (tmp_path / "genes.csv").write_text("probe,symbol\nTGF-β,TGFB1\n<script>,TP53\n", encoding="utf-8")
    (tmp_path / "weights.csv").write_text("gene,weight\nTP53,0\nelsewhere,2\n")
    options = [
        "--annotation",
        tmp_path / "genes.csv",
        "--weights",
        tmp_path / "weights.csv",
        "--force",
        "TGFB1",
    ]
    code = run("probit", table, "--target", "class", "--log", *options, "--cv", 0, "--out", tmp_path / "fit")
    assert code == 0
    by_symbol = pd.read_csv(tmp_path / "fit" / "inclusion.csv").set_index("symbol")["probability"]
    assert (by_symbol["TGFB1"], by_symbol["TP53"]) == (1, 0)
    printed = capsys.readouterr()
    assert "90 samples" in printed.err and "90 samples" not in printed.out
    assert "TGFB1" in printed.out


def test_network_orders_rows_by_time_and_honours_listed_edges(tmp_path):
    rng = np.random.default_rng(0)
    u = rng.integers(2, size=40)
    course = pd.DataFrame({"time": range(40), "=u": u, "v": np.roll(u, 1), "w": rng.integers(2, size=40)})
    course.sample(frac=1, random_state=0).to_csv(tmp_path / "course.csv", index=False)
    (tmp_path / "never.txt").write_text("v\tw\n")
    options = ["--require", "w->=u", "--forbid", tmp_path / "never.txt", "--out", tmp_path / "fit"]
    assert run("network", tmp_path / "course.csv", *options) == 0
    edges = pd.read_csv(tmp_path / "fit" / "edges.csv").set_index(["source", "target"])["probability"]
    assert edges["'=u", "v"] > 0.99
    assert (edges["w", "'=u"], edges["v", "w"]) == (1, 0)
    assert {"network.bnet", "rules.csv", "report.html"} < {file.name for file in (tmp_path / "fit").iterdir()}


def test_graphml_is_valid_and_keeps_apart_names_with_control_characters(tmp_path, capsys):
    names = ["bell\x07", "bell\\x07", "TGF-β"]
    pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, 3)), columns=names).to_csv(
        tmp_path / "table.csv", index=False
    )
    assert run("network", tmp_path / "table.csv", "--out", tmp_path / "fit") == 0
    assert set(nx.read_graphml(tmp_path / "fit/network.graphml")) == {r"bell\x07", r"bell\\x07", "TGF-β"}
    assert f"(log {bs.bayes_factor(bs.load(tmp_path / 'fit/trace.nc')).log:.2f} " in capsys.readouterr().out


def test_a_fit_that_did_not_converge_is_written_and_has_its_own_exit_code(tmp_path, capsys):
    X, y, _ = bs.simulate.boolean("M1", rows=60, variables=300, noise=0.3, random_seed=0)
    X.assign(y=y).to_csv(tmp_path / "hard.csv", index=False)
    options = ["--target", "y", "--precision", 0.001, "--max-seconds", 0.01, "--cv", 0]
    assert run("boolean", tmp_path / "hard.csv", *options, "--out", tmp_path / "fit") == 3
    assert "Not converged" in capsys.readouterr().out
    assert (tmp_path / "fit" / "inclusion.csv").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target clas", "Did you mean 'class'?"),
        ("--target TGF-β", "--target-cut"),
        ("--target class --force TGF-b", "Did you mean 'TGF-β'?"),
        ("--target class --cut medain", "Did you mean 'median'?"),
        ("--target class --covariates class", "is the target"),
        ("--target class --paper --expected-size 3", "no --expected-size"),
        ("--target class --expected-size -1", "expected_size"),
    ],
)
def test_a_mistake_gets_one_message_and_no_folder(table, tmp_path, capsys, options, message):
    assert run("boolean", table, *options.split(), "--out", tmp_path / "fit") == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not any(tmp_path.iterdir())


def test_a_full_disk_leaves_nothing(table, tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("bayesieve.cli.commands.results.save", full)
    assert run("boolean", table, "--target", "class", "--cv", 0, "--out", tmp_path / "fit") == 1
    assert "No space left" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_ctrl_c_stops_the_command_even_if_the_sampler_returns(table, tmp_path, monkeypatch):
    def interrupted(*_, **__):
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("bayesieve.cli.commands.supervised_fit.sample", interrupted)
    assert run("boolean", table, "--target", "class", "--out", tmp_path / "fit") == 130
    assert not any(tmp_path.iterdir())


def test_ctrl_c_does_not_wait_for_a_busy_thread():
    script = """
import signal, time
from bayesieve.cli import terminal
terminal.PATIENCE_SECONDS = 0.01
with terminal.working("Fitting", disposable=True):
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        time.sleep(30)
        print("waited")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout) == (130, b"")


def test_help_and_mistyped_names_need_no_slow_import(table):
    script = """
import sys
from bayesieve.cli.app import run_command
assert run_command(["boolean", "--help"]) == 0 and "pandas" not in sys.modules
assert run_command(["probit", sys.argv[1], "--target", "clas"]) == 2
assert run_command(["network", sys.argv[1] + "v"]) == 2
assert not {"pymc", "numba", "sklearn", "matplotlib"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, table], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "Examples" in done.stdout
    assert done.stderr.count("Did you mean") == 2


@pytest.mark.slow
def test_the_demo_recovers_what_it_planted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("demo") == 0
    out = Path("bayesieve-demo")
    assert set(pd.read_csv(out / "boolean" / "inclusion.csv")["variable"][:3]) == {"SHC", "FAK", "IRS1"}
    edges = pd.read_csv(out / "network" / "edges.csv").query("probability > 0.5")
    assert set(edges["source"] + edges["target"]) == {"DA", "AB", "AC", "BC", "BD", "ED", "CE", "DE"}
    assert pd.read_csv(out / "probit" / "cross_validation.csv")["accuracy"][0] > 0.95


@pytest.mark.parametrize("model", ["boolean", "probit"])
@pytest.mark.parametrize("third", [3, "3b"])
def test_a_numbered_batch_is_adjusted_for_and_predicted_from(model, third, tmp_path, capsys):
    rng, batch = np.random.default_rng(0), np.arange(400) % 8 + 1
    rate = np.where(batch % 2, 0.85, 0.15)
    columns = {"snp": rng.binomial(2, rate), "noise": rng.integers(2, size=400), "Y": rng.binomial(1, rate)}
    pd.DataFrame(columns | {"batch": [third if each == 3 else each for each in batch]}).to_csv(
        path := tmp_path / "table.csv", index=False
    )
    assert (
        run(
            model,
            path,
            *["--target", "y", "--covariates", "batch", "--folds", "2", "--out"],
            tmp_path / "fit",
        )
        == 0
    )
    assert "'batch' is read as 8 labels" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "fit/inclusion.csv", index_col=0)["probability"]["snp"] < 0.5
    assert run("predict", tmp_path / "fit", path) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (predicted["predicted"] == batch % 2).all() and "observed" in predicted


def test_predict_reads_missing_cells_as_the_fit_did_and_takes_a_floor(tmp_path, capsys):
    table = study(60, 1).drop(columns=["ward", "family"])
    table.loc[0, "<script>"] = -999
    table.to_csv(path := tmp_path / "table.csv", index=False)
    options = ["--target", "class", "--missing", "-999", "--log", "--folds", "0", "--out"]
    assert run("probit", path, *options, tmp_path / "fit") == 0
    table.assign(**{"=1+1": 0.0}).to_csv(path, index=False)
    capsys.readouterr()
    assert run("predict", tmp_path / "fit", path) == 2
    assert run("predict", tmp_path / "fit", path, "--floor", 1) == 0
    assert "missing cells: 1 " in capsys.readouterr().err
