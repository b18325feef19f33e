"""`rules`, and the options for samples that are alike."""

import io

import fits
import numpy as np
import pandas as pd
import pytest

from bayesieve.cli.app import run_command


def cohort(rows=160, seed=0):
    """Two rules drive the weight, and so does the patient."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(2, size=(rows, 5)), columns=[f"g{j}" for j in range(5)])
    patient = np.arange(rows) // 8
    own = np.random.default_rng(9).normal(0, 3, rows)[patient]
    weight = rng.normal(4 * (table.g0 & table.g1) - 3 * (table.g2 ^ table.g3) + own)
    ill = np.where((table.g0 & table.g1) ^ (rng.random(rows) < 0.05), "ill", "well")
    return table.assign(
        sample=[f"s{seed}-{row}" for row in table.index], patient=patient, weight=weight, state=ill
    )


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ran(command, table, options=""):
        """The exit code, and what was printed."""
        table.to_csv("table.csv", index=False)
        fitting = f"table.csv --predictors {table.columns[0][0]}* --precision 0.1 --folds 0 --out fit"
        start = "fit table.csv" if command == "predict" else fitting
        return run_command(f"{command} {start} {options}".split()), capsys.readouterr()

    return ran


def error(printed):
    found = pd.read_csv(io.StringIO(printed.out))
    return ((found["mean"] - found["observed"]) ** 2).mean() ** 0.5


def test_rules_finds_the_terms_beside_groups_and_predicts_with_them(run):
    code, printed = run("rules", cohort(), "--target weight --group patient --max-literals 2")
    assert code == 0 and "g2 ^ g3" in printed.out and "groups in “patient”" in printed.out
    terms = pd.read_csv("fit/terms.csv").query("probability > 0.5").set_index("term")
    assert terms["effect"].to_dict() == pytest.approx({"g0 & g1": 4, "g2 ^ g3": -3}, abs=0.6)
    assert set(terms["outcome"]) == {"weight"}
    assert sorted(pd.read_csv("fit/interactions.csv").values[:2, :2].tolist()) == [["g0", "g1"], ["g2", "g3"]]
    assert pd.read_csv("fit/shares.csv")["share"].sum() == pytest.approx(1, abs=1e-4)
    known, unknown = (
        run("predict", new)[1] for new in (cohort(seed=1), cohort(seed=1).drop(columns="patient"))
    )
    assert "160 of 160 samples" in known.err and "0 of 160 samples" in unknown.err
    assert error(known) < 1.5 < error(unknown)
    assert "no kinship" in run("predict", cohort(), "--kinship table.csv")[1].err


def test_a_kinship_is_adjusted_for_and_reaches_new_samples(run):
    old, new = cohort(96), cohort(96, 1)
    both = pd.concat([old, new])[["sample", "patient"]]
    pairs = both.merge(both, on="patient").query("sample_x < sample_y")
    pairs[["sample_x", "sample_y"]].assign(value=0.9).to_csv("kin.csv", index=False)
    code, printed = run("regression", old, "--target weight --kinship kin.csv")
    assert code == 0 and "beyond the kinship" in printed.out and "taken as 1" in printed.err
    related, unrelated = run("predict", new, "--kinship kin.csv")[1], run("predict", new)[1]
    assert error(related) < 0.8 * error(unrelated) and "count as unrelated" in unrelated.err
    assert f"{error(related):.3f}" in related.err
    code, printed = run(
        "regression",
        old.drop(columns=["sample", "patient", "state"]),
        "--target weight --kinship kin.csv --out b",
    )
    assert code == 2 and "samples' names" in printed.err


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("", "This is a sum of rules"),
        ("--alpha 1 --folds 2", "only kept each “patient” in one fold. --alpha"),
    ],
)
def test_boolean_adjusts_for_groups_unless_a_table_is_asked_for(run, options, said):
    code, printed = run("boolean", cohort(80), f"--target state --positive ill --group patient {options}")
    assert code == 0 and said in printed.out and "g0 & g1" in printed.out
    found = pd.read_csv(io.StringIO(run("predict", cohort(40, 1))[1].out))
    assert (found.predicted == found.observed).mean() > 0.8


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("probit", "--target state --group patient --paper", "needs --folds"),
        ("probit", "--target state --background --paper", "has no --background"),
        ("rules", "--target state --group state", "can't be the --group"),
        ("rules", "--target state --kinship absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_is_named(run, command, options, message):
    code, printed = run(command, cohort(40), options)
    assert code == 2 and message in printed.err.splitlines()[-1]


@pytest.mark.parametrize("option", ["--background", "--no-background"])
def test_the_background_can_be_asked_for(run, option):
    printed = run("probit", cohort(40), f"--target state {option}")[1]
    assert ("many small effects" in printed.out) == (option == "--background")


def test_boolean_gives_no_rule_for_an_outcome_that_follows_the_family(run, tmp_path):
    X, family = fits.families()
    table = X.assign(ill=np.random.default_rng(1).integers(2, size=30)[family] ^ (np.arange(180) % 7 == 0))
    printed = run("boolean", table, "--target ill --max-size 2")[1]
    assert "as well as the best rule" in printed.out and "probability  rule" not in printed.out
    assert not (tmp_path / "fit/rules.csv").exists()
    assert 'id="rules"' not in (tmp_path / "fit/report.html").read_text()
