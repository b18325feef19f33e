import fits
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit


def reversed_along_all(trace):
    dims = [dim for dim in trace["posterior"].dataset.indexes if dim not in ("chain", "draw")]
    return trace.isel(dict.fromkeys(dims, slice(None, None, -1)))


@pytest.mark.parametrize("kind", fits.KINDS)
def test_a_reordered_trace_gives_the_same_answers(kind):
    trace, X = fits.fit(kind), fits.inputs(kind)[0]
    table = bs.edges if Fit(trace).is_network else bs.inclusion
    turned = trace.map_over_datasets(lambda data: data.transpose(..., "chain", missing_dims="ignore"))
    for other in (reversed_along_all(trace), turned):
        pd.testing.assert_frame_equal(table(other), table(trace))
        pd.testing.assert_frame_equal(bs.predict(other, X), bs.predict(trace, X))
        np.testing.assert_array_equal(Fit(other).indicators, Fit(trace).indicators)


def test_numbered_indicators_and_labelled_rows_are_put_back_in_order():
    X, y = fits.table()
    with pm.Model(coords={"sample": X.index}):
        bs.NoisyBoolean("y", X, bs.Subset("gamma", shape=5), observed=y, dims="sample")
        trace = pm.sample(50, tune=0, chains=1, quiet=True, compute_convergence_checks=False)
    other = reversed_along_all(trace).sel(sample=X.index[::-1])
    pd.testing.assert_frame_equal(bs.predict(other, X), bs.predict(trace, X))


def test_a_trace_that_lacks_some_variables_is_refused():
    with pytest.raises(bs.InputError, match="cut or reordered along 'predictor'"):
        bs.inclusion(fits.fit("boolean").sel(predictor=["a", "b"]))


def test_a_graph_alone_is_a_network_by_its_prior():
    with pm.Model():
        bs.Graph("edges", shape=3)
        assert len(bs.edges(bs.sample(random_seed=0))) == 6
