import importlib
import sys

import pytest

from bayesieve.kernels.runtime.stamp import source_stamp

SOURCES = {
    "stamped": "from settings import Pair, SIZE, describe\nfrom emitters import load\nimport whole\n",
    "settings": "from deeper import BASE\nfrom typing import NamedTuple\nSIZE = BASE + 1\n"
    "class Pair(NamedTuple):\n    left: int\n    right: int\ndef describe():\n    return 'words'\n",
    "deeper": "BASE = 7\n",
    "emitters": "from numba.extending import register_jitable as jit\n@jit\ndef load():\n    return 3\n",
    "whole": "LIMIT = 5\n",
}


def stamp_of(folder, old="", new=""):
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source.replace(old, new))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        stamp = source_stamp(importlib.import_module("stamped"))
    for name in SOURCES:
        del sys.modules[name]
    return stamp


@pytest.mark.parametrize(("old", "new"), [("7", "8"), ("left", "up"), ("return 3", "return 4"), ("5", "6")])
def test_an_edit_to_what_is_compiled_in_changes_the_stamp(tmp_path, old, new):
    assert stamp_of(tmp_path / "before") != stamp_of(tmp_path / "after", old, new)


def test_an_edit_to_plain_python_beside_it_does_not(tmp_path):
    assert stamp_of(tmp_path / "before") == stamp_of(tmp_path / "after", "words", "prose")
