"""What `infer_network` and `fit_targets` make of measurements, knock-outs and single cells."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from network_reference import edge_matrix

import bayesieve as bs
from bayesieve.data.networks.series import check_rows
from bayesieve.diagnostics.fit import Fit

GENES = list("ABCDE")
SLOPES = np.zeros((5, 5))
SLOPES[[0, 1, 0], [1, 2, 3]] = 1.0, -1.0, 1.0
TRUE = {("A", "B", 1), ("B", "C", -1), ("A", "D", 1)}


def course(times, series, rng):
    """Each gene relaxes towards a sum of its parents as they were when the step began."""
    state, rows = rng.normal(size=(series, 5)), []
    for time, step in zip(times, np.diff(times, prepend=-1), strict=True):
        kept = np.exp(-0.7 * step)
        noise = np.sqrt(1 - kept**2) * rng.normal(size=state.shape) * [1, *[0.3] * 4]
        state = kept * state + (1 - kept) * state @ SLOPES + noise
        rows.append(pd.DataFrame(state, columns=GENES).assign(series=range(series), time=time))
    return pd.concat(rows, ignore_index=True)


def probable(fit):
    return set(bs.edges(fit).query("probability > 0.5")[["source", "target", "sign"]].itertuples(index=False))


@pytest.fixture(scope="module")
def table():
    return course(np.cumsum([0.5, 0.5, 1, 0.5, 2] * 4), 6, np.random.default_rng(0))


@pytest.fixture(scope="module")
def trace(table):
    return bs.infer_network(table, random_seed=0)


def test_measurements_with_uneven_steps_give_edges_signs_rules_and_attractors(trace, tmp_path):
    assert trace["posterior"].attrs["nodes"] == "continuous"
    assert probable(trace) == TRUE
    assert bs.best_network(trace).formulas[["B", "C", "D"]].tolist() == ["A", "~B", "A"]
    assert ((("A", "B", "D"),)) in set(bs.attractors(trace, held={"A": 1, "E": 0})["states"])
    bs.save(trace, tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bs.edges(bs.load(tmp_path / "fit.nc")), bs.edges(trace))
    assert bs.bayes_factor(trace).log > 10


def test_units_change_nothing_and_two_wild_cells_make_no_edge(table, trace):
    rescaled = table.assign(A=1e6 * table["A"] - 1e9, B=table["B"] / 1e6, time=60 * table["time"])
    np.testing.assert_allclose(edge_matrix(bs.infer_network(rescaled)), edge_matrix(trace), atol=1e-3)
    wild = table.copy()
    wild.loc[30, "E"] = wild.loc[36, "C"] = 1e3
    assert probable(bs.infer_network(wild)) == TRUE


def test_a_default_fit_is_cross_validated_and_left_out(trace, table):
    assert bs.cross_validate(trace, folds=2, random_seed=0).scores.loc["gain", "log_loss"] > 0
    assert bs.loo(trace, max_refits=2, random_seed=0).n_data_points == 6 * 19
    assert bs.loo(bs.infer_network(table, cuts=2, time=table.index // 6), max_refits=2).refitted.all()


def test_targets_one_at_a_time_give_the_joint_fit_and_are_saved_drawn_and_scored(table, tmp_path):
    positive = table.assign(**np.exp(table[GENES] / 3))
    joint, fits = bs.infer_network(positive, max_parents=2), bs.fit_targets(positive, min_probability=1e-4)
    both = bs.edges(fits).merge(bs.edges(joint), on=["source", "target"])
    np.testing.assert_allclose(both["probability_x"], both["probability_y"], atol=1e-6)
    bs.save(fits, tmp_path / "fits.nc")
    loaded = bs.load(tmp_path / "fits.nc")
    pd.testing.assert_frame_equal(loaded.edges, fits.edges)
    pd.testing.assert_frame_equal(loaded.targets, fits.targets)
    assert (loaded.settings, loaded.names, probable(loaded)) == (fits.settings, GENES, TRUE)
    assert bs.score_network(loaded, [edge[:2] for edge in TRUE])["aupr"] == pytest.approx(1)
    figure = bs.plot_network(loaded, 0.5)
    assert len(figure.axes[0].patches) == 3
    plt.close(figure)


def test_boolean_targets_have_signs():
    truth = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & !B", "D": "B ^ D"})
    fits = bs.fit_targets(truth.simulate(10, 30, 0.1, random_seed=0))
    assert probable(fits) == set(truth.edges.itertuples(index=False))


def test_a_target_finds_its_parents_among_more_sources_than_are_scored(table):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(table), 300))).add_prefix("N")
    assert probable(bs.fit_targets(noise.join(table), targets=GENES, hubs=False)) == TRUE


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_chain_has_no_link_between_its_ends(gaps):
    links = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(500, 3)).cumsum(axis=1)
        values[rng.random(500) < gaps, 1] = np.nan
        links.append(edge_matrix(bs.infer_network(values, random_seed=0), "link")[[0, 1, 0], [1, 2, 2]])
    assert np.min(links, axis=0)[:2] == pytest.approx(1)
    assert np.median(links, axis=0)[2] < 0.1


@pytest.mark.parametrize("kind", ["memory", "baselines", "line", "wave", "wandering"])
def test_unrelated_genes_have_no_probable_edge(kind):
    rng = np.random.default_rng(0)
    values, times = rng.normal(size=(6, 20, 15)), np.arange(20)[:, None]
    for time in range(1, 20) if kind == "memory" else ():
        values[:, time] += 0.9 * values[:, time - 1]
    trends = {
        "line": times / 3,
        "wave": 3 * np.sin(times / 2),
        "wandering": rng.normal(size=(6, 20, 1)).cumsum(1),
    }
    values += trends.get(kind, 0) * rng.normal(size=15) + (kind == "baselines") * rng.normal(0, 2, (6, 1, 15))
    assert not probable(bs.infer_network(values.reshape(-1, 15), np.arange(6).repeat(20), max_parents=2))


def test_parents_that_act_only_together_are_found():
    values = np.random.default_rng(0).normal(size=(200, 8))
    values[1:, 5] += 2 * ((values[:-1, 1] > 0) ^ (values[:-1, 3] > 0))
    trace = bs.infer_network(values, np.zeros(200))
    assert probable(trace) == {(1, 5, 0), (3, 5, 0)}
    family, edges = Fit(trace).family, edge_matrix(trace) > 0.5
    assert family.log_marginal(edges) == pytest.approx(family.plain_log_marginal(edges))


def test_two_clusters_get_boolean_nodes_and_a_continuum_does_not():
    rng = np.random.default_rng(0)
    tables = rng.integers(2, size=(200, 4)) + rng.normal(0, 0.2, (200, 4)), rng.lognormal(size=(200, 4))
    assert [bs.fit_targets(each).settings["model"] for each in tables] == ["boolean", "continuous"]


def test_knock_outs_tell_a_direct_effect_from_one_passed_along():
    rng, names = np.random.default_rng(0), [f"G{gene}" for gene in range(30)]
    steady = rng.normal(0, 0.1, (30, 30)) - 2 * np.eye(30)
    steady[0, 1:3] -= 2  # G0 -> G1 -> G2
    steady[1, 2] -= 2
    idle = pd.DataFrame(rng.normal(0, 0.1, (10, 30)), columns=names).assign(
        series="wild type", time=range(10)
    )
    table = pd.concat([idle, pd.DataFrame(steady, columns=names).assign(held=names)], ignore_index=True)
    assert probable(bs.infer_network(table, intervened="held", max_parents=2)) == {
        ("G0", "G1", 1),
        ("G1", "G2", 1),
    }
    with pytest.raises(bs.InputError, match="steady state"):
        bs.infer_network(table, intervened="held", nodes="boolean")


def test_replicates_at_one_time_are_averaged(table, trace):
    shift = pd.DataFrame(np.random.default_rng(0).normal(size=(len(table), 5)), columns=GENES)
    twice = pd.concat([table.assign(**table[GENES] + sign * shift) for sign in (1, -1)], ignore_index=True)
    with pytest.warns(bs.DataWarning, match="240 rows into 120"):
        np.testing.assert_allclose(edge_matrix(bs.infer_network(twice)), edge_matrix(trace), atol=1e-3)


def test_cells_along_branches_with_dropouts_and_batches_give_the_network():
    rng = np.random.default_rng(0)
    paths = course(np.arange(18.0), 4, rng)
    cells = paths.loc[paths.index.repeat(60)].reset_index(drop=True)
    batch = rng.random(len(cells)) < 0.2 + cells["time"] / 30
    values = (cells[GENES] + 4 + rng.normal(0, 0.2, (len(cells), 5))) * (rng.random((len(cells), 5)) > 0.1)
    branches = {f"branch {own}": cells["time"].where(cells["series"] == own) for own in range(4)}
    table = (values + np.outer(batch, [5, 0, 0, 0, 5])).assign(batch=batch, **branches)
    found = probable(bs.infer_network(table, "batch", pseudotime=list(branches)))
    assert {("A", "B", 1), ("A", "D", 1)} <= found <= TRUE


def test_bins_take_out_the_batches_by_least_squares():
    rng = np.random.default_rng(0)
    times, values = np.arange(200), rng.normal(size=(200, 2))
    batch = rng.random(200) < times / 250
    means = check_rows(values + 3 * batch[:, None], batch, pseudotime=times).columns.values
    design = np.column_stack([np.eye(18)[times * 18 // 200], batch])
    expected = np.linalg.lstsq(design, values)[0][:-1]
    np.testing.assert_allclose(means - means.mean(axis=0), expected - expected.mean(axis=0), atol=0.1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pseudotime": np.arange(120) % 2}, "at least 4 times"),
        ({"pseudotime": "time", "time": "time"}, "takes the place"),
        ({"nodes": "continuous", "noise": "flip"}, "Only Boolean"),
        ({"nodes": "boolean", "power": 1}, "Only continuous"),
        ({"power": 2}, "at most 1"),
        ({"nodes": "gaussian"}, "kind of node"),
    ],
)
def test_settings_that_cant_be_honoured_are_refused(table, settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.infer_network(table, **settings)
