"""The reference lists every public name, and the saved notebooks are whole and clean."""

import json
import re
from pathlib import Path

import pytest

import bayesieve as bs

ROOT = Path(__file__).resolve().parents[2]


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: bayesieve\.(\w+)", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert not set(bs.__all__) - set(listed)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_was_run_from_top_to_bottom_without_a_warning(path):
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [each for each in outputs if each["output_type"] == "error" or each.get("name") == "stderr"]
