import ast
import doctest
import importlib
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesieve as bs
from bayesieve.models import kinds  # noqa: F401
from bayesieve.models.core.family import Family
from bayesieve.models.outcomes.outcome import Outcome

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ["api", "cli", "workflows", "diagnostics", "samplers", "models", "data", "formulas", "kernels"]
SOURCES = [
    path
    for layer in LAYERS
    for path in sorted((ROOT / layer).rglob("*.*"))
    if "__pycache__" not in path.parts
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*(node.module or "").split("."), alias.name] for alias in node.names)


def test_imports_point_down_the_layers():
    upward = []
    for path in (path for path in SOURCES if path.suffix == ".py"):
        level = LAYERS.index(path.relative_to(ROOT).parts[0])
        for package, layer, *_ in ([*name, ""] for name in imports(path)):
            ours = package == "bayesieve" and layer != "__version__" and layer not in LAYERS[level:]
            if ours or (package in ("pymc", "pytensor") and level >= LAYERS.index("data")):
                upward.append(f"{path.relative_to(ROOT)} imports {package}.{layer}")
    assert not upward


def descendants(cls):
    return {name for each in cls.__subclasses__() for name in (each.__name__, *descendants(each))}


def questions_of_kind(source):
    """Tests of a family's or an outcome's class or name, and probes for an attribute that it may lack."""
    classes = descendants(Family) | descendants(Outcome)
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Name("isinstance" | "issubclass"), [_, asked]) | ast.MatchClass(asked):
                if classes & set(re.findall(r"\w+", ast.unparse(asked))):
                    yield ast.unparse(node)
            case ast.Call(ast.Name("hasattr" | "getattr"), [owner, ast.Constant(), *_]):
                if re.search(r"(family|outcome)$", ast.unparse(owner)):
                    yield ast.unparse(node)
            case ast.Compare(left, _, others):
                sides = [ast.unparse(side) for side in (left, *others)]
                named = [re.search(r"(family|outcome)\.(kind|title|moves|latent)$", side) for side in sides]
                if any(named) and any("'" in side for side in sides):
                    yield ast.unparse(node)


def test_nothing_above_the_samplers_asks_which_model_it_has():
    asked = {
        path.relative_to(ROOT).as_posix(): found
        for layer in LAYERS[: LAYERS.index("samplers")]
        for path in (ROOT / layer).rglob("*.py")
        if (found := list(questions_of_kind(path.read_text())))
    }
    assert not asked


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(fit.family, RuleSumFamily | int)",
        "fit.family.only_outcome.kind in ('count', 'normal')",
        "family.latent == ('parameters',)",
        "getattr(family, 'offset', None)",
    ],
)
def test_such_a_question_would_be_seen(source):
    assert list(questions_of_kind(source)) == [source]


def test_the_wheel_holds_every_source_file_and_template(tmp_path):
    for name in LAYERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    expected = {f"bayesieve/{path.relative_to(ROOT).as_posix().removeprefix('api/')}" for path in SOURCES}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("bayesieve/")} == expected


@pytest.mark.parametrize(
    "code",
    [
        "import bayesieve as bs; assert 'pymc' not in sys.modules; bs.Subset; import pymc",
        "import pymc, bayesieve",
    ],
)
def test_the_steps_are_registered_in_either_order_of_import(code):
    first = "; print(pymc.step_methods.STEP_METHODS[0].__name__)"
    result = subprocess.run(
        [sys.executable, "-c", f"import sys; {code}{first}"], capture_output=True, text=True
    )
    assert result.stdout.strip() == "AddRemoveStep", result.stderr


@pytest.mark.parametrize("name", bs.__all__)
def test_a_public_name_has_a_docstring_whose_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value, runner = getattr(bs, name), doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    module = importlib.import_module(getattr(value, "__module__", value.__name__))
    assert value.__doc__
    for test in doctest.DocTestFinder().find(
        value, name, module, globs={"bs": bs, "np": np, "pd": pd, "pm": pm}
    ):
        assert runner.run(test).failed == 0
