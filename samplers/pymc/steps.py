"""The three PyMC step methods: thin glue around the compiled samplers. Importing this registers them."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.distributions.distribution import support_point
from pymc.sampling.mcmc import assign_step_methods
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError, listing
from bayesieve.models.core.distribution import distribution_of
from bayesieve.models.core.family import Family
from bayesieve.samplers.chain import Chain, Draws
from bayesieve.samplers.pymc.blocks import Block, find_blocks
from bayesieve.samplers.pymc.conditional import Conditional, Point


class SieveStep(BlockedStep):
    """Update one block of indicators by many compiled moves a draw.

    Parameters
    ----------
    vars
        The indicators; by default, all in the model. Their latent variables come along.
    moves
        "default", or "published" for the paper's algorithm alone.
    thin
        Multiplies the number of moves in a draw.
    model, rng
        As for any PyMC step.
    """

    block_moves: ClassVar[str]

    def __new__(cls, vars: Any = None, *arguments: Any, model: pm.Model | None = None, **options: Any) -> Any:
        """Return one step for each block, of the class that it needs."""
        model = pm.modelcontext(model)
        blocks, foreign = _split(model, vars)
        if foreign or not any(block.moves == cls.block_moves for block in blocks):
            raise InputError(_misuse(cls, blocks, foreign))
        return steps_for(model, blocks, *arguments, **options)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        """`__new__` has done the work, since it may return steps of other classes."""

    def __reduce__(self) -> tuple:
        return object.__new__, (type(self),), {**vars(self), "chain": None, "bound": None, "target": None}

    def _prepare(
        self,
        model: pm.Model,
        block: Block,
        reports: bool,
        moves: str = "default",
        *,
        thin: int = 1,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: Any = None,
        admitted_by: Mapping[str, Sequence[Family]] | None = None,
    ) -> None:
        needs_point = len(model.free_RVs) > len(block.variables)
        point = initial_point or (model.initial_point() if needs_point else {})
        self.vars = [model.rvs_to_values[variable] for variable in block.variables]
        self.conditional = Conditional(
            model, block, point, (admitted_by or {}).get(block.indicators.name, ())
        )
        self.bound = self.conditional.bind(point)
        self.target = self.conditional.target(point, self.bound)
        self.sampler = self.conditional.sampler_class(self.target, moves)
        self.thin, self.reports = thin * self.sampler.thin_in_pymc, reports
        self.default_tune_steps = self.sampler.tuning_draws
        self.default_start = _default_start(model, block.indicators, point)
        example = self._statistics(Draws(self.conditional.start[None], np.zeros(1), {}))
        self.stats_dtypes_shapes: dict[str, Any] = {
            name: (type(value), []) for name, value in example.items()
        }
        self.stats_dtypes = [{name: type(value) for name, value in example.items()}]
        self.setup_chain(get_random_generator(rng), 0, 0)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune, self.tuning_draws, self.made = tune > 0, tune, 0
        self.chain: Chain | None = None

    def step(self, point: Point) -> tuple[dict[str, NDArray], list[dict[str, Any]]]:
        chain, name = self._chain_at(point), self.conditional.name
        self.made += 1
        if self.tune and self.made <= self.tuning_draws:
            draws = chain.tune(1, self.made / self.tuning_draws)
        else:
            draws = chain.draw(1, self.thin)
        self.last = draws.indicators[0].reshape(self.conditional.shape).astype(self.vars[0].dtype)
        latent = {self.conditional.latent[field]: values[0] for field, values in draws.latent.items()}
        return {**point, name: self.last, **latent}, [self._statistics(draws)]

    def _chain_at(self, point: Point) -> Chain:
        given = point[self.conditional.name]
        if self.chain is None:
            self.bound = self.conditional.bind(point)
        elif self.conditional.is_fixed and (given is self.last or np.array_equal(given, self.last)):
            return self.chain
        self.target = self.conditional.target(point, self.bound)
        indicators = np.array(given, np.int8).reshape(self.conditional.start.shape)
        if self.chain is not None:
            self.chain.retarget(self.target, indicators)
        elif np.array_equal(given, self.default_start):
            self.chain = self.sampler.chain(
                self.target, self.rng, self.conditional.start, _chain_number(self.rng)
            )
        else:
            self.conditional.check_allowed(self.target, indicators)
            self.chain = self.sampler.chain(self.target, self.rng, indicators, None)
        return self.chain

    def _statistics(self, draws: Draws) -> dict[str, Any]:
        statistics = (
            self.conditional.statistics(self.target, draws, self.sampler.facts) if self.reports else {}
        )
        return {name: values[0] for name, values in statistics.items()}

    @classmethod
    def competence(cls, var: TensorVariable, has_grad: bool = False) -> Competence:
        model = _model_being_sampled()
        blocks = _claimants(find_blocks(model), var) if model is not None and _uses_us(model) else []
        ours = bool(blocks) and blocks[0].moves == cls.block_moves
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE


class AddRemoveStep(SieveStep):
    """Metropolis-Hastings over the inputs of a `NoisyBoolean`, or of any likelihood with a subset score.

    As published (Mukherjee et al. 2009) it adds or removes one input. The default moves also swap
    inputs, and jump between whole subsets that an exhaustive screen found. See `SieveStep` for the
    parameters.
    """

    name, block_moves = "add_remove", "subset"


class MixtureProposalStep(SieveStep):
    """Metropolis-Hastings over the edges of a `BooleanNetwork`.

    As published (Han et al. 2014) it adds, removes and swaps parents, proposed from a mixture of
    screened and uniform candidates. See `SieveStep` for the parameters.
    """

    name, block_moves = "mixture_proposal", "graph"


class QRGibbsStep(SieveStep):
    """Update the genes and utilities of a `MultinomialProbit`.

    As published (Zhou et al. 2004) it is a Gibbs scan with QR insert and delete. See `SieveStep` for
    the parameters.
    """

    name, block_moves = "qr_gibbs", "probit"


STEPS: dict[str, type[SieveStep]] = {
    step.block_moves: step for step in (AddRemoveStep, MixtureProposalStep, QRGibbsStep)
}
STEP_METHODS[:0] = STEPS.values()  # the first entry wins a tie


def steps_for(model: pm.Model, blocks: Sequence[Block], *arguments: Any, **options: Any) -> Any:
    """One step for these blocks. Of those that share indicators, the last records their statistics."""
    steps = []
    for place, block in enumerate(blocks):
        step = object.__new__(STEPS[block.moves])
        reports = all(later.indicators is not block.indicators for later in blocks[place + 1 :])
        step._prepare(model, block, reports, *arguments, **options)
        steps.append(step)
    return steps[0] if len(steps) == 1 else CompoundStep(steps)


def _model_being_sampled() -> pm.Model | None:
    """`competence` is given no model, and ``pm.sample(model=...)`` puts none in context: ask the caller.

    Claiming variables on a guess, to hand them back later, would reorder other people's steps.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not assign_step_methods.__code__:
        frame = frame.f_back
    return pm.Model.get_context(error_if_none=False) if frame is None else frame.f_locals["model"]


