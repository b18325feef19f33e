"""The PyMC step methods: thin glue around the compiled samplers. Importing this registers them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.distributions.distribution import support_point
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError, listing
from bayesieve.models.core.claims import claimed_moves
from bayesieve.models.core.distribution import tensors_of
from bayesieve.models.core.family import Family
from bayesieve.models.core.pymc_internals import chain_number
from bayesieve.models.core.symbolic import Point, Snapshot
from bayesieve.samplers.chain import Chain, Draws
from bayesieve.samplers.pymc.blocks import Block, find_blocks, other_terms
from bayesieve.samplers.pymc.conditional import Conditional

STEPS: dict[str, type["SieveStep"]] = {}

MOST_SPARE_THINNING = 6  # where moves are cheap and many are needed, so that they outweigh the other steps
MOST_AHEAD = 32


class SieveStep(BlockedStep):
    """Update one block of indicators by many compiled moves a draw.

    It serves every kind of moves that has no step of its own name. A subclass that sets ``block_moves`` and
    ``name`` is such a step.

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

    name = "sieve"
    block_moves: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if cls.block_moves is not None and "block_moves" in vars(cls):
            STEP_METHODS.insert(len(STEPS), cls)  # before PyMC's own, since the first entry wins a tie
            STEPS[cls.block_moves] = cls

    def __new__(cls, vars: Any = None, *arguments: Any, model: pm.Model | None = None, **options: Any) -> Any:
        """Return one step for each block, of the class that it needs."""
        model = pm.modelcontext(model)
        asked = [
            model.values_to_rvs[each]
            for each in get_value_vars_from_user_vars([] if vars is None else vars, model)
        ]
        blocks, foreign = _split(find_blocks(model), asked)
        is_claimed = bool(asked) and all(map(cls.competence, asked))
        if not is_claimed and (
            foreign or not any(cls in (step_class(each.moves), SieveStep) for each in blocks)
        ):
            raise InputError(_misuse(cls, blocks, foreign))
        steps = [steps_for(model, blocks, *arguments, **options)] if blocks else []
        steps += _handed_back(model, foreign, options) if foreign else []
        return steps[0] if len(steps) == 1 else CompoundStep(steps)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        """`__new__` has done the work, since it may return steps of other classes."""

    def __reduce__(self) -> tuple:
        return (
            object.__new__,
            (type(self),),
            vars(self) | {"chain": None, "bound": None, "target": None, "ahead": []},
        )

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
        self.is_alone = len(model.free_RVs) == len(block.variables)
        point = initial_point or ({} if self.is_alone else model.initial_point())
        self.vars = [model.rvs_to_values[variable] for variable in block.variables]
        self.conditional = Conditional(
            model, block, point, (admitted_by or {}).get(block.indicators.name, ())
        )
        self.bound = self.conditional.bind(point)
        self.target = self.conditional.target(point, self.bound)
        self.sampler = self.conditional.sampler_class(self.target, moves)
        self.thin, self.reports = thin * self.sampler.thin_in_pymc, reports
        self.default_tune_steps = self.sampler.tuning_draws
        self.default_start = self.conditional.origin.indicators(_default_start(model, block, point))
        read = [
            tensor
            for each in block.likelihoods
            for tensor in (*tensors_of(each).values(), model.rvs_to_values[each])
        ]
        self.snapshot = Snapshot([*read, block.indicators, *other_terms(model, block)])
        example = self._statistics(Draws(self.conditional.start[None], np.zeros(1), {}))
        self.stats_dtypes_shapes: dict[str, Any] = {
            name: (type(value[0]), []) for name, value in example.items()
        }
        self.stats_dtypes = [{name: type(value[0]) for name, value in example.items()}]
        self.setup_chain(get_random_generator(rng), 0, 0)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        if changed := self.snapshot.changed():
            raise InputError(f"{listing(changed)} changed after this step was made. Make the step again.")
        super().setup_chain(rng, tune, draws)
        self.tune, self.tuning_draws, self.planned, self.made = tune > 0, tune, tune + draws, 0
        self.ahead: list[tuple] = []  # draws that are made but not yet handed over, the next one last
        self.chain: Chain | None = None

    def step(self, point: Point) -> tuple[dict[str, NDArray], list[dict[str, Any]]]:
        chain = self._chain_at(point)
        if not self.ahead:
            self.ahead = list(self._advance(chain))[::-1]
        self.made += 1
        self.last, latent, statistics = self.ahead.pop()
        return {**point, **self.conditional.origin.draw(self.last, point, self.rng), **latent}, [statistics]

    def _advance(self, chain: Chain) -> Iterator[tuple[NDArray[np.int8], Point, dict[str, Any]]]:
        """Each new draw's flat indicators, latent variables and statistics."""
        if self.tune and self.made < self.tuning_draws:
            draws = chain.tune(1, (self.made + 1) / self.tuning_draws)
        else:
            # Alone in its model, a step makes its draws in batches: a call costs more than a small draw.
            count = min(self.made - self.tuning_draws, self.planned - self.made, MOST_AHEAD) * self.is_alone
            thin = self.thin * int(min(max(chain.spare_effort / 2, 1), MOST_SPARE_THINNING))
            draws = chain.draw(max(count, 1), thin)
        statistics = self._statistics(draws)
        for at, indicators in enumerate(draws.indicators):
            latent = {self.conditional.latent[field]: values[at] for field, values in draws.latent.items()}
            yield indicators.ravel(), latent, {name: values[at] for name, values in statistics.items()}

    def _chain_at(self, point: Point) -> Chain:
        given = self.conditional.origin.indicators(point)
        if self.chain is None:
            self.bound = self.conditional.bind(point)
        elif self.conditional.is_fixed and np.array_equal(given.ravel(), self.last):
            return self.chain
        self.target, self.ahead = self.conditional.target(point, self.bound), []
        indicators = np.array(given, np.int8).reshape(self.conditional.start.shape)
        if self.chain is not None:
            self.chain.retarget(self.target, indicators)
        elif np.array_equal(given, self.default_start):
            self.chain = self.sampler.chain(
                self.target, self.rng, self.conditional.start, chain_number(self.rng)
            )
        else:
            self.conditional.check_allowed(self.target, indicators)
            self.chain = self.sampler.chain(self.target, self.rng, indicators, None)
        return self.chain

    def _statistics(self, draws: Draws) -> dict[str, NDArray]:
        return self.conditional.statistics(self.target, draws, self.sampler.facts) if self.reports else {}

    @classmethod
    def competence(cls, var: TensorVariable, has_grad: bool = False) -> Competence:
        ours = (moves := claimed_moves(var)) is not None and step_class(moves) is cls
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

    name, block_moves = "qr_gibbs", "regression"


