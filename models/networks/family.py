"""The family of `BooleanNetwork`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from bayesieve.data.discretize import Levels, warn_of_unseen_levels
from bayesieve.data.errors import InputError
from bayesieve.data.inputs import Columns
from bayesieve.data.networks.series import Transitions
from bayesieve.kernels.counts.packed import MISSING
from bayesieve.kernels.parents.flip_score import Rates, beta_rates
from bayesieve.kernels.parents.node_score import ALPHA, Nodes, pack_nodes
from bayesieve.kernels.parents.predict import level_probabilities
from bayesieve.kernels.parents.sets import MOST_INPUTS, parent_sets
from bayesieve.models.core.description import Description
from bayesieve.models.core.units import Units
from bayesieve.models.networks.boolean_scores import BooleanScores
from bayesieve.models.networks.choice import is_two_state, movable
from bayesieve.models.networks.description import describe_network, summarise_network
from bayesieve.models.networks.draws import edge_signs
from bayesieve.models.networks.logp import SymbolicUnits, cell_logp, flip_logp
from bayesieve.models.networks.node import EvenRoot, FlippedNode, Mechanism, Node, simulate_levels
from bayesieve.models.networks.node_scores import GraphFamily
from bayesieve.models.networks.rules import rule_rows
from bayesieve.models.outcomes.scores import ClassTargets
from bayesieve.models.priors.graph import symbolic_acyclic
from bayesieve.models.priors.graph_prior import GraphPrior
from bayesieve.models.priors.subset_prior import Prior

CERTAIN = 1e12  # the weight of the Beta prior that stands for a fixed root rate
MOST_REMEMBERED_BYTES = 2e8  # of nodes given their parents; draws repeat most of them
SIGN_DRAWS = 200


class Coding(NamedTuple):
    """The data under one cut."""

    levels: Levels
    codes: NDArray[np.uint8]  # [row, node]
    after: NDArray[np.uint8]  # [unit, node]
    nodes: Nodes


@dataclass(eq=False)
class NetworkFamily(GraphFamily):
    """A unit is one transition of a time series, or one independent row, with all its nodes."""

    kind: ClassVar[str] = "network"
    title: ClassVar[str] = "BooleanNetwork"
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"flip_rate": (0.0, 1.0)}
    is_network: ClassVar[bool] = True
    node_kind: ClassVar[str] = "boolean"  # as users name it

    data: Columns
    design: Transitions
    levels: Levels
    noise: str = "cell"
    flip_rate: Any = (1.0, 9.0)  # a number, or a Beta prior
    root_rate: Any = (1.0, 1.0)
    offsets: bool = False
    cuts: np.ndarray | None = None  # [cut, node]: the thresholds of a fit that pools several cuts
    cut: Any = None  # which of them a sampler works on; None stands for the central one, of `levels`
    even_roots: bool = False  # see `EvenRoot`; fits that were saved without it keep their model
    hubs: bool = False  # whether the sampler learns each node's propensity to regulate

    @property
    def names(self) -> list:
        return self.data.names

    @property
    def lagged(self) -> bool:
        """Whether the rows are time series."""
        return self.design.series is not None

    @cached_property
    def _codings(self) -> dict[int | None, Coding]:
        return {}

    @cached_property
    def _nodes(self) -> dict[tuple, Node]:
        return {}

    @property
    def coding(self) -> Coding:
        cut = None if self.cut is None else int(self.cut)
        if cut not in self._codings:
            levels = self.levels
            if cut is not None and self.cuts is not None:
                levels = dataclasses.replace(
                    levels, points=np.column_stack([self.cuts[cut], levels.points[:, 1:]])
                )
            codes = levels.encode(self.data.values)
            before, after = self.design.split(codes, MISSING)
            settings: dict = {
                "flip": self.noise == "flip",
                "even_roots": self.even_roots,
                "root_rate": self._root_prior,
                "series": self._strata,
            }
            self._codings[cut] = Coding(
                levels, codes, after, pack_nodes(before, after, levels.counts, **settings)
            )
        return self._codings[cut]

    @property
    def rates(self) -> Rates:
        """The flip rates to sum over: one if it is given, and a placeholder under cell noise."""
        if self.noise == "flip" and np.ndim(self.flip_rate):
            return beta_rates(*self.flip_rate, len(self.design.after) * len(self.names))
        return Rates.at(self.flip_rate if self.noise == "flip" else 0.5)

    @cached_property
    def candidates(self) -> NDArray[np.bool_]:
        """Which nodes may have edges: those that aren't constant."""
        codes = self.coding.codes
        return codes.min(axis=0) < np.max(codes, axis=0, where=codes != MISSING, initial=0)

    @property
    def may_flip(self) -> bool:
        """Whether flip noise is worth comparing with cell noise."""
        return is_two_state(self.data, self.levels)

    @property
    def may_pool_cuts(self) -> bool:
        """Whether other cuts would give other edges."""
        return bool(movable(self.data, self.levels).any())

    @property
    def node_settings(self) -> dict[str, Any]:
        """Those that a result records, beside the prior."""
        return {"offsets": self.offsets}

    @property
    def _root_prior(self) -> tuple[float, float]:
        rate = self.root_rate
        return (rate[0], rate[1]) if np.ndim(rate) else (CERTAIN * rate, CERTAIN * (1 - rate))

    @property
    def _shapes(self) -> NDArray[np.float64]:
        """The Dirichlet prior of each level, in any table of rates."""
        flip = self.noise == "flip"
        return (
            np.array(self._root_prior[::-1], float)
            if flip
            else np.full(max(self.levels.counts.max(), 2), ALPHA)
        )

    @property
    def _strata(self) -> NDArray | None:
        return self.design.series if self.offsets else None

    @property
    def observed(self) -> NDArray:
        return self.codes

    @property
    def codes(self) -> NDArray[np.int64]:
        """``[row, node]`` levels, with -1 for a missing cell."""
        return np.where(self.coding.codes == MISSING, -1, self.coding.codes.astype(np.int64))

    def with_observed(self, observed: NDArray) -> Self:
        codes, points = np.asarray(observed, np.int64), self.levels.points
        if ((codes < -1) | (codes >= np.maximum(self.levels.counts, 1))).any() or (
            codes.min() < 0 and 0 not in codes
        ):
            raise InputError(
                "pm.observe must give a network's nodes their levels, counted from 0, with -1 for a missing "
                "cell. For any other coding, give the table as `observed`."
            )
        top = self.levels.continuous & (codes == self.levels.counts - 1)
        values = points[np.arange(len(points)), codes - top]
        values = np.where(codes < 0, np.nan, np.where(top, values + 1 + np.abs(values), values))
        return dataclasses.replace(self, data=dataclasses.replace(self.data, values=values))

    def take(self, rows: NDArray[np.int64]) -> Self:
        return dataclasses.replace(self, design=self.design.take(rows))

    @property
    def units(self) -> Units:
        design, (before, after) = self.design, self.design.split(self.codes, -1)
        previous = before if self.lagged else np.full_like(before, -1)
        if self.lagged:  # a steady state among series has no next step to predict
            after[design.before == design.after] = -1
        counts = np.maximum(self.levels.counts, 1)
        levels = ClassTargets(np.where(self.candidates, after, -1), counts, previous, brief=True)
        name, inputs = "transition" if self.lagged else "row", self.data.take(design.before)
        return Units(name, self.data.rows, design.after, levels, inputs, series=design.series)

    @property
    def inputs(self) -> NDArray[np.float64]:
        before = self.codes[self.design.before]
        return np.where(before < 0, np.nan, before)

    def unpooled(self) -> Self:
        return (
            dataclasses.replace(self, cuts=None, hubs=False) if self.cuts is not None or self.hubs else self
        )

    def admit(self, prior: Prior) -> GraphPrior:
        graph = GraphPrior.of(prior).among(self.candidates, self.names)
        return graph if self.lagged else graph.without_cycles(self.names)

    def describe(self, outcome: str) -> Description:
        return describe_network(self)

    def summary(self, max_parents: int, log_odds_of_flip: float) -> str:
        """The modelling choices in one sentence."""
        return summarise_network(self, max_parents, log_odds_of_flip)

    def prior_defaults(self) -> dict[str, Any]:
        return {"acyclic": not self.lagged, "self_loops": "free" if self.lagged else False}

    def logp(self, value: TensorVariable, indicators: TensorVariable, **random: TensorVariable) -> Any:
        nodes, design, edges = self.coding.nodes, self.design, pt.neq(indicators, 0)
        allowed = pt.all(edges.sum(axis=0) <= MOST_INPUTS) & ~pt.any(
            edges & ~np.outer(*[self.candidates] * 2)
        )
        if not self.lagged:
            allowed &= symbolic_acyclic(edges, len(self.names))
        edges = pt.specify_shape(edges & allowed, [len(self.names)] * 2)
        followers = value if design.held is None else pt.switch(design.held, -1, value)
        units = SymbolicUnits.of(value[design.before], followers[design.after], edges, nodes.packed.levels)
        if self.noise == "cell":
            even_roots = ~edges.any(axis=0) & ((nodes.packed.levels > 2) & self.even_roots)
            logp = cell_logp(units, nodes.packed.levels, self._strata, even_roots)
        else:
            rates = (random["flip_rate"].ravel(), np.zeros(1)) if random else self.rates[:2]
            logp = flip_logp(units, edges.sum(axis=0), nodes.root, self._strata, *rates)
        return pt.switch(allowed, logp, -np.inf)

    def node_scores(self) -> BooleanScores:
        return BooleanScores(
            self.coding.nodes, self.rates, tuple(self.flip_rate) if np.ndim(self.flip_rate) else ()
        )

    def pooled(self) -> list[Self]:
        return [self] if self.cuts is None else [self.given({"cut": cut}) for cut in range(len(self.cuts))]

    def log_marginal(self, indicators: NDArray) -> float:
        return float(np.logaddexp.reduce(self.log_joint(indicators)))

    def rate_weights(self, indicators: NDArray) -> NDArray[np.float64]:
        """The posterior probability of each of `rates`; 0 where it is negligible."""
        if self.noise == "cell" or not np.ndim(self.flip_rate):
            return np.ones(1)
        weights = softmax(self.log_joint(indicators))
        weights[weights < 1e-12] = 0
        return weights / weights.sum()

    def node(self, target: int, parents: NDArray[np.int64]) -> Node:
        """One node, given its parents in ascending order."""
        return self._remembered((str(self.cut), str(self.flip_rate)), target, tuple(parents.tolist()))

    def _remembered(self, given: tuple, target: int, parents: tuple[int, ...]) -> Node:
        if (node := self._nodes.get(key := (given, target, parents))) is None:
            if len(self._nodes) * self._node_bytes > MOST_REMEMBERED_BYTES:
                self._nodes.clear()
            node = self._nodes[key] = self._new_node(target, [parent for parent in parents if parent >= 0])
        return node

    @property
    def _node_bytes(self) -> int:
        return 3000 + 8 * len(self.design.after) * (24 if self.noise == "flip" else 4)

    def _new_node(self, target: int, parents: list[int]) -> Node:
        packed, outcome = self.coding.nodes.packed, self.coding.after[:, target]
        states, flip = packed.codes[parents].T, self.noise == "flip"
        shapes = self._shapes[: packed.levels[target]]
        if flip and parents:
            return FlippedNode(states, outcome, shapes, self.rates)
        kind = EvenRoot if self.even_roots and not parents and len(shapes) > 2 else Node
        return kind(states, packed.levels[parents], outcome, shapes, self._strata)

    def _each_node(self, sets: NDArray[np.int64]) -> list[Node]:
        """``sets`` is from `parent_sets`."""
        given = str(self.cut), str(self.flip_rate)
        return [self._remembered(given, *own) for own in enumerate(map(tuple, sets.tolist()))]

    def draw_mechanisms(
        self, indicators: NDArray, rng: np.random.Generator, fitted: bool = True
    ) -> tuple[float, list[Mechanism]]:
        """Draw the flip rate, which is NaN under cell noise, and how each node behaves."""
        rate = self.draw_flip_rate(indicators, rng, fitted)
        return rate, [node.draw(rate, rng, fitted) for node in self._each_node(parent_sets(indicators))]

    def draw_flip_rate(self, indicators: NDArray, rng: np.random.Generator, fitted: bool = True) -> float:
        """Draw the flip rate, folded to at most 1/2."""
        if self.noise == "cell" or not np.ndim(self.flip_rate):
            return np.nan if self.noise == "cell" else float(self.rates.values[0])
        flips, keeps = self.flip_rate
        if fitted:  # a rate of the quadrature gives rules, and their errors give the rate
            rough = rng.choice(self.rates.values, p=self.rate_weights(indicators))
            ruled = [
                node for node in self._each_node(parent_sets(indicators)) if isinstance(node, FlippedNode)
            ]
            terms = sum(node.counts[:-1].sum() for node in ruled)
            errors = sum(node.counts[:-1][node.draw(rough, rng).rates[0] < 0.5].sum() for node in ruled)
            if rng.random() < softmax((flips - keeps) * np.log([1 - rough, rough]))[0]:
                errors = terms - errors  # the mirror image: the opposite rules, flipped more often than not
            flips, keeps = flips + errors, keeps + terms - errors
        return float(Rates.at(rng.beta(flips, keeps)).values[0])

    def simulate(
        self, indicators: NDArray, X: NDArray | None, rng: np.random.Generator, fitted: bool
    ) -> NDArray:
        """First rows, intervened cells and missing cells stay as they are."""
        mechanisms = self.draw_mechanisms(indicators, rng, fitted)[1]
        return simulate_levels(
            self.observed, self.design, indicators, self.coding.nodes.packed.levels, mechanisms, rng
        )

    def indicator_columns(self, indicators: NDArray, probability: NDArray) -> dict[str, NDArray]:
        """The sign of each edge; and for independent rows, the probability of either direction."""
        signs = {"sign": self.signs(indicators, probability)}
        return signs if self.lagged else {**signs, "link": np.minimum(probability + probability.T, 1.0)}

    @property
    def ordered(self) -> NDArray[np.bool_]:
        """Which nodes have a higher and a lower level, as three text labels don't."""
        return self.data.has_slope

    def signs(self, indicators: NDArray, probability: NDArray) -> NDArray[np.int64]:
        """``[source, target]``, given all draws."""
        draws = indicators.reshape(-1, *probability.shape)
        some = list(draws[:: max(1, len(draws) // SIGN_DRAWS)])
        return edge_signs(self.coding.nodes, some) * np.outer(self.ordered, self.ordered)

    def rules(self, states: Sequence[Any], threshold: float) -> list[dict[str, Any]]:
        if threshold != 0.5:
            raise InputError("A network's rules say which level is the likelier, so they take no threshold.")
        return rule_rows(self, states)

    def new_rows(self, X: Any, covariates: Any = None) -> NDArray:
        levels = self.levels.encode(values := self.data.match(X))
        if not isinstance(X, Columns):  # a fold's rows aren't the user's doing
            warn_of_unseen_levels(self.names, values, levels)
        return levels

    @property
    def predicted(self) -> list:
        """A two-level node has one column, for its higher level. Any other has one for each level."""
        labels: list = []
        for node, (name, count) in enumerate(zip(self.names, self.levels.counts, strict=True)):
            labels += (
                [name] if count <= 2 else [f"{name} = {self.label(node, level)}" for level in range(count)]
            )
        return labels

    def label(self, node: int, level: int) -> Any:
        """A node's level in the user's terms."""
        categories, label = self.data.categories.get(self.names[node]), self.levels.label(node, level)
        return label if categories is None else categories[label]

    def is_on(self, node: int) -> bool:
        """Whether a constant node is on. Its one value is level 0 either way."""
        return bool(
            self.levels.points[node, 0] > 0
            or (self.levels.continuous[node] and self.coding.codes[:, node].all())
        )

    def predict(self, indicators: NDArray, rows: NDArray) -> NDArray[np.float64]:
        """Each node given its parents in each row: one step later for a time series, else in that row."""
        levels, sets, weights = self.levels, parent_sets(indicators), self.rate_weights(indicators)
        rates = Rates.at(self.rates.values[weights > 0], np.log(weights[weights > 0]))
        found = level_probabilities(self.coding.nodes, sets, self._shapes, rates, rows)
        for root in np.flatnonzero((sets[:, 0] < 0) & (levels.counts > 2) & self.even_roots).tolist():
            even = cast(EvenRoot, self.node(root, sets[root])).even
            found[root] = even / levels.counts[root] + (1 - even) * found[root]
        targets, shown = self._predicted_levels
        return found[targets, :, shown].T

    @cached_property
    def _predicted_levels(self) -> NDArray[np.int64]:
        """The node and the level of each of `predicted`."""
        return np.array(
            [
                (node, level)
                for node, count in enumerate(self.levels.counts)
                for level in (range(count) if count > 2 else [int(count == 2 or not self.is_on(node))])
            ]
        ).T

    def pointwise(self, indicators: NDArray) -> NDArray[np.float64]:
        weights = self.rate_weights(indicators)
        likely = np.flatnonzero(weights)
        surprise = sum(node.surprise(likely) for node in self._each_node(parent_sets(indicators)))
        return -np.logaddexp.reduce(np.log(weights[likely, None]) + surprise, axis=0)

    @property
    def has_factors(self) -> bool:
        return self.lagged and len(self.rates.values) == 1  # an unknown flip rate ties the nodes together

    def pointwise_factors(self, indicators: NDArray) -> NDArray[np.float64]:
        only_rate = np.zeros(1, np.int64)
        return -np.array([node.surprise(only_rate)[0] for node in self._each_node(parent_sets(indicators))])