def _uses_us(model: pm.Model) -> bool:
    return any(distribution_of(variable) for variable in model.basic_RVs)


def _claimants(blocks: list[Block], variable: TensorVariable) -> list[Block]:
    """The blocks of the indicators that a variable is, or belongs to."""
    owners = [block.indicators for block in blocks if variable in block.variables]
    return [block for block in blocks if block.indicators in owners]


def _split(model: pm.Model, variables: Any) -> tuple[list[Block], list[TensorVariable]]:
    """The blocks that these variables belong to, and the variables that are in none."""
    blocks = find_blocks(model)
    if variables is None:
        return blocks, []
    asked = [model.values_to_rvs[value] for value in get_value_vars_from_user_vars(variables, model)]
    wanted = [block for variable in asked for block in _claimants(blocks, variable)]
    foreign = [variable for variable in asked if not _claimants(blocks, variable)]
    return [block for block in blocks if block in wanted], foreign


def _misuse(step: type[SieveStep], blocks: list[Block], foreign: list[TensorVariable]) -> str:
    if blocks and not foreign:
        return f"{blocks[0].indicators.name!r} needs {STEPS[blocks[0].moves].__name__}, not {step.__name__}."
    names = listing([variable.name for variable in foreign]) or "any variable of this model"
    return f"{step.__name__} updates the indicators of a bayesieve prior or likelihood, not {names}."


def _default_start(model: pm.Model, indicators: TensorVariable, point: Point) -> NDArray:
    """Where PyMC puts every chain unless the user chose a start."""
    (start,) = model.replace_rvs_by_values([support_point(indicators)])
    inputs = {value: point[value.name] for value in model.value_vars if value.name in point}
    return start.eval(inputs, mode="FAST_COMPILE", on_unused_input="ignore")


def _chain_number(rng: np.random.Generator) -> int:
    """PyMC doesn't say which chain this is, but it spawns their generators in order."""
    return int((getattr(rng.bit_generator.seed_seq, "spawn_key", None) or (0,))[0])
