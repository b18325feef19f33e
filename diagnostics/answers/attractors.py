"""Where a network's dynamics lead, and what a knock-out changes, with probabilities across the posterior."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesieve.data.errors import InputError
from bayesieve.data.networks.network import Network
from bayesieve.diagnostics.answers.network import network_family_of, network_of
from bayesieve.diagnostics.fit import Fit
from bayesieve.formulas.minimise import all_states
from bayesieve.kernels.dynamics import Circuit, follow, step
from bayesieve.models.core.indicators import positions
from bayesieve.models.networks.rules import rule_draws

NETWORK_DRAWS = 200
START_BITS = 9  # across the posterior, 2 to this power states are started from: all, if there are no more
SINGLE_START_BITS = 14
KNOCK_OUT_START_BITS = 6
CHANGE = 0.1  # in a node's long-run share of steps on, beyond which it counts as up or down


def attractors(
    fit: xr.DataTree | Network, most: int = 20, *, held: Mapping | None = None, var_name: str | None = None
) -> pd.DataFrame:
    """The fixed points and cycles that a network reaches without noise, when all nodes update at once.

    A root that is nearly always on or off is constant, and any other keeps its value. Small networks start
    from every state, and large ones from a sample, which may miss attractors with small basins.

    Parameters
    ----------
    fit
        A trace, whose networks are drawn from the posterior, or one `Network`.
    most
        How many to list.
    held
        A mapping from nodes to 0, for a knock-out, or 1, for over-expression.

    Returns
    -------
    DataFrame
        ``states`` holds, for each step of the cycle, the nodes that are on. ``probability`` is that of its
        being an attractor, and ``basin`` the expected share of all states that lead to it.

    Examples
    --------
    >>> switch = bs.Network.from_rules({"A": "!B", "B": "!A"})
    >>> bs.attractors(switch, held={"A": 0})["states"].tolist()
    [(('B',),)]
    """
    networks = _networks(fit, var_name)
    names, circuits = networks[0].names, [network.circuit(held) for network in networks]
    basins, rng = Counter[bytes](), np.random.default_rng(0)
    for circuit in circuits:
        starts = _starts(len(names), SINGLE_START_BITS if len(circuits) == 1 else START_BITS, rng)
        fates = follow(circuit, starts)
        ends = Counter(zip(map(bytes, fates.states), fates.lengths.tolist(), strict=True))
        for (least, length), count in ends.most_common(5 * most):
            if length:
                basins[_cycle(circuit, least, length).tobytes()] += count
    rows = []
    for key, count in basins.most_common(5 * most):
        cycle = np.frombuffer(key, np.uint8).reshape(-1, len(names)).copy()
        states = tuple(tuple(names[node] for node in np.flatnonzero(state)) for state in cycle)
        probability = np.mean([_follows(circuit, cycle) for circuit in circuits])
        rows.append((states, len(cycle), probability, count / len(starts) / len(circuits)))
    table = pd.DataFrame(rows, columns=["states", "length", "probability", "basin"])
    return table.sort_values(["probability", "basin"], ascending=False, ignore_index=True)[:most]


def knock_outs(
    fit: xr.DataTree | Network, nodes: Any = None, level: int = 0, *, var_name: str | None = None
) -> pd.DataFrame:
    """How holding one node at a level changes the long-run activity of each other, without noise.

    Parameters
    ----------
    fit
        As in `attractors`.
    nodes
        The nodes to hold, one at a time; by default all.
    level
        0 for a knock-out, 1 for over-expression.

    Returns
    -------
    DataFrame
        For each ``held`` node and ``target``: the mean ``effect`` on its share of steps on, and the
        probabilities that it goes ``up`` or ``down`` by more than 0.1. The surest changes come first.

    Examples
    --------
    >>> chain = bs.Network.from_rules({"A": "1", "B": "A", "C": "!B"})
    >>> bs.knock_outs(chain, "A")["effect"].tolist()
    [-1.0, 1.0]
    """
    if level not in (0, 1):
        raise InputError(f"A node can be held at 0 or 1, not {level!r}.")
    networks, rng = _networks(fit, var_name), np.random.default_rng(0)
    names = networks[0].names
    chosen = np.arange(len(names)) if nodes is None else positions(nodes, names)
    summary = np.zeros((3, len(chosen), len(names)))
    for network in networks:
        circuit = network.circuit()
        starts = _starts(len(names), START_BITS if len(networks) == 1 else KNOCK_OUT_START_BITS, rng)
        usual = follow(circuit, starts).activity
        for row in np.flatnonzero(np.isin(chosen, circuit.parents)):
            held = np.where(np.arange(len(names)) == chosen[row], level, -1).astype(np.int8)
            effect = follow(circuit._replace(held=held), np.where(held < 0, starts, held)).activity - usual
            summary[:, row] += effect.round(9), effect > CHANGE, effect < -CHANGE
    index = pd.MultiIndex.from_product([[names[node] for node in chosen], names], names=["held", "target"])
    table = pd.DataFrame(
        summary.reshape(3, -1).T / len(networks), index, ["effect", "up", "down"]
    ).reset_index()
    table = table[table["held"] != table["target"]]
    return table.iloc[np.argsort(-table[["up", "down"]].max(axis=1).to_numpy(), kind="stable")].reset_index(
        drop=True
    )


def _networks(fit: xr.DataTree | Network, var_name: str | None) -> list[Network]:
    if isinstance(fit, Network):
        return [fit]
    view = Fit(fit, var_name)
    family = network_family_of(view)
    draws = rule_draws(family, list(view.states(NETWORK_DRAWS)), NETWORK_DRAWS)
    return [network_of(family, draws, numbers) for numbers in draws.chosen]


def _starts(nodes: int, bits: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    return (
        all_states([2] * nodes) if nodes <= bits else rng.integers(2, size=(2**bits, nodes), dtype=np.uint8)
    )


def _cycle(circuit: Circuit, first: bytes, length: int) -> NDArray[np.uint8]:
    states = np.tile(np.frombuffer(first, np.uint8), (length, 1))
    for time in range(1, length):
        step(circuit, states[time - 1], states[time])
    return states


def _follows(circuit: Circuit, cycle: NDArray[np.uint8]) -> bool:
    after = np.empty_like(cycle[0])
    for time in range(len(cycle)):
        step(circuit, cycle[time - 1], after)
        if after.tobytes() != cycle[time].tobytes():
            return False
    return True
