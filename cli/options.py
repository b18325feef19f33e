"""The options that several commands share, in groups."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

type Command = Callable[..., None]


def option(panel: str, text: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **settings)


def with_groups(command: Command) -> Command:
    """Show Typer the fields of each dataclass parameter as options, and pass the command the dataclasses."""
    own = inspect.signature(command).parameters
    groups: dict[str, tuple[Any, Any]] = {
        name: (parameter.annotation, inspect.signature(own[name].annotation).parameters)
        for name, parameter in own.items()
        if is_dataclass(parameter.annotation)
    }

    @wraps(command)
    def flat(**values: Any) -> None:
        grouped = {name: kind(*map(values.pop, fields)) for name, (kind, fields) in groups.items()}
        command(**values, **grouped)

    shown = [each for name in own for each in (groups[name][1].values() if name in groups else [own[name]])]
    flat.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in shown])  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in shown}
    return flat


def given(group: Any) -> dict[str, Any]:
    """The options of a group that aren't None."""
    return {name: value for name, value in vars(group).items() if value is not None}


FLAG = " "  # The metavar of an option that takes no value.
FILE, COLUMNS, OUTCOME, MODEL, EDGES, RUN = "File", "Variables", "Outcome", "Model", "Edges", "Run"

TablePath = Annotated[
    Path,
    typer.Argument(metavar="TABLE", help="CSV, Excel, GEO, h5ad, VCF, MAF, a folder of counts, and more."),
]
Cut = Annotated[
    str | None,
    option(
        MODEL,
        "How to cut continuous variables: default, mean, median, two-means, mixture, ternary, or a number.",
        "RULE",
    ),
]
Order = Annotated[list[str] | None, option(OUTCOME, "The classes, from the lowest to the highest.", "LIST")]
Scale = Annotated[float | None, option(MODEL, "Scale of the g-prior (default: learned).", "X")]
Background = Annotated[
    bool | None,
    option(
        MODEL,
        "Allow small effects of all variables at once (default: with over 50).",
        FLAG,
        "--background/--no-background",
    ),
]
Kinship = Annotated[
    Path | None,
    option(MODEL, "How the samples are related: a labelled table, or rows of id, id, value.", "FILE"),
]
Seed = Annotated[int, option(RUN, "The same seed gives the same result.", "N", min=0)]
Jobs = Annotated[int | None, option(RUN, "Cores to use (default: all).", "N", min=1)]
Paper = Annotated[bool, option(MODEL, "Use the model as published, not our defaults.", FLAG, "--paper")]


@dataclass
class Source:
    """How to read the file. The fields of this group and the next two are keywords of `read_table`."""

    labels: Annotated[
        Path | None, option(FILE, "A second file about the samples, or a CLS file.", "FILE")
    ] = None
    join: Annotated[
        str | None,
        option(FILE, "The column of --labels that names the samples, or OWN=THEIRS for both.", "COLUMN"),
    ] = None
    genes_in_rows: Annotated[bool, option(FILE, "Each row is a variable.", FLAG, "--genes-in-rows")] = False
    sheet: Annotated[
        str | None,
        option(FILE, "A sheet, h5ad layer, SOFT platform, 10x feature kind or STAR strand.", "NAME"),
    ] = None
    where: Annotated[
        list[str] | None, option(FILE, "Keep these samples: set=train, stage!=I,II or age>=50.", "TEST")
    ] = None
    missing: Annotated[list[str] | None, option(FILE, "Another spelling of a missing cell.", "TEXT")] = None
    decimal: Annotated[str | None, option(FILE, "The decimal mark, if the file is ambiguous.", "MARK")] = None
    encoding: Annotated[str | None, option(FILE, "For text that isn't UTF-8.", "NAME")] = None


@dataclass
class Variables:
    predictors: Annotated[list[str] | None, option(COLUMNS, "Use only these columns: 'RT*'.", "PATTERN")] = (
        None
    )
    drop: Annotated[list[str] | None, option(COLUMNS, "Leave these columns out.", "PATTERN")] = None
    annotation: Annotated[Path | None, option(COLUMNS, "A table of gene symbols.", "FILE")] = None
    normalise: Annotated[
        bool | None,
        option(
            COLUMNS,
            "Allow for depth, stabilise and filter (default: for raw counts).",
            FLAG,
            "--normalise/--no-normalise",
        ),
    ] = None
    log: Annotated[bool, option(COLUMNS, "Take log2, after adding 1 if there are zeros.", FLAG, "--log")] = (
        False
    )
    floor: Annotated[float | None, option(COLUMNS, "Raise lower values to this before --log.", "X")] = None


@dataclass
class TargetOptions:
    target: Annotated[str, option(OUTCOME, "The column to explain.", "COLUMN")]
    classes: Annotated[list[str] | None, option(OUTCOME, "Keep only these classes: A,B.", "LIST")] = None
    positive: Annotated[str | None, option(OUTCOME, "Set this class against all others.", "CLASS")] = None
    target_cut: Annotated[
        str | None, option(OUTCOME, "Split a continuous outcome at a number, or its median or mean.", "CUT")
    ] = None


