"""One Boolean network: a rule for each node. It can be read, written and simulated."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesieve.data.errors import InputError, from_extra, unknown_name
from bayesieve.data.networks import bnet, sbml
from bayesieve.data.networks.rule import Rule, WideRule, rule_of
from bayesieve.formulas.formula import Formula, Input, evaluate
from bayesieve.kernels.dynamics import Circuit

if TYPE_CHECKING:
    import networkx as nx

SETTLED = 0.25  # a root that is on or off but for this share is constant; any other is an input


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A Boolean network, from `best_network`, `simulate.network`, `Network.read` or `Network.from_rules`.

    Attributes
    ----------
    names
        The nodes.
    rules
        For each node, the positions of its ``parents`` and its ``truth`` table.
    root_rates
        How often each node without parents is on; NaN for the others.

    Examples
    --------
    >>> network = bs.Network.from_rules({"A": "!C", "B": "A", "C": "A & B"})
    >>> network.formulas["C"]
    'A & B'
    >>> network.simulate(20, series=2, noise=0.1, random_seed=1).shape
    (40, 5)
    """

    names: list
    rules: Sequence[Rule | WideRule]
    root_rates: NDArray[np.float64]

    @classmethod
    def from_rules(cls, rules: Mapping[str, str]) -> "Network":
        """Build one from formulas in ``! & |``. A name without a rule is an input, which keeps its value."""
        return cls._of(*bnet.formulas(rules))

    @classmethod
    def read(cls, path: str | os.PathLike) -> "Network":
        """Read a ``.bnet`` file, or SBML-qual (``.sbml`` or ``.xml``).

        What a Boolean network can't hold is refused: time delays, probabilistic rules, more than two levels.
        """
        if Path(path).suffix.lower() in (".sbml", ".xml"):
            return cls._of(*sbml.read(Path(path).read_bytes(), str(path)))
        return cls._of(*bnet.read(Path(path).read_text(encoding="utf-8-sig"), str(path)))

    @classmethod
    def _of(cls, names: list, formulas: Sequence[Formula]) -> "Network":
        rules, all_off = [rule_of(formula) for formula in formulas], np.zeros((1, len(names)), np.int8)
        constants = np.concatenate([evaluate(formula, all_off) for formula in formulas])
        return cls(names, rules, np.where([bool(rule.parents) for rule in rules], np.nan, constants))

    @property
    def formulas(self) -> pd.Series:
        """Each node's rule as text."""
        inputs = [Input(name) for name in self.names]
        return pd.Series(
            [rule.text(inputs) for rule in self.rules], pd.Index(self.names, name="target"), name="rule"
        )

    @property
    def edges(self) -> pd.DataFrame:
        """The columns ``source``, ``target`` and ``sign``."""
        rows = [
            (self.names[parent], name, rule.sign(position))
            for name, rule in zip(self.names, self.rules, strict=True)
            for position, parent in enumerate(rule.parents)
        ]
        return pd.DataFrame(rows, columns=["source", "target", "sign"])

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {rule}" for name, rule in self.formulas.items())

    def to_networkx(self) -> "nx.DiGraph":
        """A graph whose nodes have a ``rule``, and whose edges a ``sign``."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from((name, {"rule": rule}) for name, rule in self.formulas.items())
        graph.add_edges_from(
            (source, target, {"sign": sign}) for source, target, sign in self.edges.to_numpy(object)
        )
        return graph

    def to_text(self, format: str = "bnet") -> str:
        """The network as "bnet", "sbml" (which needs the extra "networks") or "graphml".

        The first two take plain names only; ``.bnet`` lists the changes in comments, which `read` follows.
        There a root is constant if it is nearly always on or off, and otherwise keeps its value.
        """
        if format == "graphml":
            import networkx as nx

            return "\n".join(nx.generate_graphml(self.to_networkx())) + "\n"
        if format not in ("bnet", "sbml"):
            raise unknown_name(format, ["bnet", "sbml", "graphml"], "network format")
        closed = self._closed_rules()
        formulas = [rule.formula if rule.parents else bool(rule.truth[0]) for rule in closed]
        text = bnet.compose(self.names, [rule.parents for rule in closed], formulas)
        if format == "sbml":
            return from_extra("networks", "biodivine_aeon").BooleanNetwork.from_bnet(text).to_sbml()
        return text

    def write(self, path: str | os.PathLike) -> None:
        """Write `to_text` in the format that the file's suffix names."""
        Path(path).write_text(self.to_text(Path(path).suffix.lower().removeprefix(".")), encoding="utf-8")

    def _held_levels(self, held: Mapping | None) -> NDArray[np.int8]:
        """For each node, the level that a mapping by name holds it at, or -1."""
        levels = np.full(len(self.names), -1, np.int8)
        for name, level in (held or {}).items():
            if name not in self.names:
                raise unknown_name(name, self.names, "node")
            if level not in (0, 1):
                raise InputError(f"{name!r} can be held at 0 or 1, not {level!r}.")
            levels[self.names.index(name)] = level
        return levels

    def circuit(self, held: Mapping | None = None) -> Circuit:
        """The network without noise, as kernels take it."""
        rules = self._closed_rules()
        truths = [rule.truth for rule in rules]
        return Circuit(
            np.cumsum([0, *(len(rule.parents) for rule in rules)]),
            np.array([parent for rule in rules for parent in rule.parents], np.int64),
            np.cumsum([0, *map(len, truths)]),
            np.array([value for truth in truths for value in truth], np.uint8),
            self._held_levels(held),
        )

    def simulate(
        self,
        rows: int,
        series: int | None = None,
        noise: float = 0.1,
        *,
        held: Mapping | None = None,
        random_seed: Any = None,
    ) -> pd.DataFrame:
        """Simulate data in which each rule's value is flipped with probability ``noise``.

        Parameters
        ----------
        rows
            How many in all, or in each series.
        series
            How many time series, each from a random state; the table then begins with the columns ``series``
            and ``time``. None gives independent rows, which need an acyclic network.
        held
            A mapping from nodes to 0, for a knock-out, or 1.
        """
        if rows < 1 or (series is not None and series < 1) or not 0 <= noise <= 1:
            raise InputError("rows and series must be at least 1, and noise between 0 and 1.")
        rng, levels = np.random.default_rng(random_seed), self._held_levels(held)
        values = rng.integers(2, size=(series or 1, rows, len(self.names)), dtype=np.int8)
        values[..., levels >= 0] = levels[levels >= 0]
        times = (
            [(slice(None), slice(None))] if series is None else [(time, time + 1) for time in range(rows - 1)]
        )
        order = [
            node for node in (self._in_order() if series is None else range(len(levels))) if levels[node] < 0
        ]
        for before, after in times:
            for node in order:
                parents = list(self.rules[node].parents)
                value = self.rules[node].values(values[:, before][..., parents])
                values[:, after, node] = value ^ (
                    rng.random(value.shape) < (noise if parents else self.root_rates[node])
                )
        table = pd.DataFrame(values.reshape(-1, len(self.names)), columns=self.names)
        if series is not None:
            table.insert(0, "time", np.tile(np.arange(rows), series))
            table.insert(0, "series", np.repeat(np.arange(series), rows))
        return table

    def _in_order(self) -> list[int]:
        try:
            return list(
                TopologicalSorter({node: rule.parents for node, rule in enumerate(self.rules)}).static_order()
            )
        except CycleError as error:
            name = self.names[error.args[1][0]]
            raise InputError(
                f"{name!r} lies on a feedback loop, so there are no independent rows. Give `series`."
            ) from None

    def _closed_rules(self) -> list[Rule | WideRule]:
        def closed(node: int, rate: float) -> Rule:
            return Rule((node,), (False, True)) if SETTLED < rate < 1 - SETTLED else Rule((), (rate > 0.5,))

        return [
            rule if rule.parents else closed(node, self.root_rates[node])
            for node, rule in enumerate(self.rules)
        ]
