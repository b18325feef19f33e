"""The short report on a network whose targets were fitted one at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesieve.cli.folder import write_whole
from bayesieve.cli.report.answers import LIKELY
from bayesieve.cli.report.page import Origin, template
from bayesieve.cli.report.sections import MOST_ROWS
from bayesieve.cli.report.words import Names
from bayesieve.diagnostics.answers.target_fits import TargetFits

MOST_HUBS = 10


def write_targets_report(path: Path, fits: TargetFits, origin: Origin, symbols: Mapping[Any, str]) -> None:
    loops = fits.edges["source"] == fits.edges["target"]
    between = fits.edges[~loops]
    likely = between[between["probability"] > LIKELY]
    page = template("targets.html.jinja").render(
        fits=fits,
        name=Names(symbols),
        top=between.head(MOST_ROWS).to_dict("records"),
        likely=len(likely),
        explained=likely["target"].nunique(),
        expected_false=(1 - likely["probability"]).sum(),
        hubs=list(likely["source"].value_counts().head(MOST_HUBS).items()),
        origin=origin,
    )
    write_whole(path, page)
