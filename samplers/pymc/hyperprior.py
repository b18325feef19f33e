"""Integrate out a hyperparameter that bears on the number of indicators alone.

What is left is a fixed prior, so the chains need no other step. The hyperparameter is drawn afterwards, given
each draw's size. We use the trapezoid rule on PyMC's unbounded scale, and leave to NUTS whatever it can't
integrate to `TOLERANCE` at every size.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.logprob.utils import ParameterValueError
from pytensor.compile import Mode
from pytensor.graph import vectorize_graph
from pytensor.tensor import TensorVariable
from scipy.interpolate import CubicSpline

from bayesieve.models.core.symbolic import Parameters, check_ranges, is_random
from bayesieve.models.priors.prior_distribution import KnownPrior, SizeTerms, known_prior
from bayesieve.models.priors.subset_prior import SubsetPrior
from bayesieve.samplers.pymc.blocks import Block, depends
from bayesieve.samplers.pymc.origins import Free

TOLERANCE = 1e-7  # between the log sums over the even and the odd points, which are far worse than their mean
REACH = 4.5  # the points are the sinh of even steps up to this: close near 0, and out to 45
POINTS = (513, 1025, 2049, 4097, 8193)
MOST_TERMS = 2e8  # points times sizes
TERMS_AT_ONCE = 2**18
NEGLIGIBLE = 30.0  # nats under the top of a density
FINE_STEPS = 4096  # of the interpolated density that is drawn from


class Density(NamedTuple):
    """The hyperparameter at some steps."""

    log_prior: NDArray[np.float64]  # by step, so with both Jacobians
    parameter: NDArray[np.float64]  # what the indicators' prior reads
    value: NDArray[np.float64]


class Integrated(Free):
    """Free indicators whose prior is averaged over a hyperparameter."""

    is_averaged = True

    def __init__(self, model: pm.Model, block: Block, grid: "Grid", prior: SubsetPrior) -> None:
        super().__init__(model, block, KnownPrior({}, lambda: prior, {}, {}))
        self.grid, self.forced = grid, len(prior.forced)

    def hyperparameters(self, indicators: NDArray, rng: np.random.Generator) -> dict[str, NDArray]:
        sizes = indicators.sum(axis=-1, dtype=np.int32) - self.forced
        steps = np.empty(sizes.shape)
        for size in np.unique(sizes):
            steps[sizes == size] = self.grid.quantiles(size, rng.random(np.count_nonzero(sizes == size)))
        values = self.grid.density_at(steps.ravel()).value.reshape(steps.shape)
        return {self.grid.names[1]: np.sinh(steps), self.grid.names[0]: values}


class Grid(NamedTuple):
    """The joint density of the hyperparameter and the size, at even steps."""

    names: tuple[str, str]  # of the variable, and of its unbounded value
    density_at: Callable[[NDArray], Density]
    size_terms: SizeTerms
    steps: NDArray[np.float64]
    density: Density

    def log_joint(self, sizes: NDArray[np.int64]) -> NDArray[np.float64]:
        """``[step, size]``, up to a constant for each size."""
        with np.errstate(all="ignore"):
            terms = self.size_terms(self.density.parameter[:, None], sizes)
            return np.fmax(self.density.log_prior[:, None] + terms, -np.inf)  # NaN where a rate rounds to 1

    def log_totals(self, count: int) -> NDArray[np.float64] | None:
        """The integral for each size below ``count``, or None if the steps are too coarse or end too soon."""
        totals, at_once = np.empty(count), TERMS_AT_ONCE // len(self.steps)
        for first in range(0, count, at_once):
            log_joint = self.log_joint(sizes := np.arange(first, min(first + at_once, count)))
            if not np.isfinite(top := log_joint.max(axis=0)).all():
                return None
            joint = np.exp(np.maximum(log_joint - top, -100))
            even, odd = joint[::2].sum(axis=0), joint[1::2].sum(axis=0)
            if (np.abs(even - odd) > TOLERANCE * even).any():
                return None
            totals[sizes] = top + np.log(even + odd)
        return totals

    def quantiles(self, size: int, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """Those of the step, given a size."""
        log_joint = self.log_joint(np.array([size]))[:, 0]
        log_joint -= log_joint.max()
        held = np.flatnonzero(log_joint > -NEGLIGIBLE)
        span = slice(held[0], held[-1] + 1)
        curve = CubicSpline(self.steps[span], np.maximum(log_joint[span], -2 * NEGLIGIBLE))
        edges = np.linspace(self.steps[held[0]], self.steps[held[-1]], FINE_STEPS + 1)
        below = np.append(0, np.exp(curve((edges[1:] + edges[:-1]) / 2)).cumsum())
        return np.interp(shares * below[-1], below, edges)


def integrated(model: pm.Model, block: Block) -> Integrated | None:
    """The origin of a model's only block, if its one other variable can be integrated out."""
    others = [variable for variable in model.free_RVs if variable not in block.variables]
    known = known_prior(block.indicators) if block.factors and not block.is_product else None
    if known is None or block.indicators.ndim != 1 or len(others) != 1 or not _is_plain_number(others[0]):
        return None
    terms = [
        term for term in (*model.basic_RVs, *model.potentials) if term not in (*others, block.indicators)
    ]
    random = [name for name, tensor in known.tensors.items() if is_random(tensor)]
    if (
        len(random) != 1
        or random[0] not in known.size_terms
        or any(depends(model, each, others) for each in terms)
    ):
        return None
    (name,), (variable,) = random, others
    if not all(known.tensors[name].type.broadcastable) or depends(model, variable, block.variables):
        return None
    if (density_at := _density(model, variable, known.tensors[name], known.ranges.get(name))) is None:
        return None
    fixed = Parameters(model, {key: tensor for key, tensor in known.tensors.items() if key != name}).fixed
    check_ranges(fixed, known.ranges)
    names = (variable.name, model.rvs_to_values[variable].name)
    for count in POINTS:
        steps, spacing = np.linspace(-REACH, REACH, count, retstep=True)
        try:
            grid = Grid(names, density_at, known.size_terms[name], steps, density_at(steps))
        except ParameterValueError:
            return None
        # A total of 1 shows that no mass lies between the steps or beyond them.
        if not abs(np.exp(grid.density.log_prior).sum() * spacing - 1) < TOLERANCE:
            continue
        typical = grid.density.parameter[grid.density.log_prior.argmax()]
        prior = known.arrays(**fixed, **{name: typical})
        if not isinstance(prior, SubsetPrior) or len(prior.log_size) * count > MOST_TERMS:
            return None
        if (totals := grid.log_totals(len(prior.log_size))) is not None:
            with np.errstate(all="ignore"):
                gains = totals - grid.size_terms(np.full((1, 1), typical), np.arange(len(totals)))[0]
            averaged = prior._replace(log_size=prior.log_size + gains - gains[0])
            return Integrated(model, block, grid, averaged) if np.isfinite(gains).all() else None
    return None


def _is_plain_number(variable: TensorVariable) -> bool:
    return isinstance(variable, TensorVariable) and variable.ndim == 0 and variable.dtype == "float64"


def _density(
    model: pm.Model, variable: TensorVariable, parameter: TensorVariable, limits: tuple[float, float] | None
) -> Callable[[NDArray], Density] | None:
    """In plain NumPy, since compiling would take longer than the whole fit."""
    outputs = [model.logp([variable]), *model.replace_rvs_by_values([parameter.sum(), variable])]
    if any(map(is_random, outputs)):
        return None
    unbounded, (low, high) = pt.dvector(), limits or (-np.inf, np.inf)
    outputs = vectorize_graph(outputs, {model.rvs_to_values[variable]: unbounded})
    function = pytensor.function([unbounded], outputs, mode=Mode("py", None), on_unused_input="ignore")

    def density_at(steps: NDArray) -> Density:
        with np.errstate(all="ignore"):
            logp, read, value, _ = np.broadcast_arrays(*function(np.sinh(steps)), steps)
            is_allowed = (low < read) & (read < high) & np.isfinite(logp)
            return Density(np.where(is_allowed, logp + np.log(np.cosh(steps)), -np.inf), read, value)

    return density_at
