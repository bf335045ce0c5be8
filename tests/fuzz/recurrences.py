"""Random recurrences in plain Python, long enough for the passes that leave short loops alone."""

import random
import runpy

import numpy as np

import lazytensor as lt

SHARE_OF_TIME = 0.1  # of FUZZ_MINUTES
LEAVES = [*"abcabc", "x[i]", "x[i - 1]", "y[i]", "y[i - 1]", "y[i - 2]", "0.3", "rate"]
# They are smooth, and none magnifies an error much, so that differences can judge a gradient.
FORMULAS = [
    "np.sin(0.7 * {0})",
    "0.5 * np.log(1 + ({0}) ** 2)",
    "np.tanh(0.7 * {0})",
    "0.4 * ({0} + {1})",
    "0.4 * ({0} - {1})",
    "0.4 * np.exp(-(({0}) ** 2)) * np.cos({1})",
    "({0} if signs[i] > 0 else {1})",
]
STATEMENTS = [
    *["{name} = {value}", "total += {value}"] * 2,
    "other -= {value}",
    "y[i] = {value}",
    "y[i] = 0.5 * (y[i] + {value})",
    "history.append({value})",
    "a, b = b, a",
    "if signs[i] > 0.5: {name} = {value}",
    "wide += {value} * x[:20]",
    "if i == stop: break",
    "if signs[i] > 1: continue",
    "for k in range(20): {name} = 0.5 * {name} + 0.1 * np.sin(x[k] + {value})",
]
RANGES = ["2, len(x)", "len(x) - 1, 1, -1", "2, stop", "2, len(x), 2"]
SOURCE = """
import numpy as np

def f(x, signs, stop):
    a, b, c, rate, total, other = x[0], 0.2, x[1], np.tanh(x[2]), 0.0, 1.0
    y, history, wide = np.cos(x), [0.0], np.zeros(20)
    for i in range({steps}):
        {body}
    return total + 2 * other + wide.sum() + {carries} + {elements} + np.sin(np.array(history)).sum()
"""


def write(chance):
    def value(depth):
        if depth == 0 or chance.random() < 0.2:
            return chance.choice(LEAVES)
        return chance.choice(FORMULAS).format(value(depth - 1), value(depth - 1))

    body = [
        chance.choice(STATEMENTS).format(name=chance.choice("abc"), value=value(chance.randint(0, 2)))
        for _ in range(chance.randint(2, 5))
    ]
    return SOURCE.format(
        steps=chance.choice(RANGES),
        body="\n        ".join(body),
        carries=chance.choice(["0", "a", "a + b * c"]),
        elements=chance.choice(["0", "(y * x).sum()"]),
    )


def check(seed, folder):
    chance, path = random.Random(seed), folder / f"recurrence_{seed}.py"
    path.write_text(source := write(chance))
    f, size = runpy.run_path(str(path))["f"], chance.choice([40, 40, 600, 4099])
    x, direction, signs = np.random.default_rng(seed).normal(size=(3, size))
    rest, report = (signs, np.int64(size - 7)), f"seed {seed}, {size} elements:\n{source}"
    np.testing.assert_allclose(lt.jit(f)(x, *rest), f(x, *rest), rtol=1e-9, atol=1e-9, err_msg=report)
    slope = (f(x + 1e-6 * direction, *rest) - f(x - 1e-6 * direction, *rest)) / 2e-6
    np.testing.assert_allclose(lt.grad(f)(x, *rest) @ direction, slope, 1e-5, 1e-7 * size, err_msg=report)
