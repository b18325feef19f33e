"""The Boolean network of Han et al. (2014) and a continuous one, with feedback, gaps and interventions."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesieve.data.discretize import fit_levels
from bayesieve.data.errors import DataWarning, InputError, listing
from bayesieve.data.inputs import Columns
from bayesieve.data.networks.baselines import baselines_differ
from bayesieve.data.networks.series import Rows, Transitions, check_rows
from bayesieve.kernels.counts.packed import MISSING
from bayesieve.models.core.indicators import indicator_labels
from bayesieve.models.core.likelihood import add_likelihood, in_indicator_order
from bayesieve.models.core.symbolic import accepts, only_tensors, shape_of, tensor_value
from bayesieve.models.networks.choice import are_continuous
from bayesieve.models.networks.continuous_family import ContinuousFamily
from bayesieve.models.networks.family import NetworkFamily
from bayesieve.models.priors.graph import Graph, check_node_count, edge_weights

POWER = 0.5  # of a continuous likelihood that may not fit; at 1, half of its sure edges in DREAM4 are false
MOST_LEVELS = 10
MOST_OFFSET_BYTES = 2e9


class BooleanNetwork:
    r"""Nodes that each follow from their parents, with rules and rates summed out.

    In a time series a node depends on its parents one step earlier, and each series' first row is
    conditioned on. Independent rows need an acyclic graph. With ``noise="flip"``, as published,

    .. math:: x_t = f_t(x_{\text{parents}}) \oplus \epsilon, \qquad \epsilon \sim \text{Bernoulli}(q),

    where :math:`f_t` is uniform over the rules that depend on all the parents, all nodes share :math:`q`,
    and a node without parents is Bernoulli. With ``noise="cell"`` each node is a `NoisyBoolean` of its
    parents with ``alpha=0.9``, and may have more than two levels.

    A missing or intervened value drops that node's own term. Where a parent is missing, the node is
    scored as if it had none, given the other rows. A constant column has no edges, and no node has more
    than 6 parents.

    Parameters
    ----------
    name
        The variable's name.
    edges
        The indicators ``[source, target]``: a `Graph`, or any other distribution of zeros and ones.
    series
        Each row's series label, or the name of that column. A column called "series" needs no naming, nor
        one called "time". Without either, the rows are independent.
    noise
        "flip" or "cell".
    flip_rate
        A number, the two shapes of a Beta prior, or a random variable.
    root_rate
        A number or a Beta prior, for the nodes without parents under flip noise.
    intervened
        The nodes that were knocked out or over-expressed: for each row a name, several or None (or the name
        of such a column); a mapping from series labels to names; or a table of booleans.
    time
        Each row's time, or the name of that column. Rows may then come in any order, and a skipped time
        breaks the series. Without it, each series' rows are consecutive and in order.
    offsets
        Let each node have at even odds a table for each series, so that differences between experiments need
        no edge to explain them. Under flip noise, that is a rate for each series in a node without parents.
        By default, if the observed data show that some node's level differs between series.
    cut
        How to cut continuous columns, as in `NoisyBoolean`.
    observed
        A DataFrame or array, rows by nodes. The PyMC variable holds levels, and -1 where one is missing.
    rows
        The number of independent rows of a variable that isn't observed.
    dims
        The model's dimensions for the rows and nodes.

    Examples
    --------
    >>> data = np.random.default_rng(0).integers(2, size=(30, 4))
    >>> with pm.Model():
    ...     network = bs.BooleanNetwork("data", bs.Graph("edges", shape=4), series=[0] * 30, observed=data)
    """

    @accepts(scalars=("flip_rate",), data=("observed",))
    def __new__(
        cls,
        name: str,
        edges: TensorVariable,
        series: Any = None,
        noise: str = "flip",
        flip_rate: Any = (1.0, 9.0),
        root_rate: Any = (1.0, 1.0),
        intervened: Any = None,
        *,
        time: Any = None,
        offsets: bool | None = None,
        cut: Any = "default",
        observed: Any = None,
        rows: int | None = None,
        dims: Any = None,
    ) -> TensorVariable:
        _check_square(edges)
        table = _placeholder(edges, rows, series, time) if observed is None else tensor_value(observed)
        checked = _in_node_order(check_rows(table, series, time, intervened), edges, table)
        random = only_tensors(flip_rate=flip_rate)
        if random and noise != "flip":
            raise InputError("A random flip rate needs noise='flip'.")
        offsets = bool(offsets) if observed is None else offsets
        family = network_family(
            checked.columns,
            checked.transitions(),
            noise,
            None if random else flip_rate,
            root_rate,
            offsets,
            cut,
        )
        return add_likelihood(name, family, edges, observed=observed, dims=dims, **random)


class ContinuousNetwork:
    r"""Nodes that each depend smoothly on their parents' measured values, with the coefficients summed out.

    On standardised values, a node's parents set its level
    :math:`\mu = a + \sum_u (b_u x_u + c_u |x_u|)`. In a steady state or an independent row the node is
    :math:`\mu` plus normal noise. Over a time step of :math:`d` usual steps,

    .. math:: x' = 2^{-d} x + 2 (1 - 2^{-d}) (\mu + r x) + \epsilon,

    so its own last value is always in. The likelihood averages over a few models of :math:`\epsilon`, with
    measurement error, slow drift and shared trends. Its logp is the density of the standardised values.

    Parameters
    ----------
    name, edges, series, time, intervened, dims
        See `BooleanNetwork`. Steps may be uneven, and a row with no series and no time is a steady state.
    observed
        A DataFrame or array, rows by nodes. The PyMC variable holds minus infinity for a missing cell.

    Examples
    --------
    >>> data = np.random.default_rng(0).normal(size=(30, 4))
    >>> with pm.Model():
    ...     network = bs.ContinuousNetwork("data", bs.Graph("edges", shape=4), series=[0] * 30, observed=data)
    """

    @accepts(data=("observed",))
    def __new__(
        cls,
        name: str,
        edges: TensorVariable,
        series: Any = None,
        *,
        time: Any = None,
        intervened: Any = None,
        observed: Any,
        dims: Any = None,
    ) -> TensorVariable:
        _check_square(edges)
        table = tensor_value(observed)
        rows = _in_node_order(check_rows(table, series, time, intervened), edges, table)
        return add_likelihood(name, continuous_family(rows), edges, observed=observed, dims=dims)


def _check_square(edges: TensorVariable) -> None:
    if edges.ndim != 2 or len(set(shape_of(edges))) != 1:
        raise InputError(f"{edges.name!r} must be a square matrix of indicators, such as a bs.Graph.")


def _in_node_order(rows: Rows, edges: TensorVariable, table: Any) -> Rows:
    check_node_count(len(rows.columns.names))
    ordered = in_indicator_order(rows.columns, edges, isinstance(table, pd.DataFrame | Columns))
    if rows.held is not None and set(ordered.names) == set(rows.columns.names):
        rows = rows._replace(held=rows.held[:, rows.columns.positions(ordered.names)])
    return rows._replace(columns=ordered)


def network_model(
    data: Any,
    series: Any = None,
    *,
    time: Any = None,
    intervened: Any = None,
    pseudotime: Any = None,
    nodes: str = "boolean",
    noise: str = "cell",
    flip_rate: Any = (1.0, 9.0),
    root_rate: Any = (1.0, 1.0),
    offsets: bool | None = None,
    cut: Any = "default",
    **prior: Any,
) -> pm.Model:
    """Build the model in which each column of ``data`` follows from a few of the others.

    Parameters
    ----------
    data
        A table with a row for each sample or time, and a column for each node.
    series, time, intervened, noise, flip_rate, root_rate, offsets, cut
        See `BooleanNetwork`.
    pseudotime
        See `infer_network`.
    nodes
        "boolean", or "continuous" for a `ContinuousNetwork`.
    **prior
        ``expected_parents``, ``max_parents``, ``acyclic``, ``self_loops``, ``weights``, ``required``,
        ``forbidden`` and ``regulators``: see `Graph`.

    Returns
    -------
    pm.Model
        With the indicators ``edges`` along ``source`` and ``target``, and the likelihood ``data``.

    Examples
    --------
    >>> data = np.random.default_rng(0).integers(2, size=(30, 4))
    >>> model = bs.network_model(data, series=[0] * 15 + [1] * 15, max_parents=2)
    """
    rows = check_rows(data, series, time, intervened, pseudotime)
    if are_continuous(rows, nodes, cut, offsets=offsets, noise=None if noise == "cell" else noise):
        return model_of(continuous_family(rows, cut), **prior)
    family = network_family(rows.columns, rows.transitions(), noise, flip_rate, root_rate, offsets, cut)
    return model_of(family, **prior)


def model_of(family: NetworkFamily, weights: Any = None, **prior: Any) -> pm.Model:
    """Join a family to a `Graph` that leaves constant nodes out, so that they change no other probability."""
    check_node_count(len(family.names))
    weights = edge_weights(weights, family.names) * np.outer(family.candidates, family.candidates)
    with pm.Model(coords={"source": family.names, "target": family.names}, model=None) as model:
        edges = Graph("edges", weights=weights, dims=("source", "target"), **prior)
        add_likelihood("data", family, edges, observed=family.observed)
    return model


def network_family(
    columns: Columns,
    design: Transitions,
    noise: str,
    flip_rate: Any,
    root_rate: Any,
    offsets: bool | None,
    cut: Any,
) -> NetworkFamily:
    """Check the settings against the data."""
    if noise not in ("flip", "cell"):
        raise InputError(f"noise must be 'flip' or 'cell', not {noise!r}.")
    if offsets and design.series is None:
        raise InputError("Offsets need time series.")
    levels = fit_levels(columns.values, cut, columns.categorical)
    for node in np.flatnonzero(levels.counts > (2 if noise == "flip" else MOST_LEVELS)):
        remedy = (
            "Flip noise needs two: use noise='cell'."
            if noise == "flip"
            else f"A node has at most {MOST_LEVELS}."
        )
        raise InputError(f"Column {columns.names[node]!r} has {levels.counts[node]} levels. {remedy}")
    if offsets is None and design.series is not None:
        offsets = baselines_differ(design.split(levels.encode(columns.values), MISSING)[1], design.series)
    if offsets:
        _check_room_for_offsets(design, levels.counts)
    flip_rate = None if flip_rate is None else _check_rate("flip_rate", flip_rate)
    family = NetworkFamily(
        columns,
        design,
        levels,
        noise,
        flip_rate,
        _check_rate("root_rate", root_rate),
        bool(offsets),
        even_roots=True,
    )
    return _announced(family)


def continuous_family(rows: Rows, cut: Any = "default") -> ContinuousFamily:
    """The plain likelihood of continuous nodes. The cut is for rules and predictions."""
    columns = rows.columns
    for name in [name for name, labels in columns.categories.items() if len(labels) > 2]:
        raise InputError(f"Column {name!r} has more than two labels, which only Boolean nodes take.")
    levels = fit_levels(columns.values, cut, columns.categorical)
    family = ContinuousFamily(columns, rows.transitions(continuous=True), levels, even_roots=True)
    return _announced(family)


def chosen_family(
    rows: Rows,
    nodes: str | None,
    cut: Any,
    power: float | None,
    hubs: bool | None,
    flip_rate: Any = None,
    root_rate: Any = 0.5,
    **boolean_only: Any,
) -> NetworkFamily:
    """The kind of node that suits the data.

    Continuous nodes allow for a model that fits only roughly, as it does all real data.
    """
    if not are_continuous(rows, nodes, cut, **boolean_only):
        if power is not None:
            raise InputError("Only continuous nodes take a power.")
        noise, offsets = boolean_only.get("noise") or "cell", boolean_only.get("offsets")
        family = network_family(rows.columns, rows.transitions(), noise, flip_rate, root_rate, offsets, cut)
        family.hubs = bool(hubs)
        return family
    if power is not None and not 0 < power <= 1:
        raise InputError(f"power must be above 0 and at most 1, not {power!r}.")
    settings: dict = {"power": float(power or POWER), "hubs": hubs is None or bool(hubs)}
    return dataclasses.replace(
        continuous_family(rows, cut), rooted=not rows.binned, both_scales=not rows.binned, **settings
    )


def _announced[F: NetworkFamily](family: F) -> F:
    if constant := [family.names[node] for node in np.flatnonzero(~family.candidates)]:
        message = (
            f"Constant columns are no candidates, and their edges get probability 0: {listing(constant)}."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    return family


def _check_room_for_offsets(design: Transitions, levels: np.ndarray) -> None:
    """Each of two layouts holds a bit for every node, series, level and transition."""
    series = len(np.unique(np.asarray(design.series)))
    if (size := len(levels) * series * int(levels.max()) * len(design.after) / 4) > MOST_OFFSET_BYTES:
        raise InputError(
            f"Letting {len(levels):,} nodes differ between {series:,} series needs {size / 1e9:,.0f} GB. "
            "Use fewer nodes or series; or centre each series, and give offsets=False."
        )


def _check_rate(name: str, rate: Any) -> Any:
    if not isinstance(rate, TensorVariable | str):
        if np.shape(rate) == () and 0 < rate < 1:
            return float(rate)
        if np.shape(rate) == (2,) and all(0 < shape <= 1e4 for shape in rate):
            return [float(shape) for shape in rate]
    raise InputError(
        f"{name} must be a number between 0 and 1, or the two shapes of a Beta prior (up to 10,000), "
        f"not {rate!r}."
    )


def _placeholder(edges: TensorVariable, rows: int | None, series: Any, time: Any) -> pd.DataFrame:
    """Arbitrary two-level data, which give a variable that isn't observed its shape and its first rows."""
    rows = rows or next((len(given) for given in (series, time) if given is not None), 0)
    if rows < 2:
        raise InputError("Give `observed`; or, to simulate, the `series` or at least 2 `rows`.")
    values = np.random.default_rng(0).integers(2, size=(rows, shape_of(edges)[0]))
    values[-1] = 1 - values[0]
    return pd.DataFrame(values, columns=indicator_labels(edges))
