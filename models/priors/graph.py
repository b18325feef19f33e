"""The prior over a network's edges: `Graph`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.models.core.indicators import axis_labels, positions
from bayesieve.models.core.symbolic import accepts, only_tensors
from bayesieve.models.priors.acyclic import AcyclicSum, acyclic_sum
from bayesieve.models.priors.graph_prior import GraphPrior, log_column_sums
from bayesieve.models.priors.prior_distribution import NOT_NEGATIVE, POSITIVE, PriorDistribution, add_prior
from bayesieve.models.priors.subset import (
    check_count,
    check_positive,
    check_weights_shape,
    symbolic_log_symmetric_sums,
)

MOST_NODES = 1000  # a draw holds every pair


class Graph:
    r"""Indicators ``[source, target]`` of a network's edges. Each node's parents follow `Subset`.

    .. math:: P(G) \propto \prod_t \left(\frac{s}{1+s}\right)^{k_t}
              \frac{\prod_{u \to t} w_{ut}}{e_{k_t}(w_{\cdot t})}, \qquad k_t \le \text{max\_parents}

    The prior is normalised, so ``expected_parents`` and ``weights`` may be random variables. The exception
    is an acyclic graph with weights or listed edges, which has no known normaliser: its logp leaves that
    constant out, and random parameters are refused.

    Parameters
    ----------
    name
        The variable's name.
    expected_parents
        :math:`s`, the mean number of parents before the cap. "uniform" makes all graphs equally likely.
    max_parents
        Required edges and a free self-loop don't count, but a node has at most 6 inputs in all.
    acyclic
        By default the likelihood sets it: True for independent rows, False for time series.
    self_loops
        False; True, for an ordinary candidate; or "free", for one at even odds that isn't counted.
        The default is "free" for time series.
    weights
        A mapping from ``(source, target)``; a networkx graph, or a table with the columns source, target and
        weight; or a matrix ``[source, target]``. Edges that aren't named get 1, and 0 rules one out.
    required, forbidden
        Lists of ``(source, target)``, or tables with those columns.
    regulators
        The only nodes that may be parents, apart from required edges and free self-loops.
    dims, shape
        The model's two dimensions that name the nodes, or their number.
    initval
        Where every chain starts, in place of dispersed starts.

    Examples
    --------
    >>> genes = ["CLN1", "SIC1", "CLB5"]
    >>> with pm.Model(coords={"source": genes, "target": genes}):
    ...     edges = bs.Graph("edges", required=[("CLN1", "SIC1")], dims=("source", "target"))
    """

    @accepts(parameters=("weights",), scalars=("expected_parents",))
    def __new__(
        cls,
        name: str,
        expected_parents: Any = 2.0,
        max_parents: int = 3,
        acyclic: bool | None = None,
        self_loops: bool | str | None = None,
        weights: Any = None,
        required: Any = None,
        forbidden: Any = None,
        *,
        regulators: Any = None,
        dims: Any = None,
        shape: Any = None,
        initval: Any = None,
    ) -> TensorVariable:
        if dims is not None and (isinstance(dims, str) or len(dims) != 2):
            raise InputError(f"A Graph has two dimensions, such as ('source', 'target'), not {dims!r}.")
        labels = axis_labels(dims, shape)
        if dims is not None and axis_labels(dims[0], shape) != labels:
            raise InputError(f"{dims[0]!r} and {dims[1]!r} must name the same nodes in the same order.")
        distribution = GraphDistribution(labels, expected_parents, max_parents, acyclic, self_loops)
        distribution.set_knowledge(weights, required, forbidden, regulators)
        return add_prior(name, distribution, dims, initval, **distribution.tensors)


class GraphDistribution(PriorDistribution):
    """The distribution of `Graph`."""

    title, moves = "Graph", "graph"
    ranges: ClassVar = {"expected_parents": POSITIVE, "weights": NOT_NEGATIVE}

    def __init__(
        self, labels: list, expected_parents: Any, max_parents: int, acyclic: Any, self_loops: Any
    ) -> None:
        check_node_count(len(labels))
        if self_loops not in (None, False, True, "free"):
            raise InputError(f"self_loops must be False, True or 'free', not {self_loops!r}.")
        self.uniform = isinstance(expected_parents, str)
        if self.uniform and expected_parents != "uniform":
            raise InputError(
                f"expected_parents must be a positive number or 'uniform', not {expected_parents!r}."
            )
        self.expected_parents = None if self.uniform else check_positive("expected_parents", expected_parents)
        self.max_parents: Any = check_count("max_parents", max_parents, MOST_INPUTS - 1)
        self.labels, self.acyclic, self.self_loops = labels, acyclic, self_loops

    def set_knowledge(self, weights: Any, required: Any, forbidden: Any, regulators: Any) -> None:
        """Take what is known of single edges."""
        self.tensors = only_tensors(expected_parents=self.expected_parents, weights=weights)
        check_weights_shape(weights, (len(self.labels),) * 2)
        self.weights = edge_weights(None if "weights" in self.tensors else weights, self.labels)
        self.required, self.forbidden = edge_mask(required, self.labels), edge_mask(forbidden, self.labels)
        for source, target in np.argwhere(self.required & self.forbidden):
            raise InputError(
                f"The edge {self.labels[source]!r} -> {self.labels[target]!r} is required and forbidden."
            )
        for target in np.flatnonzero(self.required.sum(axis=0) > MOST_INPUTS):
            raise InputError(
                f"{self.labels[target]!r} has more than {MOST_INPUTS} required parents, which is the limit."
            )
        self.regulators = np.ones(len(self.labels), bool)
        if regulators is not None:
            self.regulators = np.isin(np.arange(len(self.labels)), positions(regulators, self.labels))
        self.adopt({})

    def adopt(self, defaults: dict[str, Any]) -> None:
        if defaults.get("acyclic") and self.acyclic is not None and not self.acyclic:
            raise InputError("Independent rows need an acyclic graph. For feedback, give the rows' `series`.")
        super().adopt({**defaults, "self_loops": False} if self.acyclic else defaults)
        if self.acyclic and self.self_loops:
            raise InputError(
                "An acyclic graph has no self-loops. They need a time series, and acyclic=False."
            )
        if self.acyclic:
            alike = self.arrays(expected_parents=1.0).exchangeable() is not None
            if self.tensors and ("weights" in self.tensors or not alike):
                raise InputError(
                    "An acyclic Graph with weights, regulators or listed edges has no known normaliser, "
                    "so its parameters can't be random variables. Give them fixed values."
                )

    def shape(self, **_: TensorVariable) -> Sequence[int]:
        return self.required.shape

    def start(self, **_: TensorVariable) -> NDArray:
        return self.required

    def arrays(self, expected_parents: Any = None, weights: Any = None, **_: NDArray) -> GraphPrior:
        counted, loops, caps = self._support()
        most = int(caps.max())
        with np.errstate(divide="ignore", invalid="ignore"):
            log_weight = np.log((self.weights if weights is None else weights) * counted)
            log_size = np.where(np.arange(MOST_INPUTS + 1) <= caps[:, None], 0.0, -np.inf)
            if not self.uniform:
                mean: Any = self.expected_parents if expected_parents is None else expected_parents
                log_sums = log_column_sums(log_weight, most)
                by_size = -np.arange(most + 1) * np.log1p(1 / mean) - log_sums
                log_size[:, : most + 1] += np.where(np.isfinite(log_sums), by_size, -np.inf)
        log_weight[loops, loops] = 0.0
        prior = GraphPrior(log_weight, log_size, self.required, self.self_loops == "free", False)
        return prior.without_cycles(self.labels) if self.acyclic else prior

    def logp(self, value: TensorVariable, expected_parents: Any = None, weights: Any = None, **_: Any) -> Any:
        counted, loops, caps = self._support()
        most = int(caps.max())
        sizes, every = (value * counted).sum(axis=0), np.arange(most + 1)
        open_edges = counted | np.diag(np.isin(np.arange(len(caps)), loops))
        allowed = pt.all(pt.eq(value, self.required) | (pt.eq(value, 1) & open_edges)) & pt.all(sizes <= caps)
        if weights is None:
            weights = pt.as_tensor(np.where(counted, self.weights, 1.0))
            log_sums = log_column_sums(self.arrays(1.0).counted_weights(), most)
            log_sums = np.where(every <= caps[:, None], log_sums, 0.0)
        else:
            weights = pt.switch(counted, weights, 1.0)
            log_sums = symbolic_log_symmetric_sums(pt.switch(counted, weights, 1e-30).T, most).T
        mean = self.expected_parents if expected_parents is None else expected_parents
        mean = pt.as_tensor(1.0 if self.uniform else mean).astype("float64")
        log_odds = -pt.log1p(1 / mean)
        log_mass = pt.as_tensor(log_sums) if self.uniform else every * log_odds + np.zeros((len(caps), 1))
        logp = (log_mass - log_sums)[np.arange(len(caps)), pt.clip(sizes, 0, caps)].sum()
        logp += (value * pt.log(weights)).sum()
        if self.acyclic:
            allowed &= symbolic_acyclic(value, len(caps))
            logp -= self._acyclic_normaliser(None if expected_parents is None else log_odds)
        else:
            logp -= pt.logsumexp(pt.switch(every <= caps[:, None], log_mass, -np.inf), axis=1).sum()
            logp -= len(loops) * np.log(2)
        logp = pt.switch(allowed, logp, -np.inf)
        return check_parameters(logp, mean > 0, weights > 0, msg="expected_parents > 0, random weights > 0")

    def _acyclic_normaliser(self, log_odds: TensorVariable | None) -> Any:
        alike = self.arrays(None if log_odds is None else np.inf).exchangeable()
        if alike is None:
            return 0.0
        if log_odds is None:
            return acyclic_sum(len(alike[0]), alike[1])[0]
        return AcyclicSum(len(alike[0]), tuple(alike[1]))(log_odds)[0]

    def _support(self) -> tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]:
        """The edges that count towards a size, the nodes with a free self-loop, and each node's cap."""
        possible, room = (
            (self.weights > 0) & ~self.forbidden & ~self.required,
            MOST_INPUTS - self.required.sum(axis=0),
        )
        loops = possible.diagonal() & (self.self_loops == "free") & (room > 0)
        counted = possible & self.regulators[:, None]
        if self.self_loops == "free" or not self.self_loops:
            np.fill_diagonal(counted, False)
        return (
            counted,
            np.flatnonzero(loops),
            np.minimum(np.minimum(counted.sum(axis=0), room - loops), self.max_parents),
        )


