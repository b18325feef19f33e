"""Every answer, refit, plot and report on every model. Each works, or refuses the model by name.

A new model is a line in `MODELS`, with the answers that it refuses. A new answer is a line in `ANSWERS`.
"""

import inspect
import re
from functools import cache
from typing import NamedTuple

import fits
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:bayesieve")

TABLES = {"truth_table", "cell_rates", "plot_cell_rates"}
COEFFICIENTS = {"coefficients", "effects", "plot_effects", "panel"}
EDGES = {"edges", "best_network", "attractors", "knock_outs", "noise_rates", "score_network"}
EDGES |= {"to_networkx", "plot_network"}
ONE_OUTCOME = {"inclusion", "predictive_check", "plot_data", "plot_calibration"}
TIMES = {"predict at times"}
SUMS = {"interactions"}
OF_CELLS = COEFFICIENTS | EDGES | TIMES | SUMS
OF_LINES = TABLES | EDGES | TIMES | SUMS | {"rules", "cuts"}
OF_SUMS = TABLES | EDGES | TIMES | {"coefficients", "cuts", "panel"}
OF_GRAPHS = TABLES | COEFFICIENTS | ONE_OUTCOME | TIMES | SUMS


class Case(NamedTuple):
    build: object
    inputs: tuple
    refused: set
    settings: dict | None = None

    def model(self):
        return self.build(*self.inputs, **self.settings or {})


def regression(family, refused=OF_LINES):
    X, y, more = fits.outcome(family)
    return Case(bs.regression_model, (X, y), refused, {"family": family, **more})


MODELS = {
    "boolean": Case(bs.boolean_model, fits.table(), OF_CELLS),
    "probit": Case(bs.probit_model, fits.measurements(), OF_LINES),
    "series": Case(bs.network_model, fits.time_series(), OF_GRAPHS, {"noise": "cell"}),
    "continuous": Case(
        bs.network_model, fits.time_series(), OF_GRAPHS | {"log_likelihood"}, {"nodes": "continuous"}
    ),
    "dag": Case(bs.network_model, (fits.independent_rows(),), OF_GRAPHS),
    **{family: regression(family) for family in ("normal", "student", "ordinal", "count")},
    "survival": regression("survival", OF_LINES - TIMES),
    "related": Case(
        bs.probit_model, fits.measurements(), OF_LINES, {"background": True, "groups": np.arange(30) % 5}
    ),
    "sum of classes": Case(bs.rule_sum_model, fits.table(), OF_SUMS),
    "sum of counts": Case(bs.rule_sum_model, fits.outcome("count")[:2], OF_SUMS, {"background": True}),
    "mukherjee2009": Case(bs.papers.mukherjee2009, fits.table(), OF_CELLS),
    "zhou2004": Case(bs.papers.zhou2004, fits.measurements(), OF_LINES),
    "han2014": Case(bs.papers.han2014, fits.time_series(), OF_GRAPHS),
    "poisson": Case(fits.poisson_model, fits.outcome("count")[:2], OF_CELLS),
}
SAMPLERS = ["bs.sample", pytest.param("pm.sample", marks=pytest.mark.slow)]

PLAIN = """attractors bayes_factor best_network cell_rates check coefficients credible_sets cuts edges effects
inclusion interactions knock_outs log_likelihood monitored noise_rates plot_calibration plot_cell_rates
plot_chains plot_effects plot_inclusion plot_network plot_top_models plot_trace recalibrate rules
size_distribution to_networkx top_models truth_table"""
ANSWERS = {name: lambda trace, X, name=name: getattr(bs, name)(trace) for name in PLAIN.split()} | {
    "pair_inclusion": lambda trace, X: bs.pair_inclusion(trace, 2),
    "set_inclusion": lambda trace, X: bs.set_inclusion(trace, Fit(trace).index[:2].tolist()),
    "score_network": lambda trace, X: bs.score_network(trace, [tuple(X.columns[:2])]),
    "predict": bs.predict,
    "predict at times": lambda trace, X: bs.predict(trace, X, times=[1.0]),
    "panel": lambda trace, X: bs.panel(trace, folds=0).predict(X),
    "predictive_check": lambda trace, X: bs.predictive_check(trace, 20),
    "plot_data": lambda trace, X: bs.plot_data(trace, 1),
}
TESTED_APART = {"cross_validate", "loo", "save", "write_report"}


