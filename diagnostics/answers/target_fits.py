"""The sparse result of fitting each node of a network on its own."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
import xarray as xr

from bayesieve.data.errors import listing


@dataclass(frozen=True, repr=False)
class TargetFits:
    """The result of `fit_targets`. It is true if every target was fitted and converged.

    Attributes
    ----------
    edges
        As from `bs.edges`, without the edges whose probability is under ``min_probability``.
    targets
        For each fitted target: the ``rows`` that it was fitted on, the posterior mean number of its
        ``parents`` apart from itself, and whether it ``converged``.
    failed
        The cause, for each target that has no fit.
    settings
        Those that were used, the seed included.
    names
        All nodes, targets or not.
    """

    edges: pd.DataFrame
    targets: pd.DataFrame
    failed: dict
    settings: dict
    names: list

    def to_datatree(self) -> xr.DataTree:
        """The form in which `bs.save` stores it."""
        failed = pd.DataFrame(
            {"target": list(self.failed), "error": list(self.failed.values())}, dtype=object
        )
        tables = {"edges": self.edges, "targets": self.targets.reset_index(), "failed": failed}
        tables["nodes"] = pd.DataFrame({"name": pd.Index(self.names, tupleize_cols=False)})
        groups = {
            name: xr.Dataset({column: ("row", table[column].to_numpy()) for column in table})
            for name, table in tables.items()
        }
        groups["targets"].attrs["settings"] = self.settings
        return xr.DataTree.from_dict(groups)

    @classmethod
    def from_datatree(cls, tree: xr.DataTree) -> Self:
        """Undo `to_datatree`."""
        edges, targets, failed, nodes = (
            pd.DataFrame({column: values.values.tolist() for column, values in tree[name].dataset.items()})
            for name in ("edges", "targets", "failed", "nodes")
        )
        causes, settings = (
            dict(zip(failed["target"], failed["error"], strict=True)),
            tree["targets"].attrs["settings"],
        )
        return cls(edges, targets.set_index("target"), causes, settings, nodes["name"].tolist())

    @property
    def problems(self) -> list[str]:
        """What is missing or can't be trusted, in words."""
        problems = []
        if self.failed:
            first, cause = next(iter(self.failed.items()))
            problems.append(f"No fit for {listing(list(self.failed))}. The cause for {first!r}: {cause}")
        if late := self.targets.index[~self.targets["converged"]].tolist():
            problems.append(f"Time ran out before {listing(late)} converged. Run again with more seconds.")
        return problems

    def outcomes(self) -> pd.DataFrame:
        """``targets``, followed by those that failed, with their ``error``."""
        errors = pd.Series(self.failed, name="error", dtype=object).to_frame()
        return pd.concat([self.targets.astype({"rows": "Int64"}), errors]).rename_axis("target")

    def __bool__(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        between = self.edges[self.edges["source"] != self.edges["target"]]
        headline = (
            f"Fitted {len(self.targets):,} of {len(self.targets) + len(self.failed):,} targets with the "
            f"{self.settings['model']} model. Edges between two nodes with a probability over 0.5: "
            f"{(between['probability'] > 0.5).sum():,}."
        )
        return "\n".join([headline, *self.problems])