def check_node_count(nodes: int) -> None:
    """Refuse a network whose draws would not fit in memory."""
    if nodes > MOST_NODES:
        raise InputError(
            f"One model holds at most {MOST_NODES:,} nodes, not {nodes:,}. Use bs.fit_targets or "
            "--per-target, which take one node at a time."
        )


def symbolic_acyclic(edges: TensorVariable, nodes: int) -> TensorVariable:
    """Whether a graph has no walk as long as its number of nodes."""
    walks = edges.astype("float64")
    for _ in range((nodes - 1).bit_length()):
        walks = pt.minimum(walks @ walks, 1.0)
    return pt.eq(walks.sum(), 0)


def edge_mask(edges: Any, labels: list) -> NDArray[np.bool_]:
    """Mark listed edges in a matrix ``[source, target]``."""
    mask = np.zeros((len(labels), len(labels)), bool)
    mask[listed_edges(edges, labels)] = True
    return mask


def edge_weights(weights: Any, labels: list) -> NDArray[np.float64]:
    """A matrix ``[source, target]`` of weights, in which those that aren't named are 1."""
    matrix, (sources, targets, values) = np.ones((len(labels), len(labels))), listed_weights(weights, labels)
    matrix[sources, targets] = values
    return matrix


def listed_edges(edges: Any, labels: list) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The positions of the sources and of the targets."""
    if isinstance(edges, pd.DataFrame):
        named = {"source", "target"} <= set(edges)
        edges = (edges[["source", "target"]] if named else edges).to_numpy(object)
    return _ends([] if edges is None else list(edges.edges() if hasattr(edges, "edges") else edges), labels)


def listed_weights(weights: Any, labels: list) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray]:
    """The sources, targets and weights of edges. All others have the weight 1."""
    if hasattr(weights, "edges"):
        weights = {
            (source, target): weight for source, target, weight in weights.to_directed().edges(data="weight")
        }
        if None in weights.values():
            raise InputError("Each edge of a prior network needs a `weight`: how many times likelier it is.")
    elif isinstance(weights, pd.DataFrame) and {"source", "target", "weight"} <= set(weights):
        weights = weights.set_index(["source", "target"])["weight"]
    if weights is None or isinstance(weights, Mapping | pd.Series):
        named = {} if weights is None else weights
        sources, targets = _ends(list(named.keys()), labels)
        values = np.array([weight for _, weight in named.items()], float)
    else:
        sources, targets, values = _matrix_entries(weights, labels)
    for bad in np.flatnonzero(~(values >= 0) | np.isinf(values)):
        edge = f"{labels[sources[bad]]!r} -> {labels[targets[bad]]!r}"
        raise InputError(f"The weight of {edge} is {values[bad]}; it must be 0 or more.")
    return sources, targets, values


def _matrix_entries(weights: Any, labels: list) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray]:
    named, shape = isinstance(weights, pd.DataFrame), (len(labels), len(labels))
    if not named and np.shape(weights) != shape:
        raise InputError(f"Expected a weight for each of {shape} edges, not shape {np.shape(weights)}.")
    matrix = np.asarray(weights, float)
    rows, columns = np.nonzero(matrix != 1)
    values = matrix[rows, columns]
    if named:
        return positions(weights.index, labels)[rows], positions(weights.columns, labels)[columns], values
    return rows, columns, values


def _ends(edges: list, labels: list) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    for edge in edges:
        if isinstance(edge, str) or np.shape(edge) != (2,):
            raise InputError(f"Edges are listed as (source, target) pairs, but one is {edge!r}.")
    return positions([edge[0] for edge in edges], labels), positions([edge[1] for edge in edges], labels)
