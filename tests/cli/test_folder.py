import csv
import io
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesieve.cli.folder import MANIFEST, as_csv, choose_folder, results_folder
from bayesieve.data.errors import InputError


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.name != MANIFEST)
    return {str(path.relative_to(folder)): path.is_dir() or path.read_text() for path in paths}


@pytest.fixture
def earlier(tmp_path):
    with results_folder(tmp_path / "out", overwrite=False) as folder:
        for name in ("inclusion.csv", "rules.csv"):
            (folder / name).write_text("old")
    (tmp_path / "out" / "edges.csv").write_text("the user's")
    return tmp_path / "out"


def test_a_folder_with_files_in_it_is_refused(earlier):
    with pytest.raises(InputError, match="--overwrite"):
        choose_folder(earlier, Path("t.csv"), "boolean", overwrite=False)
    with pytest.raises(InputError, match="not a writable folder"):
        choose_folder(earlier / "rules.csv" / "below", Path("t.csv"), "boolean", overwrite=False)


def test_the_default_folder_is_a_new_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t-boolean").mkdir()
    assert choose_folder(None, Path("data/t.csv.gz"), "boolean", overwrite=False) == Path("t-boolean-2")


def test_overwriting_replaces_all_results_and_nothing_else(earlier):
    with results_folder(earlier, overwrite=True) as folder:
        (folder / "inclusion.csv").write_text("new")
    assert contents(earlier) == {"inclusion.csv": "new", "edges.csv": "the user's"}


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("name", ["out", "fresh"])
def test_a_failure_while_writing_changes_nothing(tmp_path, earlier, name, failure):
    before = contents(tmp_path)
    with pytest.raises(failure), results_folder(tmp_path / name, overwrite=True) as folder:
        (folder / "inclusion.csv").write_text("half")
        raise failure
    assert contents(tmp_path) == before


@pytest.mark.parametrize("moved", [0, 1, 2])
def test_a_run_that_was_killed_while_writing_can_be_repeated(tmp_path, moved):
    script = f"""
import os, pathlib, signal, sys
from bayesieve.cli.folder import results_folder
moves, replace = iter(range({moved})), pathlib.Path.replace
def mortal(*paths):
    return replace(*paths) if next(moves, None) is not None else os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = mortal
with results_folder(pathlib.Path(sys.argv[1]), overwrite=False) as folder:
    for name in "ab":
        (folder / name).write_text("killed")
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    with results_folder(choose_folder(tmp_path, Path("t.csv"), "boolean", False), False) as folder:
        (folder / "b").write_text("new")
    assert {file.name: file.read_text() for file in tmp_path.glob("[!.]*")} == {"b": "new"}
    with pytest.raises(InputError, match="not empty"):
        choose_folder(tmp_path, Path("t.csv"), "boolean", overwrite=False)


def test_a_run_that_finished_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(InputError), results_folder(tmp_path / "out", overwrite=False) as slow:
        (slow / "trace.nc").write_text("slow")
        with results_folder(tmp_path / "out", overwrite=False) as quick:
            (quick / "trace.nc").write_text("quick")
    assert contents(tmp_path) == {"out": True, "out/trace.nc": "quick"}


@given(st.text("=+-@\t\n\"', aβ1", min_size=1))
def test_text_stays_text_in_a_spreadsheet(name):
    header, row = csv.reader(io.StringIO(as_csv(pd.DataFrame({name: [name], "number": [-1.5]}))))
    assert header[0] == row[0] == (f"'{name}" if name[0] in "=+-@\t" else name)
    assert row[1] == "-1.5"
