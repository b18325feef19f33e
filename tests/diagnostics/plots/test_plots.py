from functools import partial

import arviz as az
import fits
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

NAMES = ["$x$", r"$\no{", "TGF-β"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(40, 10_000)), columns=[*NAMES, *range(9997)])
    X[NAMES[1]] = X[NAMES[2]] = X[NAMES[0]]
    return bs.exact(bs.boolean_model(X, X[NAMES[0]], max_size=1), random_seed=0)


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("plot", ["plot_inclusion", "plot_trace", "plot_top_models"])
def test_among_ten_thousand_variables_a_few_are_shown_and_names_stay_text(wide, plot):
    figure = getattr(bs, plot)(wide)
    figure.draw_without_rendering()
    assert set(NAMES) == set(row_names(figure.axes[-1])[:3])
    assert not any(label.get_parse_math() for label in figure.axes[-1].get_yticklabels())
    assert max(figure.get_size_inches()) < 10


def test_the_bars_are_the_probabilities_under_the_given_labels():
    trace, (_, ax) = fits.fit("boolean"), plt.subplots()
    assert bs.plot_inclusion(trace, 3, labels={"b": "FAK"}, ax=ax) is ax.figure
    assert [bar.get_width() for bar in ax.patches] == bs.inclusion(trace)["probability"][:3].tolist()
    assert "FAK (b)" in row_names(ax)


def test_a_network_is_plotted_by_edge():
    for plot in (bs.plot_inclusion, bs.plot_trace, bs.plot_top_models):
        assert "u → v" in row_names(plot(fits.fit("series")).axes[-1])


@pytest.mark.parametrize("inches", [None, 3, 4.5, 5, 8])
def test_a_networks_legend_stays_within_the_figure(inches):
    ax = inches and plt.subplots(figsize=(inches, 4), layout="constrained")[1]
    figure = bs.plot_network(fits.fit("series"), ax=ax)
    figure.draw_without_rendering()
    assert all(
        figure.bbox.contains(*corner) for corner in figure.axes[0].get_legend().get_window_extent().corners()
    )


def test_the_widest_gap_between_chains_is_named(wide):
    trace = wide.copy(deep=True)
    trace["posterior"]["gamma"].values[0, :, 1] = 1
    figure = bs.plot_chains(trace)
    figure.draw_without_rendering()
    assert NAMES[1] in figure.axes[0].get_title()
    with pytest.raises(bs.InputError, match="one chain"):
        bs.plot_chains(wide.sel(chain=[0]))


def test_sensitivity_is_drawn_as_its_two_tables():
    result = bs.sensitivity(partial(bs.boolean_model, *fits.table()), {"expected_size": [1, 4]})
    upper, lower = bs.plot_sensitivity(result).axes
    np.testing.assert_array_equal(upper.images[0].get_array(), result.probability)
    np.testing.assert_array_equal(lower.images[0].get_array(), result.correlation)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arvizs_summary_trace_and_rank_plots_work_on_what_is_monitored(wide):
    monitored = bs.monitored(wide)
    summary = az.summary(monitored)
    assert len(summary) == 3
    assert (summary["r_hat"].astype(float) < 1.01).all()
    for plot in (az.plot_trace, az.plot_rank):
        plot(monitored, backend="matplotlib").viz["figure"].item().draw_without_rendering()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arvizs_summary_works_on_a_whole_trace():
    assert az.summary(fits.fit("boolean")).index.tolist() == [f"gamma[{name}]" for name in "abcde"]
    assert "edges[u, v]" in az.summary(fits.fit("series")).index


def test_the_data_are_drawn_as_they_are_and_effects_for_a_standard_deviation():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(0, 5, (80, 2)), columns=NAMES[:2])
    X.iloc[0, 0] = 15  # its count is far beyond the rest
    y = rng.poisson(np.exp(2 + 0.4 * X["$x$"]))
    trace = bs.sample(bs.regression_model(X, y), precision=0.1, random_seed=0)
    figures = [
        bs.plot_data(trace, NAMES[:2], target=NAMES[1]),
        bs.plot_effects(trace),
        bs.plot_calibration(trace),
    ]
    for figure in figures:
        figure.draw_without_rendering()
    data, effects, _ = (figure.axes[0] for figure in figures)
    np.testing.assert_allclose(data.lines[0].get_xydata(), np.c_[X["$x$"], y], 1e-6)
    assert data.get_yscale() == "symlog" and "log scale" in data.get_ylabel()
    assert effects.collections[1].get_offsets()[0, 0] == pytest.approx(np.exp(0.4 * X["$x$"].std()), rel=0.05)


def test_a_formula_is_plotted_by_the_cells_of_its_parts():
    X, _ = fits.measurements()
    ax = bs.plot_data(fits.fit("probit"), "(g0 > 0) & (g1 <= 0.5)").axes[0]
    sizes = X.groupby([X.g0 > 0, X.g1 <= 0.5]).size()
    assert ax.get_xlabel() == "g0 > 0, g1 ≤ 0.5"
    assert [each.get_text() for each in ax.get_xticklabels()] == [
        f"{a:d} {b:d}\n(n={n})" for (a, b), n in sizes.items()
    ]
    for formula, message in (("g0 & g9", "'g9'"), ("g0 &", "Can't read")):
        with pytest.raises(bs.InputError, match=message):
            bs.plot_data(fits.fit("probit"), formula)
