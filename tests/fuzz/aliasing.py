"""Random functions in which names swap, share and write arrays and objects, by paths that depend on data."""

import importlib.util
import random
import types

import numpy as np
from numpy.testing import assert_allclose

import lazytensor as lt

NAMES = ["a", "b", "c", "box.u", "box.v", "p.u", "q.u"]
SHARE_OF_TIME = 0.05  # of FUZZ_MINUTES


def statement(draw, depth, in_loop):
    x, y, k = draw.choice(NAMES), draw.choice(NAMES), draw.randint(1, 9)
    kind = draw.random()
    if depth < 2 + in_loop and kind < 0.25:
        test = f"if data[(i + {k}) % 20] > {draw.choice([-0.5, 0, 1])}:"
        leave = ["    " + draw.choice(["break", "continue"])] * (in_loop and draw.random() < 0.3)
        other = ["else:", *block(draw, depth + 1, in_loop)] * (draw.random() < 0.4)
        return [test, *block(draw, depth + 1, in_loop), *leave, *other]
    if depth < 2 and kind < 0.4:
        return ["for i in range(n):", *block(draw, depth + 1, True)]
    choices = [
        f"{x} = {y}",
        f"{x} = {y}",
        f"{x}, {y} = {y}, {x}",
        f"{x} = {y}.copy()",
        f"{x} = 0.5 * {y} + data[i]",
        f"{x} = np.ones(3)",
        f"{x} *= 0.{k}",
        f"{x} += 0.1 * {y}[::-1]",
        f"{x}[i % 3] = data[i] * {y}[0]",
        f"{x}[1:] -= 0.{k}",
        f"np.add.at({x}, [0, 0], data[i])",
        f"{draw.choice('pq')} = {draw.choice(['p', 'q', 'box', f'Box(u={y}.copy(), v={x})'])}",
        f"total += {x} @ np.arange(3.0)",
    ]
    return [draw.choice(choices)]


def block(draw, depth, in_loop):
    return ["    " + line for _ in range(draw.randint(1, 4)) for line in statement(draw, depth, in_loop)]


def source(seed):
    draw = random.Random(seed)
    lines = [
        "import numpy as np",
        "from types import SimpleNamespace as Box",
        "def f(data, n, a, box):",
        "    b, c, total, i = data[:3] * 2, np.zeros(3), 0.0, 0",
        "    p, q = Box(u=b + 1, v=b + 2), Box(u=b + 3, v=b + 4)",
        "    for i in range(n):",
        *["    " + line for line in block(draw, 1, True)],
        *block(draw, 0, False),
        "    return total + np.concatenate([a, b, c, box.u, box.v, p.u, q.u])",
    ]
    return "\n".join(lines) + "\n"


def story(function, seed):
    """The results of a few calls, and the caller's arrays after each."""
    rng, seen = np.random.default_rng(seed), []
    for n in (11, 0, 5):
        a, u, v = [rng.normal(size=3) for _ in range(3)]
        box = types.SimpleNamespace(u=u, v=v)
        seen.append(function(rng.normal(size=20), np.int64(n), a, box))
        sameness = [x is y for x in (box.u, box.v) for y in (a, u, v, box.v)]
        seen += [a, u, v, box.u, box.v, np.array(sameness, float)]
    return np.concatenate(seen)


def check(seed, folder):
    (path := folder / f"aliasing_{seed}.py").write_text(text := source(seed))
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location(path.stem, path))
    spec.loader.exec_module(module)
    assert_allclose(story(lt.jit(module.f), seed), story(module.f, seed), 1e-9, 1e-12, err_msg=text)
