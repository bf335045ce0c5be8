"""Random loops over elements, slices and masks: `python -m tests.fuzz.element_programs SEED MINUTES`."""

import itertools
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from random import Random
from types import SimpleNamespace
from unittest import mock

import numpy as np

import lazytensor as lt

MODES = ("jit", "grad", "jit", "jvp", "vmap", "grad", "saved")
SHARE_OF_TIME = 0.15  # of FUZZ_MINUTES


def _fori_loop(lo, hi, body, carry):
    for i in range(lo, hi):
        carry = body(i, carry)
    return carry


def _while_loop(test, body, carry):
    while test(carry):
        carry = body(carry)
    return carry


PLAIN = SimpleNamespace(
    fori_loop=_fori_loop, while_loop=_while_loop, cond=lambda test, yes, no, t: (yes if test else no)(t)
)


class Writer:
    """A function of a matrix `a`, vectors `x` and `y`, and positions `p`, each axis of which has size `n`.

    `g` keeps numbers small. Each block carries the scalar `t`, and no index is out of bounds.
    """

    def __init__(self, seed):
        self.random = Random(seed)
        self.n = self.random.choice([5, 7, 19, 34])
        self.counters, self.names = [], itertools.count()

    def pick(self, *forms):
        """One of the forms, with each {field} drawn from the method of that name."""
        return self.random.choice(forms).format_map(self)

    def __getitem__(self, field):
        return getattr(self, field)()

    def k(self):
        return str(self.random.randrange(4))

    def i(self):
        return (
            self.random.choice([*self.counters, *self.counters[-1:]])
            if self.counters
            else "p[{k}]".format_map(self)
        )

    def at(self):
        plain = ["{i}"] * 5
        return self.pick(
            *plain,
            "{i} - 1",
            "n - 1 - {i}",
            "{i} // 2",
            "({i} + {i}) % n",
            "{k}",
            "p[{i}]",
            "(x[{i}] > 0.37) * 2",
        )

    def bound(self):
        return self.pick(
            "{i}",
            "{i}",
            "{i} + {k}",
            "{i} - {k}",
            "n - {i}",
            "2 * {i}",
            "np.minimum({i} + 3, n)",
            "p[{i}]",
            "{k}",
        )

    def cut(self):
        i = self.i()
        return self.pick(
            ":{bound}",
            "{bound}:",
            "{bound} : {bound}",
            f"{i} : {i} + 2",
            "{bound} :: 2",
            "{bound} :: -1",
            ":: {i} + 1",
        )

    def line(self):
        return self.pick("x", "y", "a[{at}]", "a[:, {at}]", "a.T[{at}]", "x[::-1]")

    def element(self):
        return self.pick("x[{at}]", "y[{at}]", "a[{at}, {at}]", "a[{at}][{at}]")

    def mask(self):
        return self.pick("{line} > 0.37", "p > {i}", "({line} < 0.37) & (p != {i})")

    def scalar(self):
        c = self.cut()
        if self.random.random() < 0.6:
            return self.pick("t", "{element}", "{element} * {element}", "{element} - t", "{element} + {i}")
        return self.pick(
            f"{{line}}[{c}] @ {{line}}[{c}]",
            f"a[{{at}}, {c}] @ x[p[{c}]]",
            "{line}[{cut}].sum()",
            "a[{cut}, {cut}].sum()",
            "{line}[{cut}].max(initial=-1.0)",
            "{line}[{mask}].sum()",
            "g(np.sort({line}[{cut}]).cumsum()).sum()",
            "np.diff(np.concatenate([{line}[{mask}], {line}[{cut}]]))[::2].sum()",
        )

    def write(self):
        c, d, m = self.cut(), self.cut(), self.mask()
        if self.random.random() < 0.55:
            return self.pick("{element} = g({scalar})", "{element} += g({scalar})", "t = g(t + {scalar})")
        return self.pick(
            "{line}[{cut}] = g({scalar})",
            f"{{line}}[{c}] = g({{line}}[{c}] * {{element}})",
            f"{{line}}[{c}] -= g({{line}}[{c}][::-1])",
            f"a[{c}, {d}] -= g(np.outer({{line}}[{c}], {{line}}[{d}]))",
            f"x[{c}] = g(a[{c}, {d}] @ y[{d}])",
            "{line}[{mask}] += g({scalar})",
            f"{{line}}[{m}] = g({{line}}[{m}] + t)",
            f"np.add.at(y, p[{c}], g(x[{c}]))",
        )

    def function(self, name, parameters, depth, counter=None, first=(), last="t"):
        self.counters += [counter] if counter else []
        lines = [
            *first,
            *[x for _ in range(self.random.choice([1, 1, 2, 3])) for x in self.statement(depth + 1)],
        ]
        self.counters = self.counters[:-1] if counter else self.counters
        return [f"def {name}({parameters}):", *[f"    {line}" for line in (*lines, f"return {last}")]]

    def statement(self, depth):
        draw, number = self.random.random() * (0.55, 1.4, 2.5, 100)[min(depth, 3)], next(self.names)
        i, name = f"i{number}", f"block{number}"
        if draw < 0.4 and len(self.counters) < 2:
            bounds = self.pick("0, n", "1, n", "0, {i}", "{i} + 1, n", "p[{i}], p[{i} - 1]", "0, 3")
            return [*self.function(name, f"{i}, t", depth, i), f"t = L.fori_loop({bounds}, {name}, t)"]
        if draw < 0.48 and len(self.counters) < 2:
            test = self.pick("(c[0] < n) & (x[c[0] % n] > -0.87)", "c[0] < {i}")
            body = self.function(name, "c", depth, i, [f"{i}, t = c"], f"{i} + 1, t")
            return [*body, f"t = L.while_loop(lambda c: {test}, {name}, (0, t))[1]"]
        if 0.48 <= draw < 0.7 and depth < 3:
            test = self.pick("{element} > 0.37", "{i} % 2 == 0", "{i} < {i}", "t < 0.37")
            other = self.function(f"{name}_else", "t", depth) if self.random.random() < 0.5 else None
            call = f"t = L.cond({test}, {name}, {f'{name}_else' if other else 'lambda t: t'}, t)"
            return [*self.function(name, "t", depth), *(other or ()), call]
        return [self.write()]

    def source(self):
        first = ["a, x, y, t = given.copy(), given[0] + given[1], given[2] * 2, given[1, 1]"]
        return "\n".join(self.function("f", "L, given, p", -1, first=first, last="a, x, y, t"))


