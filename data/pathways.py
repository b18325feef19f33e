"""Match gene sets and interaction graphs to the measured variables."""

import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from bayesieve.data.errors import DataWarning, InputError, listing, unknown_name
from bayesieve.data.numbers import plain_labels

MOST_LINKED = 100_000  # variables that a pathway holds; each pair of them takes a bit
_BLOCK = 1024


def gene_sets(sets: Any, variables: Any, *, symbols: Any = None) -> dict[Any, list]:
    """Read gene sets, and keep the members that were measured.

    Parameters
    ----------
    sets
        The path of a GMT file, or a mapping from each set's name to its genes.
    variables
        The names of the measured variables, or the table.
    symbols
        A mapping or Series from variables to the sets' names for them, such as from probes to genes.

    Returns
    -------
    dict
        Each set's variables. A `DataWarning` counts the genes that weren't measured.

    Examples
    --------
    >>> bs.gene_sets({"adhesion": ["FAK", "SHC"]}, ["p1", "p2"], symbols={"p1": "SHC", "p2": "FAK"})
    {'adhesion': ['p2', 'p1']}
    """
    named, names = _read(sets), _names(variables)
    measured = _measured(names, symbols, (gene for genes in named.values() for gene in genes))
    return {
        name: [names[place] for gene in genes for place in measured.get(gene, ())]
        for name, genes in named.items()
    }


def pathway_weights(
    pathways: Any, variables: Any, near: Any = None, *, weight: float = 5.0, symbols: Any = None
) -> pd.Series:
    """Prior weights that favour the members of some gene sets, or the neighbours of some genes in a graph.

    Pass the result as ``weights`` to `Subset` or a builder. It leaves the prior on the size alone.

    Parameters
    ----------
    pathways
        Gene sets as for `gene_sets`, or a networkx graph of genes, whose directions are ignored.
    variables, symbols
        As in `gene_sets`.
    near
        The names of the favoured sets, by default all; or the favoured genes of a graph.
    weight
        How many times likelier a favoured variable is than any other. In a graph, the log of the weight
        halves with each step away from ``near``. Paths may run through genes that weren't measured.

    Examples
    --------
    >>> import networkx as nx
    >>> graph = nx.path_graph(["EGFR", "SHC", "FAK"])
    >>> bs.pathway_weights(graph, ["EGFR", "SHC", "FAK", "TP53"], near="EGFR", weight=16).tolist()
    [16.0, 4.0, 2.0, 1.0]
    """
    if not (isinstance(weight, int | float | np.number) and 0 < weight < np.inf):
        raise InputError(f"weight must be a positive number, not {weight!r}.")
    steps = _steps_from(pathways, near) if _is_graph(pathways) else _members(_read(pathways), near)
    names = _names(variables)
    weights = np.ones(len(names))
    for gene, places in _measured(names, symbols, steps).items():
        weights[places] = weight ** (0.5 ** steps[gene])
    return pd.Series(weights, index=pd.Index(names, name="variable", tupleize_cols=False), name="weight")


