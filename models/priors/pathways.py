"""The belief that the variables of one rule belong to one pathway."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesieve.data.errors import InputError
from bayesieve.data.pathways import linked_pairs
from bayesieve.models.core.indicators import indicator_labels
from bayesieve.models.core.symbolic import plain, shape_of


def pathway_reward(
    name: str,
    gamma: TensorVariable,
    pathways: Any,
    strength: float = 1.0,
    *,
    distance: int = 2,
    symbols: Any = None,
) -> TensorVariable:
    r"""Add a `pm.Potential` that favours variables which are selected together with a pathway partner.

    .. math:: \log P(S) \mathrel{+}= \lambda \, |\{i \in S : i \text{ is linked to another } j \in S\}|

    No pathway is singled out; for that, see `pathway_weights`. Each variable earns the reward once, so
    large or overlapping sets can't run away with the model. `bs.sample` reports the prior that results.

    Parameters
    ----------
    name
        The Potential's name.
    gamma
        The indicators, with a dimension that names the variables.
    pathways
        Gene sets as for `gene_sets`, which link their members; or a networkx graph of genes.
    strength
        :math:`\lambda`, in nats. It can't be random, since this prior has no known normaliser.
    distance
        A graph links genes this many steps apart or fewer, also through genes that weren't measured.
    symbols
        As in `gene_sets`. Two probes of one gene aren't partners.

    Examples
    --------
    >>> with pm.Model(coords={"predictor": ["SHC", "FAK", "TP53"]}):
    ...     gamma = bs.Subset("gamma", dims="predictor")
    ...     reward = bs.pathway_reward("together", gamma, {"adhesion": ["SHC", "FAK"]})
    """
    if gamma.ndim != 1:
        raise InputError("A pathway reward is for a subset of variables. Give a Graph `weights` instead.")
    if not (isinstance(strength, int | float | np.number) and np.isfinite(strength)):
        raise InputError(f"strength must be a fixed number, not {strength!r}. Vary it with bs.sensitivity.")
    if not (isinstance(distance, int | np.integer) and 1 <= distance <= 20):
        raise InputError(f"distance must be a whole number from 1 to 20, not {distance!r}.")
    labels = indicator_labels(gamma) or list(range(shape_of(gamma)[0]))
    places, bits = (
        pytensor.shared(part, borrow=True) for part in linked_pairs(pathways, labels, distance, symbols)
    )
    chosen = places[pt.flatnonzero(plain(gamma))]
    masks = pt.as_tensor(1 << np.arange(8, dtype=np.uint8))[chosen % 8]
    partnered = pt.any(pt.neq(bits[chosen[:, None], chosen // 8] & masks, 0), axis=1)
    return pm.Potential(name, pytensor.shared(np.float64(strength)) * partnered.sum())
