"""The README and every page under docs/: examples run, links lead somewhere, and no name is left out."""

import os
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import lazytensor as lt
from lazytensor import numpy as namespace

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def script_of(page):
    """The page's Python blocks as one program, in which each line keeps its number."""
    text, script = read(page), ""
    for block in FENCED.finditer(text):
        if block["language"] in ("python", "py"):
            script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
            script += textwrap.dedent(block["code"])
    return script


def prose_of(page):
    return FENCED.sub("", read(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def section(title):
    return prose_of(ROOT / "docs/reference.md").split(f"\n## {title}\n")[1].split("\n## ")[0]


def names_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page), encoding="utf-8")
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "LAZYTENSOR_BACKEND": "auto"}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r'(?:\]\(|src="|href=")([^\s)"]+)', prose):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or target.suffix != ".md" or anchor in anchors_of(target), link


def test_the_table_of_functions_is_fresh():
    tool = runpy.run_path(str(ROOT / "tools/list_functions.py"))
    for page in tool["TABLES"]:
        assert read(page) == tool["updated"](page), "run python tools/list_functions.py"
    exported = {name for module in (namespace, lt.linalg, lt.fft, lt.special) for name in module.__all__}
    assert names_in_code(tool["table"](tool["DOCS"] / "reference.md")) == exported | {"polyfit", "roots"}


def test_the_namespace_has_only_numpys_names():
    later = {"matvec", "vecmat", "minmax", "top_k"}  # NumPy has these from 2.2 and 2.6
    assert {name for name in namespace.__all__ if not hasattr(np, name)} - later == {"sliding_window_view"}


def test_every_public_name_is_in_the_manual():
    mentioned = set().union(*[names_in_code(prose_of(page)) for page in PAGES])
    assert {*lt.__all__, *lt.tree.__all__, *lt.nn.__all__, *lt.cache.__all__} - mentioned == set()


@pytest.mark.parametrize("kind", [lt.Tensor, lt.Graph, lt.Program], ids=lambda kind: kind.__name__)
def test_every_method_is_in_the_reference(kind):
    public = {name for name in dir(kind) if not name.startswith("_")} - set(vars(kind).get("__slots__", ()))
    assert public - names_in_code(section(kind.__name__)) <= {"node"}  # for the other layers, not for users
