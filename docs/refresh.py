"""Run the examples of some pages, and write what they print and draw into the manual.

    python docs/refresh.py README.md docs/tutorial.md

What a Python block prints goes into the text block right after it. A picture that it saves goes into
docs/images, if the page shows one of that name.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

IMAGES = Path(__file__).resolve().parent / "images"
EXAMPLE = re.compile(r"^(```python\n(.*?)^```\n)(?:\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)


def refresh(page):
    names = {"__name__": "example"}

    def with_output(example):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example[2], names)
        output = "\n".join(line.rstrip() for line in printed.getvalue().splitlines())
        return example[1] + (f"\n```text\n{output}\n```\n" if output else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = EXAMPLE.sub(with_output, page.read_text())
        for picture in Path().glob("*.png"):
            if f"images/{picture}" in text:
                shutil.copy(picture, IMAGES)
    page.write_text(text)


if __name__ == "__main__":
    pd.set_option("display.width", 110, "display.max_columns", 20, "display.max_colwidth", 70)
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
