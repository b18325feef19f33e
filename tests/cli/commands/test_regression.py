"""`regression` and `predict` on each kind of outcome."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli.app import run_command

GENES = ["g0", "g1", "g2"]


def cohort(rows, seed):
    """g1 drives every outcome."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=GENES)
    exposure, lived = rng.normal(size=rows), rng.exponential(np.exp(-1.5 * table.g1))
    followed = rng.exponential(3, rows)
    return table.assign(
        sample=[f"s{row}" for row in range(rows)],
        weight=rng.normal(2 * table.g1),
        grade=np.array(["low", "mid", "high"])[np.digitize(rng.normal(2 * table.g1), [-1, 1])],
        visits=rng.poisson(np.exp(1 + table.g1 + exposure)),
        exposure=exposure,
        years=np.minimum(lived, followed),
        status=np.where(lived < followed, "Dead", "Alive"),
        ward=np.arange(rows) // 4,
    )


@pytest.fixture
def run(tmp_path, capsys):
    def ran(command, table, options=""):
        """The exit code, and what was printed."""
        table.to_csv(path := tmp_path / "table.csv", index=False)
        fitting = f"{path} --predictors g? --precision 0.1 --folds 0 --out {tmp_path / 'fit'}"
        start = f"{tmp_path / 'fit'} {path}" if command == "predict" else fitting
        return run_command(f"{command} {start} {options}".split()), capsys.readouterr()

    return ran


def predicted(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_a_measurement_gets_intervals_and_scores(run, tmp_path):
    assert run("regression", cohort(80, 0), "--target weight")[0] == 0
    assert "The family &#39;normal&#39; was chosen" in (tmp_path / "fit" / "report.html").read_text()
    new = cohort(200, 1)
    _, printed = run("predict", new.assign(weight=new.weight.mask(new.index < 2)), "--interval 0.5")
    found = predicted(printed)
    assert list(found) == ["sample", "mean", "low", "high", "observed"]
    assert new.weight.between(found.low, found.high).mean() == pytest.approx(0.5, abs=0.15)
    assert "Scores on 198 labelled" in printed.err and "rmse" in printed.err
    assert list(predicted(run("predict", new[GENES].head(1))[1])) == ["row", "mean", "low", "high"]


@pytest.mark.parametrize("command", ["regression", "probit"])
def test_grades_keep_the_order_that_was_typed(run, command):
    assert run(command, cohort(80, 0), "--target grade --order LOW,mid,high")[0] == 0
    new = cohort(60, 1)
    found = predicted(run("predict", new)[1])
    assert list(found) == ["sample", "predicted", "P(low)", "P(mid)", "P(high)", "observed"]
    assert found.observed.equals(new.grade) and (found.predicted == new.grade).mean() > 0.6
    assert found["P(high)"].corr(new.g1) > 0.7


def test_an_offset_is_read_for_the_fit_and_for_new_samples(run, tmp_path):
    assert run("regression", cohort(80, 0), "--target visits --offset exposure")[0] == 0
    ratio = pd.read_csv(tmp_path / "fit" / "coefficients.csv", index_col=0).loc["g1", "rate_ratio"]
    assert ratio == pytest.approx(np.e, rel=0.15)
    new = cohort(20, 1)
    once, twice = (predicted(run("predict", new.assign(exposure=np.log(k)))[1])["mean"] for k in (1, 2))
    np.testing.assert_allclose(twice, 2 * once, rtol=1e-4)
    code, printed = run("predict", new.drop(columns="exposure"))
    assert code == 2 and "offset 'exposure'" in printed.err


def test_survival_takes_labelled_events_with_gaps_and_predicts_at_times(run, tmp_path):
    table, new = cohort(100, 0), cohort(40, 1)
    table.loc[:2, "status"] = None
    options = "--target years --event status --event-is dead --group ward --folds 2"
    code, printed = run("regression", table, options)
    assert code == 0 and "3 of 100 samples lack 'status'" in printed.err and "concordance" in printed.out
    assert pd.read_csv(tmp_path / "fit" / "coefficients.csv", index_col=0).loc["g1", "hazard_ratio_low"] > 2
    _, printed = run("predict", new, "--times 0.5,2")
    found, expected = (
        predicted(printed),
        bs.predict(bs.load(tmp_path / "fit" / "trace.nc"), new, times=[0.5, 2]),
    )
    np.testing.assert_allclose(found[["survival(0.5)", "survival(2)"]], expected, atol=1e-5)
    assert found.event.tolist() == (new.status == "Dead").tolist() and "concordance" in printed.err
    assert "no scores, since the table lacks 'status'" in run("predict", new.drop(columns="status"))[1].err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target grade", "--order"),
        ("--target grade --order low,high", "--order lacks 'mid'"),
        ("--target grade --order low,mid,high,low", "twice"),
        ("--target years --event status", "--event-is"),
        ("--target years --event status --event-is gone", "'gone'"),
        ("--target years --event years", "is the --event"),
        ("--target weight --family count", "row 's0'"),
        ("--target weight --family poison", "family"),
        ("--target weight --offset grade", "'grade'"),
        ("--target weight --paper", "no published model"),
    ],
)
def test_a_mistake_is_named(run, tmp_path, options, message):
    code, printed = run("regression", cohort(30, 0), options)
    assert code == 2 and message in printed.err.splitlines()[-1]
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize(
    ("command", "options", "advice"),
    [
        ("regression", "--target years", "with --event 'status'"),
        ("boolean", "--target weight --target-cut 0", "regression takes its values"),
        ("boolean", "--target stage", "regression uses their order"),
        ("boolean", "--target status", None),
    ],
)
def test_the_summary_says_where_another_command_suits_better(run, tmp_path, command, options, advice):
    table = cohort(40, 0)
    _, printed = run(command, table.assign(stage=table.grade.map({"low": 1, "mid": 2, "high": 3})), options)
    assert advice in printed.out if advice else "Another command" not in printed.out
    assert ("Another command" in (tmp_path / "fit" / "report.html").read_text()) == bool(advice)


