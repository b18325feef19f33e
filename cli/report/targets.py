"""The short report on a network whose targets were fitted one at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesieve.cli.folder import write_whole
from bayesieve.cli.report.answers import LIKELY
from bayesieve.cli.report.page import MOST_ROWS, template
from bayesieve.cli.report.words import Names
from bayesieve.diagnostics.answers.target_fits import TargetFits

MOST_HUBS = 10


def write_targets_report(
    path: Path, fits: TargetFits, *, source: str, command: str, reading: str, symbols: Mapping[Any, str]
) -> None:
    """The keywords are those of `write_report`."""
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
        source=source,
        command=command,
        reading=reading.splitlines(),
    )
    write_whole(path, page)
