"""One HTML file that needs no other: the finding, whether to trust it, and the evidence."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from markupsafe import Markup, escape

from bayesieve.cli.folder import write_whole
from bayesieve.cli.report import methods
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.evidence import stated_factor
from bayesieve.cli.report.finding import finding
from bayesieve.cli.report.sections import MOST_ROWS, SECTIONS
from bayesieve.cli.report.trust import trust
from bayesieve.cli.report.words import counted, percent, readable
from bayesieve.cli.terminal import typed_command
from bayesieve.data.errors import InputError
from bayesieve.data.numbers import plain_labels
from bayesieve.data.readers.table import Table
from bayesieve.diagnostics.answers.inclusion import ALWAYS
from bayesieve.workflows.validation.cross_validation import CrossValidation


class Origin(NamedTuple):
    """Where a command's fit came from."""

    source: str = ""  # the name of the table's file
    reading: str = ""  # what was read from it, in words
    command: str = ""
    methods: str = ""  # how its values were prepared, for the methods paragraph

    @classmethod
    def of(cls, path: Path, table: Table) -> "Origin":
        """That of the running command."""
        reading = "\n".join(line for line in table.summary().splitlines() if line not in table.methods)
        return cls(path.name, reading, typed_command(), " ".join(table.methods))


def write_report(
    trace: xr.DataTree,
    path: str | Path,
    *,
    target: str | None = None,
    symbols: Mapping[Any, str] | None = None,
    validation: CrossValidation | None = None,
    samples: pd.DataFrame | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> None:
    """Write the report of the command line, as one HTML file, for a fit of any likelihood.

    Parameters
    ----------
    trace
        From `bs.sample`, `pm.sample` or `bs.load`.
    path
        The file, which is replaced if it exists.
    target
        What to call the outcome.
    symbols
        Readable names to print beside the variables' own, such as gene symbols for probes.
    validation
        The result of `bs.cross_validate`.
    samples
        Annotations of the rows, such as their batch, paired by index. The report tests whether the outcome
        follows any.
    model, var_name
        As in `bs.bayes_factor`.
    """
    answers = Answers(trace, target, symbols or {}, validation, model, var_name)
    if samples is not None:
        answers.samples = _of_rows(samples, answers.fit.family.units.labels)
    write_whole(Path(path), render(answers, Origin()))


def _of_rows(samples: pd.DataFrame, rows: list) -> pd.DataFrame:
    table = pd.DataFrame(samples).set_axis(plain_labels(samples.index))
    if table.index.tolist() == rows:
        return table
    if not (table.index.is_unique and set(rows) <= set(table.index)):
        raise InputError("The index of `samples` must hold each of the fit's rows, once.")
    return table.loc[rows]


def render(answers: Answers, origin: Origin) -> str:
    """The page, with each of `SECTIONS` that the fit supports."""
    about, found = answers.about, finding(answers)
    contents = {section.__name__: section(answers, found) for section in SECTIONS}
    return template("page.html.jinja").render(
        answers=answers,
        about=about,
        name=answers.names,
        origin=origin,
        finding=found,
        factor=stated_factor(answers),
        trust=trust(answers, found),
        contents={name: content for name, content in contents.items() if content is not None},
        methods=methods.paragraph(answers, origin.methods) + methods.PANEL * bool(contents["panel"]),
        settings=methods.settings(answers),
    )


@cache
def template(file: str) -> jinja2.Template:
    """A page that escapes all that it is given."""
    folder = files("bayesieve.cli.report")
    script = (folder / "table.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape(readable(value)),
    )
    environment.filters |= {"percent": percent, "counted": counted}
    environment.globals |= {"most_rows": MOST_ROWS, "always": ALWAYS, "exp": np.exp, "script": Markup(script)}
    environment.globals["script_hash"] = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(file)