def test_compare_ranks_fits_of_the_same_rows_and_refuses_others(run, tmp_path, capsys):
    table = cohort(60, 0)
    fits = {"all": (table, "weight"), "blind": (table, "weight --drop g1"), "other": (table, "exposure")}
    for name, (rows, target) in fits.items():
        assert run("regression", rows, f"--target {target} --out {tmp_path / name}")[0] == 0
    blind, whole, other = (str(tmp_path / name) for name in ("blind", "all", "other"))
    assert run_command(["compare", blind, whole]) == 0
    printed = capsys.readouterr().out
    expected = bs.loo(bs.load(tmp_path / "all" / "trace.nc"), random_seed=1).elpd
    assert printed.startswith(f"{whole} predicts best.") and f"Linear regression  {expected:8.3f}" in printed
    for folders, message in (
        ([whole, other], "outcomes"),
        ([whole], "two or more"),
        ([whole, "absent"], "absent"),
    ):
        assert run_command(["compare", *folders]) == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "options", "falls", "rises"),
    [
        ("regression", "--target y", "falls with y", "rises with y"),
        ("probit", "--target high", "higher in less", "higher in more"),
        (
            "regression",
            "--target wait --event seen",
            "higher with later events",
            "higher with earlier events",
        ),
    ],
)
def test_a_direction_is_that_of_the_fitted_effect(run, tmp_path, command, options, falls, rises):
    rng, table = np.random.default_rng(0), cohort(200, 0)[GENES]
    table = table.assign(g0=table.g1 + 0.5 * table.g0, g2=np.where(table.g2 > 0, "drug", "control"))
    y = rng.normal(4 * table.g1 - 2 * table.g0 + 2 * (table.g2 == "drug"))
    table = table.assign(
        y=y, high=np.where(y > 1, "more", "less"), wait=rng.exponential(np.exp(-y / 2)), seen=1
    )
    printed = run(command, table, options)[1].out
    found = pd.read_csv(tmp_path / "fit" / "inclusion.csv", index_col=0)
    assert found.loc["g0", ["direction", "taken_alone"]].tolist() == [falls, rises]
    assert re.search(rf"\ng0 .* {found.coefficient['g0']:+.3g}  {falls}\n", printed)
    assert re.search(rf"\ng2 .* {rises} +drug against control\n", printed)


def test_labels_are_given_with_their_reference():
    table = cohort(60, 0).assign(arm=["drug", "control"] * 30)
    model = bs.regression_model(table[["arm", "grade"]], table.weight, covariates="grade", forced=["arm"])
    trace = bs.sample(model, precision=0.1, random_seed=0)
    contrasts = bs.coefficients(trace)["contrast"].dropna().tolist()
    assert contrasts == ["drug against control", "low against high", "mid against high"]
    assert "arm: drug against control" in bs.plot_effects(trace).axes[0].get_yticklabels()[0].get_text()


def test_a_column_of_three_labels_is_shown_its_ways_in(run):
    table = cohort(60, 0).assign(g0=lambda table: table.grade)
    code, printed = run("regression", table, "--target weight")
    assert code == 2 and "bayesieve rules" in printed.err and "get_dummies(X, columns=['g0'])" in printed.err
    assert run("rules", table, "--target weight")[0] == 0
    bs.regression_model(pd.get_dummies(table[GENES], columns=["g0"]), table.weight)


def test_predict_repeats_the_failed_checks_and_its_baseline_has_the_groups(run):
    rng = np.random.default_rng(0)
    table = cohort(160, 0).assign(ward=np.arange(160) % 8)
    table["cost"] = 20 * table.ward + 3 * table.g1 + rng.lognormal(size=160)
    assert "doesn't fully suit" in run("regression", table[:120], "--target cost --group ward")[1].out
    said = run("predict", table[120:])[1].err
    assert "Caution, from the checks of this fit: The model doesn't fully suit" in said
    assert float(re.search(r"\nbaseline +(\S+)", said)[1]) < table.cost.std() / 5
    assert "from the outcomes and the groups alone" in said


def test_compare_names_the_families_where_they_are_the_cause(run, tmp_path, capsys):
    for family in ("count", "normal"):
        run("regression", cohort(40, 0), f"--target visits --family {family} --out {tmp_path / family}")
    assert run_command(["compare", str(tmp_path / "count"), str(tmp_path / "normal")]) == 2
    assert re.search("families: 'count' gives probabilities.*'normal' gives dens", capsys.readouterr().err)
