"""The sections below the finding. Each gives the arguments of its macro, or None if the fit lacks them."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesieve.cli.report.answers import LIKELY, SURE, Answers
from bayesieve.cli.report.evidence import Finding
from bayesieve.cli.report.methods import how_cut
from bayesieve.cli.report.words import Score, readable
from bayesieve.data.networks.rule import NO_RULE
from bayesieve.diagnostics.plots.indicators import plot_chains, plot_inclusion
from bayesieve.models.tables.cell_posterior import describe

type Content = dict[str, Any] | None

FEWEST_ROWS = 8
MOST_ROWS = 40
MOST_CELLS = 32
MOST_RULES = 5
LEAST_RULE = 0.01
LEAST_DRAWN = 0.3
LEAST_SHOWN = 0.1  # a row past the fewest needs this probability, and twice its prior or a half


def inclusion(answers: Answers, found: Finding) -> Content:
    if answers.inclusion is None:
        return None
    top = _leading(answers.inclusion.reset_index())
    figure = _image(plot_inclusion, answers, (5.4, 1.2 + 0.24 * len(top)), count=len(top))
    return {"rows": top.to_dict("records"), "figure": figure}


def edges(answers: Answers, found: Finding) -> Content:
    if (table := answers.edges) is None:
        return None
    from bayesieve.diagnostics.plots.network import MOST_EDGES, MOST_IDLE_NODES, plot_network  # and networkx

    loops = table["source"] == table["target"]
    drawn = table[~loops & (table["probability"] >= LEAST_DRAWN)].head(MOST_EDGES)
    nodes = max(len({*drawn["source"], *drawn["target"]}), min(len(answers.fit.names), MOST_IDLE_NODES))
    side = float(np.clip(1.3 * np.sqrt(nodes), 4.2, 8))
    return {
        "rows": _leading(table[~loops]).to_dict("records"),
        "loops": table["source"][loops & (table["probability"] >= SURE)].tolist(),
        "figure": len(drawn) and _image(plot_network, answers, (1.2 * side, side), least=LEAST_DRAWN),
        "inches": 1.2 * side,
    }


def rules(answers: Answers, found: Finding) -> Content:
    """The leading rules of each class, or the one of each node."""
    if not found.has_signal or (table := answers.rules) is None:
        return None
    key = table.columns[0]
    if key == "target":
        table = table.drop_duplicates(key).sort_values("probability", ascending=False, kind="stable")
    table = table.groupby(key, sort=False).head(MOST_RULES)
    kept = (table["probability"] >= LEAST_RULE) | ~table[key].duplicated()
    table = table[kept & (table["rule"] != NO_RULE)]
    lagged = answers.edges is not None and "link" not in answers.edges
    return {"rows": table.to_dict("records"), "key": key, "lagged": lagged} if len(table) else None


def truth_table(answers: Answers, found: Finding) -> Content:
    """That of the most probable set, or its fullest cells, with a column for each explained class."""
    if not found.has_signal or (table := answers.truth_table) is None or table.index.names == [None]:
        return None
    by_class = [part for _, part in table.groupby("outcome", sort=False)]
    fullest = np.sort(np.argsort(-by_class[0]["rows"].to_numpy(), kind="stable")[:MOST_CELLS])
    rows = [
        {
            "state": np.atleast_1d(np.array(by_class[0].index[cell], object)),
            "rates": [part.iloc[cell] for part in by_class],
        }
        for cell in fullest
    ]
    classes = table["outcome"].unique()
    shape = {"count": len(by_class[0]), "of_means": "mean" in table}
    return {"inputs": table.index.names, "classes": classes, "rows": rows, **shape}


def coefficients(answers: Answers, found: Finding) -> Content:
    """Each has the ``scale`` that puts its effect per standard deviation within -1 and 1."""
    if not found.has_signal or (table := answers.coefficients) is None:
        return None
    shown, columns = _shown(answers), answers.inputs
    table = table[table["variable"].isin(shown) | (table["role"] != "variable")]
    spreads = dict(
        zip(shown, np.nanstd(columns.select(columns.positions(shown)).dense().values, axis=0), strict=True)
    )
    spread = table["variable"].map(spreads).where(table["role"] == "variable").astype(float)
    widest = (table[["low", "high"]].abs().max(axis=1) * spread).max()
    return {"rows": table.assign(scale=spread / widest).to_dict("records"), "by_class": "class" in table}


def credible_sets(answers: Answers, found: Finding) -> Content:
    """Single edges are listed above."""
    sets = answers.credible_sets
    by_target = "target" in sets
    return {
        "rows": (sets[sets["size"] > 1] if by_target else sets).to_dict("records"),
        "by_target": by_target,
    }


def validation(answers: Answers, found: Finding) -> Content:
    if (result := answers.validation) is None:
        return None
    return {"result": result, "rows": [(Score(name), result.scores[name]) for name in result.scores]}


def convergence(answers: Answers, found: Finding) -> Content:
    compared = not answers.verdict.exact and len(answers.fit.indicators) > 1
    return {"verdict": answers.verdict, "figure": compared and _image(plot_chains, answers, (4.4, 4.2))}


def cuts(answers: Answers, found: Finding) -> Content:
    """Where the continuous variables on this page were cut, and how many samples fell on each side."""
    if not (sentences := list(how_cut(answers))):
        return None
    tabulated = [] if answers.truth_table is None else answers.truth_table.index.names
    wanted, rows = dict.fromkeys([*tabulated, *_shown(answers)]), []
    for _, columns, levels, _, pooled in answers.about.cuts:
        places = {columns.names[column]: column for column in np.flatnonzero(levels.continuous).tolist()}
        for name, place in ((name, places[name]) for name in wanted if name in places):
            points, values = describe(columns, levels, place).thresholds, columns.values[:, place]
            sizes = np.bincount(np.searchsorted(points, values[~np.isnan(values)]), minlength=len(points) + 1)
            spread = None if pooled is None else (pooled[:, place].min(), pooled[:, place].max())
            rows.append({"variable": name, "points": points, "sizes": sizes, "spread": spread})
    return {"sentences": sentences, "rows": rows}


SECTIONS = (inclusion, edges, rules, truth_table, coefficients, credible_sets, validation, convergence, cuts)


def _shown(answers: Answers) -> list:
    return answers.fit.names if answers.inclusion is None else _leading(answers.inclusion).index.tolist()


def _leading(table: pd.DataFrame) -> pd.DataFrame:
    notable = table["probability"] >= np.clip(2 * table["prior"].fillna(0), LEAST_SHOWN, LIKELY)
    return table.head(np.clip(notable.sum(), FEWEST_ROWS, MOST_ROWS))


def _image(plot: Callable[..., Figure], answers: Answers, inches: tuple[float, float], **options: Any) -> str:
    """A plot as an address that holds it. In an ``img``, an SVG can run no script and load nothing."""
    # Text stays text, so the reader's fonts draw any script, whatever matplotlib's own lack.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, drawn = Figure(inches, layout="constrained"), io.StringIO()
        plot(
            answers.trace, labels=answers.symbols, ax=figure.subplots(), var_name=answers.var_name, **options
        )
        figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(readable(drawn.getvalue()).encode()).decode()
