"""Programs as Python source, and the builder that writes them a line at a time."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lazytensor.graph.dtypes import REAL
from tests.fuzz.arrays import LAYOUTS, data
from tests.fuzz.reference import Reference, exactly

MAX_ELEMENTS = 1_200_000
CORES = (1, 2, 2, 8, 64)  # tiles are cut for the machine's cores, however many threads then run
NAME = re.compile(r"\bv\d+\b")
CONSTANT = re.compile(r"xp\.constant\((data\(.*?seed=\d+\))\)")
SNIPPET = """\
from numpy import inf, nan

from tests.fuzz.arrays import data
from tests.fuzz.properties import {check}
{constants}

def program({parameters}):
{body}    return [{outputs}]


inputs = [
{inputs}]
{check}(program, inputs{options})
"""


class Line(NamedTuple):
    """`name = text`. It formats as its name, so that it can be written into later lines."""

    name: str
    text: str
    shape: tuple[int, ...] | None  # None for a tree, and for the `def` and `return` that share a name
    dtype: np.dtype
    level: int = 0  # of local functions around it
    is_statement: bool = False  # a write, which has the name of the function that it is in, or none

    @property
    def source(self):
        is_bare = self.is_statement or self.text.startswith(("def ", "return "))
        statement = self.text if is_bare else f"{self} = {self.text}"
        remark = "" if self.shape is None else f"  # {self.dtype}{list(self.shape)}"
        return "    " * (1 + self.level) + statement + remark

    @property
    def is_input(self):
        return self.text.startswith("data(")

    @property
    def rank(self):
        return len(self.shape)

    @property
    def elements(self):
        return math.prod(self.shape)

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class Program:
    lines: tuple[Line, ...]
    outputs: tuple[str, ...]
    check: str  # a function in properties.py
    options: dict  # and its keywords

    def pruned(self):
        """Without the lines that no output or write needs."""
        needed = {"", *self.outputs}
        for line in reversed(self.lines):
            if line.name in needed:
                needed.update(NAME.findall(line.text))
        return replace(self, lines=tuple(line for line in self.lines if line.name in needed))

    @property
    def snippet(self):
        """A script that checks this program, to be run from the repository's root."""
        inputs = [line for line in self.lines if line.is_input]
        steps = [line for line in self.lines if not line.is_input]
        constants = []

        def hoisted(match):
            constants.append(f"c{len(constants)} = {match[1]}\n")
            return f"xp.constant(c{len(constants) - 1}.copy())"

        # In a traced loop, `data` would draw at each step.
        body = "".join(f"{CONSTANT.sub(hoisted, x.source) if x.level else x.source}\n" for x in steps)
        return SNIPPET.format(
            constants="".join(constants),
            check=self.check,
            parameters=", ".join(["xp", *[line.name for line in inputs]]),
            body=body,
            outputs=", ".join(self.outputs),
            inputs="".join(f"    {line.text},\n" for line in inputs),
            options="".join(f", {name}={value!r}" for name, value in self.options.items()),
        )

    def run(self):
        exec(compile(self.snippet, "<program>", "exec"), {})


class Unfit(Exception):
    """NumPy refuses this line, or it would say little about the compiler."""


class Builder:
    """Runs each line on the reference as it is added, so moves need no rules for shapes and dtypes.

    A `smooth` program has only moderate float64 values, as finite differences need.
    """

    def __init__(self, random, dtype, fills, *, smooth=False, constants=True):
        self.random, self.dtype, self.fills = random, np.dtype(dtype), fills
        self.smooth, self.constants = smooth, constants
        self.lines = []
        self.results = []  # the lines that moves have ended on
        self._scope = {"xp": Reference(), "data": data, "inf": np.inf, "nan": np.nan}

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def axis(self, x):
        if not x.rank:
            raise Unfit
        return self.random.randrange(x.rank)

    def axes(self, x):
        return tuple(sorted(self.random.sample(range(x.rank), self.random.randint(min(1, x.rank), x.rank))))

    def input(self, shape, dtype=None, fill=None):
        if math.prod(shape) > MAX_ELEMENTS:
            raise Unfit
        if dtype is None:
            dtype = self.dtype if self.smooth or self.chance(0.85) else self.one_of(*REAL)
        text = f"{tuple(shape)}, '{dtype}', {fill or self.one_of(*self.fills)!r}"
        seed = self.random.randrange(1000)
        if self.constants and self.lines and self.chance(0.1):
            return self.add(f"xp.constant(data({text}, seed={seed}))")
        layout = self.one_of(*LAYOUTS[:6], *LAYOUTS) if self.chance(0.5) else "c"
        return self.add(f"data({text}, {layout!r}, seed={seed})")

    def beside(self, x):
        """A value, old or new, that broadcasts to the shape of `x`."""
        fitting = [y for y in self.results if y is not x and _broadcasts(y.shape, x.shape)]
        if fitting and self.chance(0.55):
            return self.one_of(*fitting)
        if self.chance(0.5):
            return self.input(x.shape)
        return self.input([self.one_of(size, size, 1) for size in x.shape[self.random.randint(0, x.rank) :]])

    def add(self, text):
        try:
            with np.errstate(all="ignore"):
                found = eval(text, self._scope)
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise Unfit(text) from error
        found = exactly(found) if text.startswith("data(") else found
        if found.value.size > MAX_ELEMENTS or 2 * np.count_nonzero(found.unknown) > found.value.size:
            raise Unfit(text)
        is_moderate = (
            found.dtype == np.float64 and np.all(np.abs(found.value) < 1e6) and np.all(found.error < 1e-6)
        )
        if self.smooth and found.dtype.kind == "f" and not is_moderate:
            raise Unfit(text)
        line = Line(f"v{len(self.lines)}", text, found.shape, found.dtype)
        self._scope[line.name] = found
        self.lines.append(line)
        return line


def _broadcasts(shape, to):
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))
