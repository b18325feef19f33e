"""Fields with a value a row, and latent variables, through a family and a sampler that are only listed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import reference

import bayesieve as bs
from bayesieve.diagnostics.fit import Fit
from bayesieve.models.core.distribution import Distribution
from bayesieve.models.core.likelihood import add_likelihood, supervised_data
from bayesieve.models.core.row_fields import store_field
from bayesieve.models.tables.boolean import BooleanFamily
from bayesieve.samplers.chain import Draws, latent_key
from bayesieve.samplers.pymc.blocks import find_blocks, other_terms
from bayesieve.samplers.pymc.steps import SieveStep
from bayesieve.samplers.registry import SAMPLERS, Listing
from bayesieve.samplers.subsets.sampler import SubsetChain, SubsetSampler
from bayesieve.workflows.validation.refit import Refit

X, Y = reference.small_problem(count=3)
WARD, SITE, AGE = np.arange(40) % 4, np.arange(40) // 20, np.linspace(1, 2, 40)
QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1, "chains": 1, "random_seed": 0}
OFFSETS = {  # and how many numbers a draw needs
    "indexed": (lambda u, s: u[WARD], 4),
    "not centred": (lambda u, s: s * u[WARD], 4),
    "crossed": (lambda u, s: u[WARD] - u[SITE] + np.log(AGE), 7),
    "slopes": (lambda u, s: -(s + u[WARD]) * AGE, 5),
    "scaled slopes": (lambda u, s: pt.mul(s, u[WARD], AGE), 4),
    "divided": (lambda u, s: u[WARD] / AGE, 4),
    "function of groups": (lambda u, s: pt.exp(u[WARD] * u[SITE]), 8),
    "matrix": (lambda u, s: np.c_[np.eye(2)[SITE], AGE, AGE**2] @ (s * u), 4),
    "dot": (lambda u, s: pm.math.dot(np.eye(4)[WARD], u), 4),
    "data": (lambda u, s: u[pm.Data("ward", WARD)], 4),
    "anything else": (lambda u, s: pt.tanh(s * AGE), 40),
}


@pytest.fixture(autouse=True)
def _in_python(monkeypatch):
    monkeypatch.setitem(SAMPLERS, "shifted", Listing(ShiftedSampler, joins=("shifted",), exclusive=True))
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize(("offset", "size"), OFFSETS.values(), ids=OFFSETS)
def test_a_trace_holds_only_the_distinct_values_of_each_term(offset, size):
    with pm.Model() as model:
        stored = store_field("offset", offset(pm.Normal("u", shape=4), pm.Normal("s")), 40)
    values, rows = pm.draw([model[stored.name], stored.tensor], 3, random_seed=0)
    assert values.shape == (3, size)
    np.testing.assert_allclose(stored.layout.spread(values), rows)


def test_a_field_of_the_wrong_length_is_refused():
    with pm.Model(), pytest.raises(bs.InputError, match="each of 40 rows"):
        store_field("offset", pm.Flat("u", shape=4)[pm.Data("ward", WARD[:30])], 40)


class Spare(Distribution):
    dtype = "float64"

    def shape(self, **_):
        return (2,)

    def axes(self):
        return {"side": ["left", "right"]}

    def logp(self, value, **_):
        return pm.logp(pm.Normal.dist(), value).sum()

    def sample(self, rng, **_):
        return rng.normal(size=2)


@dataclass(eq=False)
class Shifted(BooleanFamily):
    """It carries an offset and a latent variable, and ignores both."""

    kind, moves, latent, row_fields = "shifted", "shifted", ("spare",), ("offset",)

    offset: Any = None
    spare: Any = None

    def latent_distribution(self, field):
        return Spare()

    def logp(self, value, indicators, **_):
        return super().logp(value, indicators)


class ShiftedChain(SubsetChain):
    def draw(self, count, thin=1):
        """Each family's latent variable reports its place, and the offset of its second row."""
        latent = {
            latent_key("spare", place): np.tile([place, family.offset[1]], (count, 1))
            for place, family in enumerate(self.families)
        }
        return Draws(*super().draw(count, thin)[:2], latent)


class ShiftedSampler(SubsetSampler):
    def chain(self, target, rng, start, index):
        return ShiftedChain(target, self.proposals, rng, start)


def shifted(name, gamma, offset):
    add_likelihood(name, Shifted(*supervised_data(X, gamma, Y, None)), gamma, observed=Y, offset=offset)


def model_with_offset():
    with pm.Model() as model:
        offset = pm.Normal("u", shape=4)[pm.Data("ward", WARD)] + AGE
        shifted("y", bs.Subset("gamma", shape=3), offset)
    return model


def run(model):
    """The indicators come last, so that they have seen the stored value of ``u``."""
    with model:
        steps = [pm.Metropolis([model["u"]]), SieveStep()]
        return pm.sample(5, tune=0, step=steps, **QUIET)


def test_the_sampler_the_answers_and_a_refit_all_see_the_offset_of_their_rows():
    trace, kept = run(model := model_with_offset()), np.arange(10, 40)
    assert max(each[0, 0].size for each in trace["posterior"].values()) == 5
    assert trace["posterior"]["y_spare"].dims == ("chain", "draw", "y_side")
    refit = Refit(trace, model, None)
    for rows, fit in ((slice(None), Fit(trace)), (kept, Fit(run(refit.on(kept))))):
        for state in fit.states():
            whole = fit.posterior["u"].values[0, state.draws[0], WARD] + AGE
            np.testing.assert_allclose(state.family.offset, whole[rows])
            assert state.family.spare[1] == pytest.approx(whole[rows][1])
            np.testing.assert_allclose(
                refit.row_fields(fit, state.draws[0], np.arange(10))["offset"], whole[:10]
            )


def test_other_groups_than_those_of_the_layout_are_refused():
    with model_with_offset() as model:
        pm.set_data({"ward": WARD[::-1]})
    with pytest.raises(bs.InputError, match=r"offset.*changed after"):
        find_blocks(model)


def test_likelihoods_of_one_sampler_share_a_block_and_closed_forms_are_its_beliefs():
    with model_with_offset() as model:
        bs.NoisyBoolean("rule", X, model["gamma"], observed=Y)
        shifted("again", model["gamma"], model["u"][SITE])
    (block,) = find_blocks(model)
    assert [each.name for each in block.latent] == ["y_spare", "again_spare"]
    assert [each.name for each in other_terms(model, block)] == ["rule"]
    with model:
        bs.MultinomialProbit("probit", X, model["gamma"], observed=Y)
    with pytest.raises(bs.InputError, match="can't share 'gamma'"):
        find_blocks(model)