def linked_pairs(
    pathways: Any, names: list, distance: int, symbols: Any
) -> tuple[NDArray, NDArray[np.uint8]]:
    """Which variables share a set, or are within ``distance`` steps in a graph.

    Returns each variable's place, and a bit for each pair of places, lowest bit first. Place 0 is linked
    to none. Variables of one gene share a place, so they aren't linked to each other.
    """
    genes, step = _graph_steps(pathways) if _is_graph(pathways) else _incidence(_read(pathways))
    measured, numbers = _measured(names, symbols, genes), {gene: row for row, gene in enumerate(genes)}
    if len(measured) > MOST_LINKED:
        raise InputError(f"Pathways may hold at most {MOST_LINKED:,} measured genes, not {len(measured):,}.")
    rows, places = np.array([numbers[gene] for gene in measured]), np.zeros(len(names), np.int64)
    for place, variables in enumerate(measured.values(), 1):
        places[variables] = place
    bits, ends = np.zeros((len(rows) + 1, len(rows) // 8 + 1), np.uint8), step[rows].T.tocsr()
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        reached = eye_array(len(genes), dtype=bool, format="csr")[block]
        for _ in range(distance - 1 if _is_graph(pathways) else 1):
            reached = reached @ step
        linked = np.pad((reached @ ends).toarray(), ((0, 0), (1, 0)))
        np.fill_diagonal(linked[:, 1 + first :], False)
        bits[1 + first : 1 + first + len(block)] = np.packbits(linked, axis=1, bitorder="little")
    return places, bits


def _is_graph(pathways: Any) -> bool:
    return hasattr(pathways, "adjacency")


def _graph_steps(graph: Any) -> tuple[list, csr_array]:
    """The genes, and which are at most one step apart."""
    numbers = {gene: row for row, gene in enumerate(graph)}
    ends = np.array([(numbers[one], numbers[two]) for one, two in graph.edges()], np.int64).reshape(-1, 2)
    step = csr_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(len(numbers),) * 2)
    return list(numbers), (step + step.T + eye_array(len(numbers), dtype=bool)).tocsr()


def _incidence(named: dict[Any, list]) -> tuple[list, csr_array]:
    """The genes, and ``[gene, set]`` membership."""
    numbers: dict = {}
    rows = [numbers.setdefault(gene, len(numbers)) for genes in named.values() for gene in genes]
    columns = np.repeat(np.arange(len(named)), [len(genes) for genes in named.values()])
    return list(numbers), csr_array((np.ones(len(rows), bool), (rows, columns)), (len(numbers), len(named)))


def _steps_from(graph: Any, near: Any) -> dict[Any, int]:
    import networkx as nx

    if near is None or not (sources := _as_list(near)):
        raise InputError("Name the genes whose neighbours in the graph are favoured, as `near`.")
    for gene in sources:
        if gene not in graph:
            raise unknown_name(gene, graph, "gene in the graph named")
    layers = nx.bfs_layers(graph.to_undirected(as_view=True), sources)
    return {gene: steps for steps, layer in enumerate(layers) for gene in layer}


def _members(named: dict[Any, list], near: Any) -> dict[Any, int]:
    for name in (chosen := list(named) if near is None else _as_list(near)):
        if name not in named:
            raise unknown_name(name, named, "gene set")
    return {gene: 0 for name in chosen for gene in named[name]}


def _read(sets: Any) -> dict[Any, list]:
    if isinstance(sets, str | os.PathLike):
        sets = _read_gmt(Path(sets))
    if not isinstance(sets, Mapping) or not sets:
        raise InputError("Give a GMT file, a mapping from names to lists of genes, or a networkx graph.")
    return {name: list(dict.fromkeys(_as_list(genes))) for name, genes in sets.items()}


def _read_gmt(path: Path) -> dict[str, list[str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} can't be read as a GMT file in UTF-8: {error}") from error
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(lines, 1):
        name, *cells = (cell.strip().strip('"') for cell in line.split("\t"))
        if line.strip() and (not cells or name in sets):
            cause = (
                f"repeats the set {name!r}" if cells else "lacks the tabs after a set's name and description"
            )
            raise InputError(f"Line {number} of {path} {cause}.")
        if line.strip():
            sets[name] = [gene for gene in cells[1:] if gene]
    return sets


def _as_list(names: Any) -> list:
    if isinstance(names, set | frozenset):
        names = sorted(names, key=str)
    return plain_labels(
        list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    )


def _names(variables: Any) -> list:
    return plain_labels(list(getattr(variables, "columns", variables)))


def _measured(names: list, symbols: Any, genes: Iterable[Hashable]) -> dict[Any, list[int]]:
    """The places of each gene's variables. A file's genes are text, so 7157 and "7157" are one gene."""
    renamed, places = {} if symbols is None else dict(symbols), {}  # type: ignore[var-annotated]
    for place, name in enumerate(names):
        symbol = renamed.get(name)
        places.setdefault(str(name if pd.isna(symbol) else symbol), []).append(place)
    wanted = list(dict.fromkeys(genes))
    found = {gene: places[str(gene)] for gene in wanted if str(gene) in places}
    if not found:
        raise InputError(
            f"None of the pathways' genes ({listing(wanted, 3)}) is among the variables "
            f"({listing(list(places), 3)}). Map the variables to the pathways' names with `symbols`."
        )
    if absent := [gene for gene in wanted if gene not in found]:
        message = (
            f"{len(absent):,} of the pathways' {len(wanted):,} genes weren't measured: {listing(absent)}."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return found
