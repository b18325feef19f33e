"""Build steps of the site: lay the source out as one package, and typeset maths without a script."""

import html
import re
import shutil
import tomllib
from pathlib import Path

import griffe
from latex2mathml.converter import convert

CHECKOUT = Path(__file__).resolve().parents[1]
SOURCE = CHECKOUT / "build" / "reference"


def on_startup(**_):
    SOURCE.mkdir(parents=True, exist_ok=True)  # the handler drops a search path that doesn't exist yet


def on_pre_build(config):
    """The reference is read from files, and can't follow the mapping from folders to packages."""
    shutil.rmtree(SOURCE, ignore_errors=True)
    folders = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    for package, folder in folders.items():
        place = SOURCE.joinpath(*package.split("."))
        shutil.copytree(CHECKOUT / folder, place, ignore=shutil.ignore_patterns("__pycache__"))
    (SOURCE / "bayesieve/__init__.pyi").replace(SOURCE / "bayesieve/__init__.py")  # the lazy names


def on_page_content(content, **_):
    def typeset(match):
        latex = html.unescape(match[2]).replace(r"\_", "_")  # only names in \text hold one
        return convert(latex, display="block" if match[1] == "div" else "inline")

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', typeset, content, flags=re.S)


class Docstrings(griffe.Extension):
    """Rewrite numpydoc's maths as Markdown's, and give a distribution the signature of its `__new__`."""

    def on_class_members(self, *, cls, **_):
        if (new := cls.members.get("__new__")) and "__init__" not in cls.members:
            cls.set_member("__init__", griffe.Function("__init__", parameters=new.parameters))

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = re.sub(r":math:`(.*?)`", r"$\1$", obj.docstring.value, flags=re.S)
            obj.docstring.value = re.sub(r"\.\. math:: (.*?)(?=\n\n|\Z)", r"$$\1$$", text, flags=re.S)