@dataclass
class RowOptions:
    """The columns that go with the target, by the builder's keyword for each."""

    event: Annotated[
        str | None, option(OUTCOME, "For survival: 1 for the event, 0 if censored.", "COLUMN")
    ] = None
    event_is: Annotated[
        list[str] | None, option(OUTCOME, "The labels of --event that mean the event: Dead.", "LIST")
    ] = None
    entry: Annotated[
        str | None, option(OUTCOME, "For survival: when each sample came under observation.", "COLUMN")
    ] = None
    offset: Annotated[
        str | None, option(OUTCOME, "Added to the predictor as it is, such as a log exposure.", "COLUMN")
    ] = None

    @property
    def columns(self) -> dict[str, str]:
        return {role: name for role, name in given(self).items() if role != "event_is"}


@dataclass
class PriorOptions:
    expected_size: Annotated[
        float | None, option(MODEL, "How many variables you expect (boolean 2, else 4).", "N")
    ] = None
    max_size: Annotated[int | None, option(MODEL, "The most variables at once.", "N", min=1)] = None
    force: Annotated[list[str] | None, option(MODEL, "Variables that are always selected.", "PATTERN")] = None
    covariates: Annotated[
        list[str] | None,
        option(MODEL, "Columns to adjust for: batch,sex.", "LIST", "--covariates", "--covariate"),
    ] = None
    weights: Annotated[
        Path | None,
        option(MODEL, "Prior weights, in the columns variable and weight. Others get 1.", "FILE"),
    ] = None
    paper: Paper = False


@dataclass
class Validation:
    folds: Annotated[
        int, option(RUN, "Folds of cross-validation; 0 for none.", "N", "--folds", "--cv", min=0)
    ] = 5
    group: Annotated[
        str | None,
        option(RUN, "Keep samples that share this in one fold; with --target, adjust for it too.", "COLUMN"),
    ] = None


@dataclass
class Run:
    out: Annotated[
        Path | None, option(RUN, "The folder for the results (default: a new one here).", "DIR")
    ] = None
    overwrite: Annotated[bool, option(RUN, "Replace earlier results in it.", FLAG, "--overwrite")] = False
    seed: Seed = 1
    precision: Annotated[
        float, option(RUN, "The Monte Carlo error to reach on every probability.", "X", min=1e-4, max=0.5)
    ] = 0.02
    max_seconds: Annotated[float, option(RUN, "The time limit of each phase.", "S", min=1e-3)] = 300
    jobs: Jobs = None
    scheduler: Annotated[
        str | None, option(RUN, "Run folds, or a network's targets, on this Dask scheduler.", "ADDRESS")
    ] = None

    @property
    def budget(self) -> dict[str, Any]:
        """The keywords of `bs.sample`."""
        limits = {"precision": self.precision, "max_seconds": self.max_seconds}
        return {**limits, "random_seed": self.seed, "cores": self.jobs, "progressbar": sys.stderr.isatty()}


@dataclass(frozen=True)
class Model:
    """What tells one supervised command from another. Builders go by name, since they import PyMC."""

    command: str
    builder: str  # in models/builders.py
    published: str | None = None  # in models/papers.py, for --paper
    of_classes: bool = True
    finds_interactions: bool = False
    table_options: tuple[str, ...] = ()  # Each asks for a truth table, which has no groups.


@dataclass
class Job:
    """All that a supervised command was asked."""

    model: Model
    path: Path
    source: Source
    variables: Variables
    target: TargetOptions
    prior: PriorOptions
    settings: dict[str, Any]  # Those of this model alone.
    validation: Validation
    run: Run
    order: list[str] | None = None
    rows: RowOptions = field(default_factory=RowOptions)


@dataclass
class Course:
    """How the rows of a network's data relate to each other."""

    series: Annotated[
        str | None,
        option(
            FILE,
            "The column that names each row's time series, or a cell's batch.",
            "COLUMN",
            "--series",
            "--batch",
        ),
    ] = None
    time: Annotated[str | None, option(FILE, "The column of time points.", "COLUMN")] = None
    pseudotime: Annotated[
        list[str] | None,
        option(FILE, "The column of single cells' pseudotime; one for each branch.", "COLUMN"),
    ] = None
    knock_outs: Annotated[
        str | None,
        option(
            FILE,
            "The column that names the genes set from outside.",
            "COLUMN",
            "--knock-outs",
            "--intervened",
        ),
    ] = None


@dataclass
class Wiring:
    expected_parents: Annotated[float | None, option(MODEL, "Regulators you expect for a gene (2).", "N")] = (
        None
    )
    max_parents: Annotated[int | None, option(MODEL, "The most regulators of one gene (3).", "N", min=1)] = (
        None
    )
    nodes: Annotated[
        str | None, option(MODEL, "boolean or continuous (default: chosen from the data).", "KIND")
    ] = None
    noise: Annotated[str | None, option(MODEL, "cell or flip (default: chosen from the data).", "KIND")] = (
        None
    )
    cut: Cut = None
    paper: Paper = False
    per_target: Annotated[
        str | None,
        option(MODEL, "Fit each gene on its own: boolean, continuous or probit.", "MODEL"),
    ] = None
    regulators: Annotated[
        list[str] | None,
        option(EDGES, "The only genes that may regulate, or a file that lists them.", "PATTERN"),
    ] = None
    require: Annotated[list[str] | None, option(EDGES, "An edge 'A->B', or a file of edges.", "EDGE")] = None
    forbid: Annotated[list[str] | None, option(EDGES, "An edge 'A->B', or a file of edges.", "EDGE")] = None
    weights: Annotated[
        Path | None, option(EDGES, "Prior weights, in the columns source, target and weight.", "FILE")
    ] = None
