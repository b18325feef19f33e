"""Evaluate any model with our likelihoods' latent variables summed out, as a Bayes factor needs."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.diagnostics.fit import Fit
from bayesieve.samplers.pymc.blocks import find_blocks, likelihood_of, prior_alone
from bayesieve.samplers.pymc.conditional import Conditional
from bayesieve.samplers.pymc.origins import origin_of
from bayesieve.workflows.evidence.bridge import Points
from bayesieve.workflows.evidence.marginals import hyperparameters, log_likelihoods
from bayesieve.workflows.fitting.chains import Budget
from bayesieve.workflows.fitting.pymc_rounds import sample_prior
from bayesieve.workflows.fitting.sample import DEFAULT_MAX_SECONDS, available_cores
from bayesieve.workflows.fitting.solve import solve

PRIOR_PRECISION = 0.03


class Joint:
    """A model's density over its indicators and its other free variables, with our likelihoods apart.

    A point's other coordinates are those variables, then any hyperparameters of the likelihoods.
    """

    def __init__(self, model: pm.Model, name: str, rng: np.random.Generator) -> None:
        self.model, self.name, self.rng, blocks = model, name, rng, find_blocks(model)
        self.prior, own, _ = prior_alone(model)
        (block,) = (block for block in own if block.indicators.name == name)
        self.origin = origin_of(self.prior, block)
        self.others = [variable for variable in self.prior.free_RVs if variable not in block.factors]
        if discrete := [variable.name for variable in self.others if "float" not in variable.dtype]:
            raise InputError(
                f"The Bayes factor takes one discrete variable, {name!r}, not {discrete[0]!r} too."
            )
        hosted = {each for block in blocks for each in block.likelihoods}
        for each in (each for each in model.observed_RVs if likelihood_of(each) and each not in hosted):
            # The steps take it as a belief, beside a likelihood with latent variables.
            blocks.append(blocks[0]._replace(moves="subset", likelihoods=(each,), latent=()))
        point = model.initial_point() if self.others or len(blocks) > 1 else {}
        self.conditionals = [Conditional(model, block, point) for block in blocks]
        self.likelihoods = [each.name for block in blocks for each in block.likelihoods]
        self.limits = [each.fixed_prior for each in self.conditionals]
        self.start, values = self.limits[0].start(), [self.prior.rvs_to_values[each] for each in self.others]
        self.shapes = {value.name: point[value.name].shape for value in values}
        summed_out = block.factors if block.is_product else ()
        terms = [each for each in (*self.prior.basic_RVs, *self.prior.potentials) if each not in summed_out]
        logp = self.prior.logp(vars=terms) if terms else pt.zeros(())
        inputs = self.prior.value_vars
        self.logp = self.prior.compile_fn(logp, inputs=inputs, mode="FAST_COMPILE", on_unused_input="ignore")

    @property
    def has_random_fields(self) -> bool:
        """Whether a likelihood depends on the other variables."""
        return any(fields.is_random for each in self.conditionals for fields in each.fields)

    def points(self, trace: xr.DataTree) -> Points:
        """Draws of the whole model."""
        points, found = (
            self._prior_points(trace),
            [hyperparameters(Fit(trace, name)) for name in self.likelihoods],
        )
        self.ends = np.cumsum([points.others.shape[1], *(each.shape[1] for each in found)])
        return points._replace(others=np.hstack([points.others, *found]))

    def _prior_points(self, trace: xr.DataTree) -> Points:
        """With the other variables transformed as PyMC's logp takes them."""
        posterior = trace["posterior"].dataset
        points = Points.of(posterior[self.name].values)
        if not self.others:
            return points
        transforms = [self.prior.rvs_to_transforms[each] for each in self.others]
        outputs = [
            (each if transform is None else transform.forward(each, *each.owner.inputs)).ravel()
            for each, transform in zip(self.others, transforms, strict=True)
        ]
        inputs = self.prior.free_RVs
        forward = pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")
        draws = [posterior[each.name].values.reshape(-1, *posterior[each.name].shape[2:]) for each in inputs]
        return points._replace(
            others=np.array([np.concatenate(forward(*at)) for at in zip(*draws, strict=True)])
        )

    def sample_prior(self) -> Points:
        budget = Budget(PRIOR_PRECISION, DEFAULT_MAX_SECONDS, 4, available_cores())
        if self.others or len(self.conditionals) > 1:
            return self._prior_points(sample_prior(self.model, budget, self.rng))
        drawn = solve(self.conditionals[0].without_likelihoods(), budget, self.rng).draws.indicators
        return Points.of(drawn.reshape(*drawn.shape[:2], *self.start.shape))

    def log_prior(self, points: Points) -> NDArray[np.float64]:
        scores = np.full(len(points.others), -np.inf)
        for place, (indicators, others) in enumerate(zip(*points, strict=True)):
            if all(limit.log_probability(indicators) > -np.inf for limit in self.limits):
                point = self._named(others) | self.origin.carrying(indicators.ravel())
                scores[place] = self.logp(point) + self.origin.summed_out(indicators, point)
        return scores

    def log_likelihood(self, points: Points) -> NDArray[np.float64]:
        if not self.has_random_fields:
            return self._scores(points, {})
        each = enumerate(points.others)
        return np.array(
            [self._scores(points.take(slice(at, at + 1)), self._named(others))[0] for at, others in each]
        )

    def log_posterior(self, points: Points) -> NDArray[np.float64]:
        scores = self.log_prior(points)
        allowed = scores > -np.inf
        scores[allowed] += self.log_likelihood(points.take(allowed))
        return scores

    def _scores(self, points: Points, point: dict[str, NDArray]) -> NDArray[np.float64]:
        families = [family for each in self.conditionals for family in each.families_at(point)]
        own = zip(families, np.split(points.others, self.ends, axis=1)[1:], strict=False)
        return np.sum(
            [log_likelihoods(family, points._replace(others=its), self.rng) for family, its in own], axis=0
        )

    def _named(self, others: NDArray[np.float64]) -> dict[str, NDArray]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()], dtype=int)
        parts = zip(self.shapes.items(), np.split(others, ends), strict=False)
        return {name: part.reshape(shape) for (name, shape), part in parts}