def compare(source, n, mode, seed, folder):
    """Values are whole numbers and so exact. Derivatives are held against differences."""
    random, is_exact = np.random.default_rng(seed), mode not in ("grad", "jvp")
    names = {"np": np, "n": n, "g": (lambda v: v % 5 - 2) if is_exact else (lambda v: np.sin(v / 8) * 1.5)}
    exec(source, names)
    f, p = names["f"], random.integers(0, n, n)
    a, v = random.integers(-2, 3, (2, n, n)) * 1.0 if is_exact else random.standard_normal((2, n, n))

    def traced(a, p):
        return f(lt, a, p)

    def loss(how, a, p):
        return sum(np.sin(each * weight).sum() for weight, each in enumerate(f(how, a, p), 1))

    if mode == "vmap":
        found = lt.vmap(traced)(np.stack([a, v]), np.stack([p, p[::-1]]))
        wanted = map(np.stack, zip(f(PLAIN, a, p), f(PLAIN, v, p[::-1]), strict=True))
    elif is_exact:
        program = lt.jit(traced).program(a, p)
        if mode == "saved":
            program.save(folder / "program.lt")
            program = lt.load(folder / "program.lt")
        found, wanted = program(a, p), f(PLAIN, a, p)
    else:
        if mode == "grad":
            value, slopes = lt.value_and_grad(lambda a, p: loss(lt, a, p))(a, p)
            slope = np.vdot(slopes, v)
        else:
            value, slope = lt.jit(lambda a, p: lt.jvp(lambda a: loss(lt, a, p), (a,), (v,)))(a, p)
        near, far = ((loss(PLAIN, a + h * v, p) - loss(PLAIN, a - h * v, p)) / (2 * h) for h in (1e-7, 1e-6))
        if abs(near - far) < 1e-5 * (1 + abs(near)):  # or else a step crosses a branch, or it is chaotic
            np.testing.assert_allclose([value, slope], [loss(PLAIN, a, p), near], rtol=1e-4, atol=1e-4)
        return
    for actual, expected in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def failure(source, n, seed, folder):
    try:
        with mock.patch.dict(os.environ, LAZYTENSOR_BACKEND="c"):
            compare(source, n, MODES[seed % len(MODES)], seed, folder)
    except Exception as error:
        return error
    return None


def _without_a_statement(source):
    lines = source.splitlines()
    for at, line in reversed(list(enumerate(lines))[2:]):
        if not line.lstrip().startswith(("def ", "return ")) and not line.endswith(" = c"):
            indent, first = len(line) - len(line.lstrip()), at
            while "L." in line and (
                lines[first - 1][indent] == " " or lines[first - 1][indent:].startswith("def ")
            ):
                first -= 1
            yield "\n".join(lines[:first] + lines[at + 1 :])


def check(seed, folder):
    """None, or the report of a failure, on the shortest program found that fails in the same way."""
    writer = Writer(seed)
    source = writer.source()
    if (error := failure(source, writer.n, seed, folder)) is None:
        return None
    deadline, candidates = time.monotonic() + 15, _without_a_statement(source)
    while time.monotonic() < deadline and (shorter := next(candidates, None)):
        if type(again := failure(shorter, writer.n, seed, folder)) is type(error):
            source, error, candidates = shorter, again, _without_a_statement(shorter)
    detail = "".join(traceback.format_exception(error, limit=-4))
    return f"seed {seed}, under {MODES[seed % len(MODES)]} with n = {writer.n}:\n\n{source}\n\n{detail}"


def main(first, minutes):
    deadline = time.monotonic() + 60 * float(minutes)
    with tempfile.TemporaryDirectory() as name:
        for seed in itertools.count(int(first)):
            print(check(seed, Path(name)) or seed, end=" ", flush=True)
            if time.monotonic() > deadline:
                break


if __name__ == "__main__":
    main(*sys.argv[1:])