@cache
def fitted(name, sampler):
    model = MODELS[name].model()
    if sampler == "bs.sample":
        return bs.sample(model, precision=0.05, random_seed=1)
    quietly = {"quiet": True, "compute_convergence_checks": False}
    return pm.sample(200, tune=100, chains=2, cores=1, random_seed=1, model=model, **quietly)


@pytest.fixture(params=SAMPLERS)
def sampler(request):
    return request.param


@pytest.fixture(params=MODELS)
def case(request):
    return request.param


@pytest.fixture
def trace(case, sampler):
    yield fitted(case, sampler)
    plt.close("all")


def test_every_public_function_of_a_trace_is_covered():
    functions = {name: each for name in bs.__all__ if inspect.isfunction(each := getattr(bs, name))}
    first = {name: next(iter(inspect.signature(each).parameters)) for name, each in functions.items()}
    assert {name for name in first if first[name] in ("trace", "fit")} <= {*ANSWERS, *TESTED_APART}


@pytest.mark.parametrize("answer", ANSWERS)
def test_an_answer_works_or_refuses_the_model_by_name(answer, case, trace):
    X = MODELS[case].inputs[0]
    if answer in MODELS[case].refused:
        with pytest.raises(bs.InputError, match=f"{Fit(trace).family.title}|fit of a network|for a survival"):
            ANSWERS[answer](trace, X)
        return
    found = ANSWERS[answer](trace, X)
    if isinstance(found, pd.DataFrame):
        assert np.isfinite(found.filter(["mean", "low", "high", "risk", "p"]).to_numpy(float)).all()
        assert found.filter(["probability", "p"]).map(lambda p: 0 <= p <= 1).all(axis=None)
    elif isinstance(found, Figure):
        assert found.axes
    else:
        assert found is not None


def test_a_loaded_fit_has_the_same_content_and_answers(case, trace, tmp_path):
    bs.save(trace, tmp_path / "fit.nc")
    loaded, X = bs.load(tmp_path / "fit.nc"), MODELS[case].inputs[0][:5]
    for group in trace.children:
        xr.testing.assert_identical(trace[group].dataset, loaded[group].dataset)
    pd.testing.assert_frame_equal(bs.predict(loaded, X), bs.predict(trace, X))
    pd.testing.assert_frame_equal(bs.top_models(loaded), bs.top_models(trace))


def test_refits_beat_the_baseline_and_the_report_holds_them(case, trace, tmp_path):
    validation = bs.cross_validate(trace, folds=3, precision=0.1, random_seed=0)
    assert validation.converged and "3-fold cross-validation" in str(validation)
    gains = validation.scores.loc["gain"]
    assert gains["log_loss"] > 0 and gains.iloc[0] >= 0  # an accuracy in 30 rows can tie
    if "panel" not in MODELS[case].refused:
        curve = bs.panel(trace, folds=validation).curve
        assert np.isfinite(curve).all(axis=None) and curve["log_loss"][1] < curve["log_loss"][0]
    bs.write_report(trace, tmp_path / "report.html", validation=validation)
    page = (tmp_path / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    parts = {"finding", "trust", "inclusion", "credible-sets", "validation", "convergence", "methods"}
    assert parts <= set(re.findall(r' id="([^"]+)"', page))
    assert Fit(trace).family.describe("").model in page
    assert not re.search(r"\b(nan|None\b(?! was)|\.csv)", re.sub("<[^>]*>", " ", page))


def test_leaving_a_unit_out_predicts_it_less_well(trace):
    result = bs.loo(trace, max_refits=2, precision=0.2, random_seed=0)
    assert result.n_data_points == len(Fit(trace).family.units.places)
    assert np.isfinite(result.elpd) and result.p > 0
