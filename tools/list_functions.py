"""Writes the manual's tables of supported functions, from the names that the code exports.

Run `python tools/list_functions.py` after adding one. A test fails until then.
"""

import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from types import ModuleType

import lazytensor as lt
from lazytensor import numpy as namespace
from lazytensor.linalg import polynomials
from lazytensor.scipy.table import MODULES

DOCS = Path(__file__).resolve().parents[1] / "docs"
START, END = "<!-- Written by tools/list_functions.py -->", "<!-- End of the table -->"

# The rows in order, and the modules of the namespace that each lists. Any other module gets its own row.
ROWS = {
    "Creation": ("creation", "grids"),
    "Elementwise": ("ufuncs", "elementwise", "arithmetic"),
    "Bits": ("bits",),
    "Equality": ("closeness",),
    "Reductions": ("reductions", "moments"),
    "Reductions that skip NaN": ("nan_reductions",),
    "Statistics": ("statistics", "quantiles", "histograms"),
    "Products and diagonals": ("products", "contraction", "matrices"),
    "Calculus, windows and polynomials": ("calculus", "windows", "polynomials"),
    "Views": ("views",),
    "Joining and rearranging": ("joining", "stacking", "padding"),
    "Indexing and choosing": ("indexing", "choosing"),
    "Applying functions": ("applying",),
    "Writing in place": ("writing",),
    "Sorting and searching": ("sorting", "searching"),
    "Sets": ("sets",),
    "Questions": ("dtypes", "inspection"),
    "Types, constants and helpers": ("constants",),
}


def families() -> dict[str, set[str]]:
    titles = {module: title for title, modules in ROWS.items() for module in modules}
    found: dict[str, set[str]] = defaultdict(set, {title: set() for title in ROWS})
    for name, module in sorted(vars(namespace).items()):
        if isinstance(module, ModuleType):
            exported = set(getattr(module, "__all__", ())) & set(namespace.__all__)
            found[titles.get(name, name.replace("_", " ").capitalize())] |= exported
    found[titles["polynomials"]] |= set(polynomials.__all__)
    return found | {f"lt.{name}": set(getattr(lt, name).__all__) for name in ("linalg", "fft", "special")}


def scipy_modules() -> dict[str, set[str]]:
    return {
        f"`{theirs}`": set(import_module(ours).__all__) & set(dir(import_module(theirs)))
        for theirs, ours in MODULES.items()
    }


TABLES = {DOCS / "reference.md": ("Family", families), DOCS / "scipy.md": ("Module", scipy_modules)}


def table(page: Path) -> str:
    heading, find = TABLES[page]
    rows = [
        f"| {title} | {', '.join(f'`{name}`' for name in sorted(names))} |"
        for title, names in find().items()
        if names
    ]
    return "\n".join([START, "", f"| {heading} | Names |", "|---|---|", *rows, "", END])


def updated(page: Path) -> str:
    """The page's text with a fresh table."""
    text = page.read_text(encoding="utf-8")
    new, count = re.subn(f"{START}.*{END}", lambda _: table(page), text, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"{page} needs the lines {START} and {END}")
    return new


if __name__ == "__main__":
    for page in TABLES:
        page.write_text(updated(page), encoding="utf-8")