STEP_METHODS.insert(len(STEPS), SieveStep)


def step_class(moves: str) -> type[SieveStep]:
    """The step for a kind of moves."""
    return STEPS.get(moves, SieveStep)


def steps_for(model: pm.Model, blocks: Sequence[Block], *arguments: Any, **options: Any) -> Any:
    """One step for these blocks. Of those that share indicators, the last records their statistics."""
    steps = []
    for place, block in enumerate(blocks):
        step = object.__new__(step_class(block.moves))
        reports = all(later.indicators is not block.indicators for later in blocks[place + 1 :])
        step._prepare(model, block, reports, *arguments, **options)
        steps.append(step)
    return steps[0] if len(steps) == 1 else CompoundStep(steps)


def _split(blocks: list[Block], asked: list[TensorVariable]) -> tuple[list[Block], list[TensorVariable]]:
    """All blocks of the indicators that these variables belong to, and the variables that are in none."""
    wanted = {
        each.indicators
        for each in blocks
        if each.variables and (not asked or set(asked) & set(each.variables))
    }
    ours = {variable for block in blocks for variable in block.variables}
    return [each for each in blocks if each.indicators in wanted], [
        each for each in asked if each not in ours
    ]


def _handed_back(model: pm.Model, variables: list[TensorVariable], options: dict[str, Any]) -> list:
    """PyMC's own steps for variables that we claimed, but that `pm.do` has cut off from our likelihood."""
    stock = [method for method in STEP_METHODS if not issubclass(method, SieveStep)]
    wanted = {model.rvs_to_values[variable] for variable in variables}
    chosen = assign_step_methods(model, methods=stock)[1]
    chosen = {method: [value for value in values if value in wanted] for method, values in chosen.items()}
    settings = {key: options.get(key) for key in ("initial_point", "compile_kwargs")}
    steps = instantiate_steppers(model, [], chosen, **settings)
    return steps if isinstance(steps, list) else [steps]


def _misuse(step: type[SieveStep], blocks: list[Block], foreign: list[TensorVariable]) -> str:
    if blocks and not foreign:
        needed = step_class(blocks[0].moves)
        return f"{blocks[0].indicators.name!r} needs {needed.__name__}, not {step.__name__}."
    names = listing([variable.name for variable in foreign]) or "any variable of this model"
    return f"{step.__name__} updates the indicators of a bayesieve prior or likelihood, not {names}."


def _default_start(model: pm.Model, block: Block, point: Point) -> Point:
    """Where PyMC puts every chain unless the user chose a start."""
    if any(hasattr(factor, "dims") for factor in block.factors):  # these have no support point to ask for
        return model.initial_point()
    starts = model.replace_rvs_by_values([support_point(factor) for factor in block.factors])
    inputs = {value: point[value.name] for value in model.value_vars if value.name in point}
    return {
        factor.name: start.eval(inputs, mode="FAST_COMPILE", on_unused_input="ignore")
        for factor, start in zip(block.factors, starts, strict=True)
    }
