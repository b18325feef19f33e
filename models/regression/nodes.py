"""Average an outcome's answers over the part of a predictor that isn't known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesieve.models.outcomes.outcome import Outcome
from bayesieve.models.outcomes.scores import Forecast


class Nodes(NamedTuple):
    """Some rows at each node of a quadrature. There is one node if all is known."""

    weights: NDArray[np.float64]
    predictor: NDArray[np.float64]  # [equation, all rows at the first node, then at the next]
    parameters: NDArray[np.float64]

    @classmethod
    def of(cls, outcome: Outcome, predictor: NDArray, spread: NDArray, parameters: NDArray) -> "Nodes":
        """For normal noise of this spread in each row."""
        weights, nodes = (
            outcome.blurred(predictor, spread, parameters) if spread.any() else (np.ones(1), predictor)
        )
        return cls(weights, nodes, parameters)

    def mean(self, answer: Callable[[NDArray, NDArray], NDArray]) -> NDArray[np.float64]:
        """Of a method of the outcome that takes a predictor and parameters."""
        return self._mean(answer(self.predictor, self.parameters))

    def log_likelihoods(self, outcome: Outcome) -> NDArray[np.float64]:
        return self._log_mean(self._repeated(outcome).log_likelihoods(self.predictor, self.parameters))

    def forecast(self, outcome: Outcome) -> Forecast:
        found = self._repeated(outcome).forecast(self.predictor, self.parameters)
        return Forecast(self._mean(found.predictions), self._log_mean(found.log_density))

    def _repeated(self, outcome: Outcome) -> Outcome:
        count = len(self.weights)
        return outcome if count == 1 else outcome.take(np.tile(np.arange(len(outcome)), count))

    def _mean(self, values: NDArray) -> NDArray[np.float64]:
        return (self.weights @ values.reshape(len(self.weights), -1)).reshape(-1, values.shape[1])

    def _log_mean(self, logs: NDArray) -> NDArray[np.float64]:
        return np.logaddexp.reduce(logs.reshape(len(self.weights), -1) + np.log(self.weights)[:, None])
