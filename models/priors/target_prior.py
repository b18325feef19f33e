"""The prior of `Graph`, one target at a time, with no matrix of all pairs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bayesieve.data.errors import InputError
from bayesieve.kernels.parents.sets import MOST_INPUTS
from bayesieve.models.core.indicators import positions
from bayesieve.models.priors.graph import listed_edges, listed_weights
from bayesieve.models.priors.subset_prior import SubsetPrior


@dataclass(frozen=True, eq=False)
class TargetPriors:
    """What is known of each node's parents. The matrices are ``[target, source]``."""

    expected_parents: float
    max_parents: int
    regulators: NDArray[np.bool_]
    required: csr_array
    log_weight: csr_array  # minus infinity for an edge that is forbidden
    loops: bool  # whether a node may be its own parent

    @classmethod
    def of(
        cls,
        names: list,
        candidates: NDArray[np.bool_],
        sizes: tuple[float, int],
        loops: bool,
        *,
        regulators: Any,
        required: Any,
        forbidden: Any,
        weights: Any,
    ) -> Self:
        """Check arguments like those of `Graph`. ``sizes`` are the expected and the most parents."""
        required, forbidden = (
            _matrix(*listed_edges(edges, names), 1, names) for edges in (required, forbidden)
        )
        for target, source in zip(*required.nonzero(), strict=True):
            edge = f"The edge {names[source]!r} -> {names[target]!r} is required"
            if forbidden[target, source]:
                raise InputError(f"{edge} and forbidden.")
            if not (candidates[source] and candidates[target]):
                raise InputError(
                    f"{edge}, but {names[target if candidates[source] else source]!r} is constant."
                )
            if source == target and not loops:
                raise InputError(f"{edge}, but a self-loop needs a time series and Boolean nodes.")
        for target in np.flatnonzero(np.diff(required.indptr) > MOST_INPUTS):
            raise InputError(f"{names[target]!r} has more than {MOST_INPUTS} required parents, the limit.")
        sources, targets, values = listed_weights(weights, names)
        with np.errstate(divide="ignore"):
            log_weight = _matrix(sources, targets, np.log(values), names) + forbidden * -np.inf
        if regulators is not None:
            candidates = candidates & np.isin(np.arange(len(names)), positions(regulators, names))
        return cls(*sizes, candidates, required, log_weight, loops)

    def parents(self, target: int, room: int | None = None) -> tuple[SubsetPrior, bool]:
        """The prior over the other nodes, and whether a self-loop is open. ``room`` caps all inputs."""
        forced, log_weight = np.flatnonzero(_row(self.required, target)), _row(self.log_weight, target)
        left = np.inf if room is None else room - len(forced)
        loop = bool(self.loops and log_weight[target] > -np.inf and target not in forced and left > 0)
        log_weight[~self.regulators] = log_weight[forced] = log_weight[target] = -np.inf
        largest = int(min(self.max_parents, left - loop))
        return SubsetPrior.geometric(log_weight, self.expected_parents, largest, forced), loop


def _row(matrix: csr_array, row: int) -> NDArray[np.float64]:
    """SciPy's own indexing takes longer than a small target's whole fit."""
    dense, entries = np.zeros(matrix.shape[1]), slice(*matrix.indptr[row : row + 2])
    dense[matrix.indices[entries]] = matrix.data[entries]
    return dense


def _matrix(sources: NDArray, targets: NDArray, values: Any, names: list) -> csr_array:
    """Of an edge that is listed twice, the last value counts."""
    last = len(sources) - 1 - np.unique((targets * len(names) + sources)[::-1], return_index=True)[1]
    values = np.broadcast_to(np.asarray(values, float), sources.shape)
    return csr_array((values[last], (targets[last], sources[last])), shape=(len(names), len(names)))
