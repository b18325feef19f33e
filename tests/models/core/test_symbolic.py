"""Every argument, in every form that PyMC can give it: honoured exactly, or refused by name."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import reference
from scipy import sparse

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit
from bayesieve.samplers.pymc.blocks import find_blocks
from bayesieve.samplers.pymc.conditional import Conditional

X, Y = reference.small_problem(count=4)
AGE = (np.arange(40) % 2)[:, None] * 1.0
QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1, "random_seed": 0}
PREDICTIVE = {"progressbar": False, "random_seed": 0}


@pytest.fixture(autouse=True)
def _in_python():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def boolean(gamma=None, **given):
    gamma = bs.Subset("gamma", shape=4) if gamma is None else gamma
    return bs.NoisyBoolean("y", **{"X": X, "gamma": gamma, "observed": Y} | given)


def probit(**given):
    return bs.MultinomialProbit("y", **{"X": X, "gamma": bs.Subset("gamma", shape=4), "observed": Y} | given)


def network(edges=None, **given):
    edges = bs.Graph("edges", shape=4) if edges is None else edges
    return bs.BooleanNetwork("y", edges, **{"series": [0] * 40, "observed": X} | given)


def bernoulli(rate):
    pm.modelcontext(None).add_coord("predictor", range(4))
    return (pmd if hasattr(rate, "dims") else pm).Bernoulli("gamma", rate, dims="predictor")


PARAMETERS = {
    "alpha": (lambda it: boolean(alpha=it), 0.3),
    "c": (lambda it: probit(c=it), 7.0),
    "flip_rate": (lambda it: network(flip_rate=it), 0.2),
    "probability": (lambda it: boolean(bernoulli(it)), 0.01),
    "expected_size": (lambda it: boolean(bs.Subset("gamma", it, shape=4)), 0.3),
    "weights": (lambda it: boolean(bs.Subset("gamma", weights=it, shape=4)), np.arange(1.0, 5)),
    "strength": (lambda it: boolean(bs.ThresholdSubset("gamma", 1, strength=it, shape=4)), 0.7),
    "expected_parents": (lambda it: network(bs.Graph("edges", it, shape=4)), 0.4),
    "edge weights": (
        lambda it: network(bs.Graph("edges", weights=it, shape=4)),
        np.arange(1.0, 17).reshape(4, 4),
    ),
}


def drawn(value, **options):
    return pm.Normal("it", value / 2, 1e-3, shape=np.shape(value), **options)


def labelled(value):
    dims = tuple(f"axis{axis}" for axis in range(np.ndim(value)))
    pm.modelcontext(None).add_coords(dict.fromkeys(dims, range(4)))
    return pmd.Normal("it", 0.1, 1e-3, dims=dims)


def set_data(model, value):
    pm.set_data({"it": value}, model=model)
    return model


def as_built(model, value):
    return model


def observe(model, value):
    return pm.observe(model, {"it": value})


def do(model, value):
    return pm.do(model, {"it": value})


FORMS = {  # how the variable is made, and what is done to the model to give it its value
    "free": (drawn, as_built),
    "pymc.dims": (labelled, as_built),
    "observed": (lambda value: drawn(value, observed=value), as_built),
    "observe": (drawn, observe),
    "expression of an observed": (lambda value: drawn(value) * 1.0, observe),
    "do": (drawn, do),
    "do on a Deterministic": (lambda value: pm.Deterministic("it", pt.as_tensor(value / 2)), do),
    "Data": (lambda value: pm.Data("it", value), as_built),
    "set_data": (lambda value: pm.Data("it", value / 2), set_data),
}


def built(build, make=lambda value: value, change=as_built, value=None):
    with pm.Model() as model:
        build(make(value))
    return change(model, value)


def target_of(model, **point):
    (block,) = find_blocks(model)
    return Conditional(model, block, point).target(point, None)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", PARAMETERS)
def test_a_parameter_in_any_form_gives_the_target_of_its_value(name, form):
    build, value = PARAMETERS[name]
    value = np.asarray(value)[()]
    found, expected = (
        target_of(built(build, *FORMS[form], value), it=value),
        target_of(built(build, value=value)),
    )
    for part, wanted in zip(found.prior, expected.prior, strict=True):
        np.testing.assert_allclose(part, wanted, rtol=1e-6)
    if hasattr(family := found.families[0], name):
        np.testing.assert_allclose(getattr(family, name), value)


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_parameter_that_is_drawn_outside_the_model_or_out_of_range_is_refused(name):
    build, value = PARAMETERS[name]
    with pytest.raises(
        bs.InputError, match=f"`{name.split()[-1]}` depends on a random variable that isn't in"
    ):
        target_of(built(build, pm.Normal.dist, value=value))
    with pytest.raises(bs.InputError, match=f"`{name.split()[-1]}` is -inf"):
        target_of(built(build, lambda value: pm.Data("it", value * -np.inf), value=value))


@pytest.mark.parametrize("name", [name for name in PARAMETERS if name not in ("alpha", "probability")])
def test_a_parameter_of_the_wrong_shape_is_refused(name):
    with pytest.raises(bs.InputError, match=f"`{name.split()[-1]}` must (be one number|have the shape)"):
        built(PARAMETERS[name][0], FORMS["Data"][0], value=np.array([0.5, 0.5]))


def test_a_parameter_set_to_an_expression_of_itself_is_refused():
    model = built(PARAMETERS["alpha"][0], drawn, value=0.3)
    with pytest.warns(UserWarning, match="do_it"):
        model = pm.do(model, {"it": 2 * model["it"]})
    with pytest.raises(bs.InputError, match="no longer takes 'it'"):
        find_blocks(model)


DATA = {
    "boolean X": (lambda it: boolean(X=it), X * 1.0),
    "boolean covariates": (lambda it: boolean(covariates=it), AGE),
    "boolean observed": (lambda it: boolean(observed=it), Y),
    "labelled observed": (lambda it: boolean(observed=it), 2 * Y - 1),
    "probit X": (lambda it: probit(X=it), X * 1.0),
    "probit covariates": (lambda it: probit(covariates=it), AGE),
    "probit observed": (lambda it: probit(observed=it), Y),
    "network observed": (lambda it: network(observed=it), X),
}


def imputed(value):
    with warnings.catch_warnings(action="ignore"):
        return drawn(value, observed=np.ma.masked_array(value * 1.0, np.arange(value.size) == 0))


@pytest.mark.parametrize(
    "make", [drawn, imputed, FORMS["observed"][0], FORMS["expression of an observed"][0]]
)
@pytest.mark.parametrize("name", DATA)
def test_random_data_are_refused(name, make):
    build, value = DATA[name]
    with pytest.raises(bs.InputError, match=f"`{name.split()[1]}` must be data.*random variable 'it"):
        built(build, make, value=value)


@pytest.mark.parametrize("change", [set_data, do])
@pytest.mark.parametrize("name", DATA)
def test_data_are_read_once_and_a_change_is_refused(name, change):
    build, value = DATA[name]
    model = built(build, FORMS["Data"][0], value=value)
    (found,), (expected,) = target_of(model).families, target_of(built(build, value=value)).families
    np.testing.assert_array_equal(found.observed, expected.observed)
    np.testing.assert_array_equal(found.inputs, expected.inputs)
    model = change(model, np.roll(value, 1, axis=0).astype(model["it"].dtype))
    for fit in (find_blocks, pm.Model.logp)[: 1 if name.endswith("observed") else 2]:
        with pytest.raises(bs.InputError, match=f"{name.split()[1]}.*changed after"):
            fit(model)


CONSTRUCTORS = {
    bs.NoisyBoolean: (boolean, "alpha X covariates observed"),
    bs.MultinomialProbit: (probit, "c X covariates observed offset"),
    bs.BooleanNetwork: (network, "flip_rate observed"),
    bs.Subset: (lambda **given: bs.Subset("gamma", **given), "expected_size weights"),
    bs.ThresholdSubset: (lambda **given: bs.ThresholdSubset("gamma", **given), "strength"),
    bs.Graph: (lambda **given: bs.Graph("edges", **given), "expected_parents weights"),
}


@pytest.mark.parametrize("constructor", CONSTRUCTORS, ids=lambda each: each.__name__)
def test_no_setting_is_symbolic_and_no_container_hides_a_variable(constructor):
    build, symbolic = CONSTRUCTORS[constructor]
    for name in inspect.signature(constructor).parameters.keys() - {"name", "gamma", "edges", "initval"}:
        it = pytensor.shared(1.0, "it")
        cells = np.array([None, 1.0])
        cells[0] = it
        hidden = [[it], {"a": it}, [(1.0, it)], cells, pd.Series(cells), pd.DataFrame({"a": cells, "b": 1.0})]
        for value in hidden + [it] * (name not in symbolic.split()):
            with (
                pm.Model(),
                pytest.raises(bs.InputError, match=f"`{name}` can't hold the PyMC variable 'it'"),
            ):
                build(**{name: value})


def test_indicators_that_can_take_other_values_are_refused():
    def target(make):
        return target_of(built(lambda _: boolean(make())), gamma=np.zeros(4, int), rate=0.5)

    target(lambda: pm.Binomial("gamma", 1, pm.Uniform("rate", default_transform=None), shape=4))
    for make in (lambda: pm.Binomial("gamma", 2, 0.5, shape=4), lambda: pm.Normal("gamma", shape=4)):
        with pytest.raises(bs.InputError, match="'gamma' must be zeros and ones"):
            target(make)


def test_an_outcome_that_is_free_is_refused():
    with pm.Model():
        boolean(observed=None)
        for sample in (bs.sample, pm.sample):
            with pytest.raises(bs.InputError, match="'y' has no outcome"):
                sample()


def test_a_step_refuses_data_that_changed_since_it_was_made():
    with built(PARAMETERS["probability"][0], FORMS["Data"][0], value=0.2):
        step = bs.AddRemoveStep()
        pm.set_data({"it": 0.5})
        with pytest.raises(bs.InputError, match=r"it.* changed after this step"):
            pm.sample(step=step, **QUIET)


def probabilities(trace):
    return bs.inclusion(trace).sort_index()[["probability", "prior"]]


@pytest.mark.parametrize("form", ["observe", "expression of an observed", "do", "set_data"])
@pytest.mark.parametrize("name", ["alpha", "probability"])
def test_the_answers_are_those_of_the_constant(name, form):
    build, value = PARAMETERS[name]
    found, expected = (bs.exact(built(build, *how, value=value), random_seed=0) for how in (FORMS[form], ()))
    pd.testing.assert_frame_equal(probabilities(found), probabilities(expected))
    pd.testing.assert_frame_equal(bs.predict(found, X), bs.predict(expected, X), atol=0.01)


def test_a_refit_refuses_a_model_that_observes_another_value():
    fitted, other = (built(PARAMETERS["alpha"][0], *FORMS["observe"], value=value) for value in (0.3, 0.9))
    with pytest.raises(bs.InputError, match="'it' differ"):
        bs.cross_validate(bs.exact(fitted), other)


def test_a_refit_never_uses_the_rate_from_before_do():
    build, _ = PARAMETERS["probability"]
    model, plain = built(build, *FORMS["do on a Deterministic"], value=0.6), built(build, value=0.6)
    trace = bs.exact(model, random_seed=0)
    with pytest.raises(bs.InputError, match="model="):
        bs.cross_validate(trace)
    found, expected = (
        bs.cross_validate(each, model=its, folds=2, random_seed=0).predictions
        for each, its in ((trace, model), (bs.exact(plain), plain))
    )
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2), (0, 2)])
def test_observe_takes_labels_as_the_builder_does(labels):
    with pm.Model() as model:
        boolean(observed=None)
    y, point = np.take(labels, Y), {"gamma": np.array([1, 1, 0, 0], np.int8)}
    observed, plain = pm.observe(model, {"y": y}), bs.boolean_model(X, y)
    found, expected = (bs.exact(each, random_seed=0) for each in (observed, plain))
    np.testing.assert_allclose(probabilities(found), probabilities(expected))
    pd.testing.assert_frame_equal(bs.predict(found, X), bs.predict(expected, X))
    assert observed.compile_logp()(point) == pytest.approx(plain.compile_logp()(point))
    with pytest.raises(bs.InputError, match="built for 2"):
        bs.exact(pm.observe(model, {"y": np.arange(40) % 3}))


@pytest.mark.parametrize("coded", [X + 1, 2 * X - 1])
def test_observe_refuses_a_network_in_another_coding(coded):
    with pm.Model() as model:
        network(observed=None)
    with pytest.raises(bs.InputError, match="levels, counted from 0"):
        bs.sample(pm.observe(model, {"y": coded}))


def test_every_argument_may_come_from_pymc_dims_also_in_a_nested_model():
    with pm.Model(coords={"gene": range(4), "sample": range(40)}) as model, pm.Model("part"):
        table, y = pmd.Data("X", X * 1.0, dims=("sample", "gene")), pmd.Data("labels", Y, dims="sample")
        gamma = pmd.Bernoulli("gamma", 0.3, dims="gene")
        bs.MultinomialProbit("y", table, gamma, c=pmd.Data("c", 5.0), observed=y)
        bs.NoisyBoolean("rule", X, bs.Subset("inputs", dims="gene"), observed=Y)
    trace = pm.sample(20, tune=5, chains=1, model=model, **QUIET)
    assert next(Fit(trace, "part::y").states()).family.c == 5
    assert bs.inclusion(trace, "part::rule")["prior"].notna().all()


AND = np.array([1, 1, 0, 0], np.int8)


@pytest.mark.parametrize("given_later", [False, True])
def test_after_do_the_posterior_predictive_knows_the_training_rows_and_the_prior_predictive_does_not(
    given_later,
):
    y = X[:, 0] & X[:, 1]
    with pm.Model() as model:
        boolean(observed=None if given_later else y, alpha=0.01)
    trace = bs.exact(pm.observe(model, {"y": y}) if given_later else model, random_seed=0).sel(draw=slice(49))
    with pm.do(model, {"gamma": AND}):
        after = pm.sample_posterior_predictive(trace, var_names=["y"], **PREDICTIVE)["posterior_predictive"]
        before = pm.sample_prior_predictive(200, random_seed=0)[
            "prior" if given_later else "prior_predictive"
        ]
    assert (after["y"].values == y).mean() > 0.99
    assert (before["y"].values == y).mean() == pytest.approx(0.5, abs=0.1)


def test_the_predictive_refuses_other_covariates():
    with built(*DATA["boolean covariates"][:1], FORMS["Data"][0], value=AGE):
        trace = bs.exact().sel(draw=[0])
        pm.set_data({"it": 1 - AGE})
        with pytest.raises(bs.InputError, match="`covariates` of 'y' changed"):
            pm.sample_posterior_predictive(trace, **PREDICTIVE)


@pytest.mark.parametrize("fix", [pm.do, pm.observe])
def test_indicators_may_be_fixed(fix):
    trace = bs.sample(fix(bs.boolean_model(X, Y), {"gamma": AND}), random_seed=0)
    forced = bs.exact(bs.boolean_model(X, Y, forced=[0, 1], max_size=0))
    np.testing.assert_array_equal(probabilities(trace), np.c_[AND, AND])
    pd.testing.assert_frame_equal(bs.predict(trace, X), bs.predict(forced, X))


def test_pymc_samples_a_probit_whose_indicators_are_fixed():
    trace = pm.sample(300, tune=50, chains=1, model=pm.do(bs.probit_model(X, Y), {"gamma": AND}), **QUIET)
    forced = bs.sample(bs.probit_model(X, Y, forced=[0, 1], max_size=0), random_seed=0)
    pd.testing.assert_frame_equal(bs.predict(trace, X), bs.predict(forced, X), atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("by_pymc", [True, False])
def test_alpha_is_sampled_beside_fixed_indicators(by_pymc):
    with pm.Model() as model, pytensor.config.change_flags(mode="NUMBA"):
        boolean(alpha=pm.Uniform("alpha", 0.1, 2))
        with pm.do(model, {"gamma": AND}):
            trace = pm.sample(chains=2, **QUIET) if by_pymc else bs.sample(random_seed=0, cores=1)
    grid = np.linspace(0.1, 2, 200)
    weights = np.exp([reference.boolean_score(X, Y, [alpha])((0, 1)) for alpha in grid])
    assert trace["posterior"]["alpha"].mean() == pytest.approx(grid @ weights / weights.sum(), abs=0.07)
    assert bs.predict(trace, X).shape == (40, 2)


def test_a_pruned_model_keeps_its_record():
    build, value = PARAMETERS["alpha"]
    with pm.Model() as model:
        build(pm.Gamma("alpha", pm.HalfNormal("shape"), 1))
    found = bs.exact(pm.do(model, {"alpha": value}, prune_vars=True), random_seed=0)
    expected = bs.exact(built(build, value=value), random_seed=0)
    pd.testing.assert_frame_equal(probabilities(found), probabilities(expected))
    assert model.str_repr().splitlines()[-1].count(",") == 2  # the record is no parameter


@pytest.mark.parametrize(
    "hold",
    [
        lambda links: pytensor.sparse.as_sparse_variable(sparse.csr_matrix(links)),
        pytest.param(lambda links: pm.Data("links", sparse.csc_matrix(links)), marks=pytest.mark.slow),
    ],
)
def test_a_potential_may_hold_a_sparse_matrix(hold):
    links = np.eye(4, k=1) * 1.5
    with bs.boolean_model(X, Y, alpha=0.9, max_size=4) as model:
        gamma = model["gamma"].astype("float64")
        pm.Potential("field", gamma @ pytensor.sparse.structured_dot(hold(links), gamma[:, None])[:, 0])
    prior, score = reference.subset_prior(4), reference.boolean_score(X, Y)
    expected = reference.inclusion(4, 4, lambda s: prior(s) + score(s) + links[np.ix_(s, s)].sum())
    np.testing.assert_allclose(probabilities(bs.exact(model))["probability"], expected)
