"""One HTML file that needs no other, and no script: the finding, whether to trust it, and the evidence."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from bayesieve.cli.folder import write_whole
from bayesieve.cli.report.answers import LIKELY, Answers
from bayesieve.cli.report.finding import finding
from bayesieve.cli.report.methods import CITATIONS, cut_rule, methods, settings
from bayesieve.cli.report.trust import trust
from bayesieve.cli.report.words import counted, percent, readable
from bayesieve.data.networks.rule import NO_RULE
from bayesieve.diagnostics.answers.truth_table import truth_table
from bayesieve.diagnostics.plots.indicators import plot_chains, plot_inclusion
from bayesieve.models.tables.cell_posterior import describe

MODELS = {"boolean": "Boolean rule", "probit": "Probit regression", "network": "Boolean network"}
FEWEST_ROWS = 8
MOST_ROWS = 40
MOST_CELLS = 32
MOST_RULES = 5
LEAST_RULE = 0.01
LEAST_DRAWN = 0.3
LEAST_SHOWN = 0.1  # a row past the fewest needs this probability, and twice its prior or a half


def write_report(
    path: str | Path,
    answers: Answers,
    *,
    source: str | None = None,
    reading: str = "",
    command: str | None = None,
    validation: Any = None,
) -> None:
    """Write the report on a fit of any of the three models.

    Parameters
    ----------
    path, answers
        Where to write, and the fit.
    source, reading, command
        The table's file, what was read from it in words, and the command that was typed.
    validation
        The result of `bs.cross_validate`.
    """
    found = finding(answers)
    cited = [answers.kind, *(["boolean"] if answers.is_network and answers.family.noise == "cell" else [])]
    page = template("page.html.jinja").render(
        answers=answers,
        name=answers.names,
        model=MODELS[answers.kind],
        finding=found,
        trust=trust(answers, found, validation),
        source=source and Path(source).name,
        reading=reading.splitlines(),
        validation=validation,
        methods=methods(answers, validation),
        citations=[CITATIONS[kind] for kind in cited],
        settings=settings(answers),
        command=command,
        chains=_image(plot_chains, answers, (4.4, 4.2)) if _has_chains(answers) else None,
        **(_network if answers.is_network else _supervised)(answers, found.kind != "nothing"),
    )
    write_whole(Path(path), page)


def _supervised(answers: Answers, has_signal: bool) -> dict[str, Any]:
    """Where the data show nothing, the best rule or coefficient is noise, and would only mislead."""
    top = _leading(answers.inclusion.reset_index())
    parts = {
        "top": top,
        "figure": _image(plot_inclusion, answers, (5.4, 1.2 + 0.24 * len(top)), count=len(top)),
        "sets": answers.credible_sets.to_dict("records"),
    }
    shown = [row["variable"] for row in top]
    if answers.kind == "probit":
        return parts | {"effects": _effects(answers, shown) if has_signal else []}
    if has_signal:
        rules, cells = answers.rules.groupby("outcome", sort=False).head(MOST_RULES), _truth_table(answers)
        rules = rules[(rules["probability"] >= LEAST_RULE) | ~rules["outcome"].duplicated()]
        parts |= {"rules": rules.to_dict("records"), "cells": cells}
        shown = [*cells["inputs"], *shown]
    return parts | _cuts(answers, shown)


def _network(answers: Answers, has_signal: bool) -> dict[str, Any]:
    from bayesieve.diagnostics.plots.network import MOST_EDGES, MOST_IDLE_NODES, plot_network  # and networkx

    edges, sets = answers.edges, answers.credible_sets
    loops = edges["source"] == edges["target"]
    drawn = edges[~loops & (edges["probability"] >= LEAST_DRAWN)].head(MOST_EDGES)
    nodes = max(len({*drawn["source"], *drawn["target"]}), min(len(answers.fit.names), MOST_IDLE_NODES))
    side = float(np.clip(1.3 * np.sqrt(nodes), 4.2, 8))
    rules = answers.rules.drop_duplicates("target").sort_values("probability", ascending=False, kind="stable")
    return {
        "top": _leading(edges[~loops]),
        "loops": edges["source"][loops & (edges["probability"] >= LIKELY)].tolist(),
        "figure": _image(plot_network, answers, (1.2 * side, side), least=LEAST_DRAWN)
        if len(drawn)
        else None,
        "figure_inches": 1.2 * side,
        "sets": sets[sets["size"] > 1].to_dict("records"),
        "rules": rules[rules["rule"] != NO_RULE].to_dict("records") if has_signal else [],
        **_cuts(answers, answers.fit.names),
    }


def _effects(answers: Answers, shown: list) -> list[dict[str, Any]]:
    """Coefficients, each with the ``scale`` that puts its effect per standard deviation within -1 and 1."""
    table, columns = answers.coefficients, answers.family.X
    table = table[table["variable"].isin(shown) | (table["role"] != "variable")]
    spreads = dict(zip(shown, np.nanstd(columns.values[:, columns.positions(shown)], axis=0), strict=True))
    spread = table["variable"].map(spreads).where(table["role"] == "variable").astype(float)
    widest = (table[["low", "high"]].abs().max(axis=1) * spread).max()
    return table.assign(scale=spread / widest).to_dict("records")


def _has_chains(answers: Answers) -> bool:
    return not answers.verdict.exact and len(answers.fit.indicators) > 1


def _leading(table: Any) -> list[dict[str, Any]]:
    notable = table["probability"] >= np.clip(2 * table["prior"].fillna(0), LEAST_SHOWN, LIKELY)
    count = np.clip(notable.sum(), FEWEST_ROWS, MOST_ROWS)
    return table.head(count).to_dict("records")


def _truth_table(answers: Answers) -> dict[str, Any]:
    """That of the most probable set, or its fullest cells, with a column for each explained class."""
    table = truth_table(answers.trace, interval=0.95)
    by_class = [part for _, part in table.groupby("outcome", sort=False)]
    fullest = np.sort(np.argsort(-by_class[0]["rows"].to_numpy(), kind="stable")[:MOST_CELLS])
    rows = [
        {
            "state": np.atleast_1d(np.array(by_class[0].index[cell], object)),
            "rates": [part.iloc[cell] for part in by_class],
        }
        for cell in fullest
    ]
    inputs = [name for name in table.index.names if name is not None]
    return {"inputs": inputs, "classes": table["outcome"].unique(), "rows": rows, "count": len(by_class[0])}


def _cuts(answers: Answers, wanted: list) -> dict[str, Any]:
    """Where the continuous ones among these variables were cut, and how many samples fell on each side."""
    family, cuts = answers.family, {}
    tables = (
        [(family.data, family.levels)]
        if answers.is_network
        else [(family.covariates, family.covariate_levels), (family.X, family.levels)]
    )
    for columns, levels in tables:
        places = {columns.names[column]: column for column in np.flatnonzero(levels.continuous).tolist()}
        for name in dict.fromkeys(name for name in wanted if name in places):
            points, values = (
                describe(columns, levels, places[name]).thresholds,
                columns.values[:, places[name]],
            )
            sizes = np.bincount(np.searchsorted(points, values[~np.isnan(values)]), minlength=len(points) + 1)
            pooled = getattr(family, "cuts", None)
            spread = (
                None if pooled is None else (pooled[:, places[name]].min(), pooled[:, places[name]].max())
            )
            cuts[name] = {"variable": name, "points": points, "sizes": sizes, "spread": spread}
    count = sum(int(levels.continuous.sum()) for _, levels in tables)
    return {"cuts": [*cuts.values()], "cut_count": count, "cut_rule": cut_rule(answers)}


def _image(plot: Callable[..., Figure], answers: Answers, inches: tuple[float, float], **options: Any) -> str:
    """A plot as an address that holds it. In an ``img``, an SVG can run no script and load nothing."""
    # Text stays text, so the reader's fonts draw any script, whatever matplotlib's own lack.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, drawn = Figure(inches, layout="constrained"), io.StringIO()
        plot(answers.trace, labels=answers.names.symbols, ax=figure.subplots(), **options)
        figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(readable(drawn.getvalue()).encode()).decode()


@cache
def template(file: str) -> jinja2.Template:
    """A page that escapes all that it is given."""
    folder = files("bayesieve.cli.report")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape(readable(value)),
    )
    environment.filters |= {"percent": percent, "counted": counted}
    environment.globals["most_rows"] = MOST_ROWS
    return environment.get_template(file)
