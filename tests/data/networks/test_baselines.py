import numpy as np
import pymc as pm
import pytest
from scipy.stats import binom

import bayesieve as bs
from bayesieve.data.networks.baselines import SIGNIFICANCE, baselines_differ
from bayesieve.kernels.counts.packed import MISSING


def by_hand(data, series, **settings):
    with pm.Model() as model:
        edges = bs.Graph("edges", shape=data.shape[1], max_parents=2)
        bs.BooleanNetwork("data", edges, series, observed=data, **settings)
    return bs.exact(model)


FITS = {
    "infer_network": lambda *data, **more: bs.infer_network(*data, max_parents=2, cuts=1, **more),
    "network_model": lambda *data, **more: bs.exact(bs.network_model(*data, max_parents=2, **more)),
    "BooleanNetwork": by_hand,  # whose noise is flip
    "fit_targets": bs.fit_targets,
}


@pytest.mark.parametrize(("count", "length"), [(6, 20), (60, 12)])
@pytest.mark.parametrize("fit", FITS)
def test_baselines_of_unrelated_genes_become_no_edges_by_default(fit, count, length):
    rng, series = np.random.default_rng(0), np.repeat(range(count), length)
    data = rng.normal(0, 2, (count, 30))[series] + rng.normal(size=(len(series), 30))
    edges = (bs.edges(FITS[fit](data, series, **settings)) for settings in ({}, {"offsets": False}))
    default, without = (max(each.query("source != target")["probability"], default=0) for each in edges)
    assert default < min(0.9, without)


def test_one_node_among_many_is_enough():
    rng, series = np.random.default_rng(0), np.repeat(range(4), 15)
    levels = rng.integers(2, size=(60, 500), dtype=np.uint8)
    levels[:, 7] = series % 2
    assert baselines_differ(levels, series)
    assert not baselines_differ(levels, np.zeros(60, int))


def test_series_that_are_alike_seldom_differ():
    rng, series = np.random.default_rng(0), np.repeat(range(5), 12)
    tables = rng.choice(np.array([0, 1, 2, MISSING], np.uint8), (200, 60, 10), p=[0.3, 0.3, 0.3, 0.1])
    tables[..., 0], tables[..., 1] = 0, MISSING
    assert sum(baselines_differ(table, series) for table in tables) < binom.isf(1e-4, 200, 2 * SIGNIFICANCE)
