"""Random changes to a long list or deque, in the branches of a loop, and their gradients."""

import itertools
import random
import runpy

import numpy as np

import lazytensor as lt

SHARE_OF_TIME = 0.05  # of FUZZ_MINUTES

STATEMENTS = [
    *["q.append({value})", "if len(q) > {long}: total += {first}"] * 3,
    "q.extend([{value}, total / 99])",
    "if len(q) > 9: total -= q.pop()",
    "if len(q) > 9: q[{at}] = {value}",
    "if len(q) > 9: q[{at}] *= 0.5",
    "if i % 97 == 0: total += np.sum(np.array(q) * np.arange(len(q))) / 99",
    "if i == 301: q.reverse()",
    "if i == 150: q.clear(); q.extend(x[:12])",
    "for k in range(int(signs[i] > 0) + 1): q.append(k + {value})",
    "y[i] = {value}",
    "total += y[i // 2]",
]
OWN_STATEMENTS = {
    "list": [
        "total += sum(q[-4:]) / 9",
        "total += sum(q[2:-{long}][:3])",
        "if i % 50 == 0: q.insert(3, x[i])",
    ],
    "deque": ["q.appendleft({value})", "if i % 50 == 0: q.rotate(3)"],
}
VALUES = ["x[i]", "np.sin(total)", "x[i] * np.tanh(q[0])", "np.cos(q[-1] + q[len(q) // 2])"]
SOURCE = """
from collections import deque

import numpy as np

def f(x, signs):
    q, y, total = {start}, np.cos(x), 0.0
    for i in range(len(x)):
        {body}
        total *= 0.5
    return total + y.sum() + np.sum(np.array(q) * np.cos(np.arange(len(q))))
"""


def write(chance):
    kind, items = chance.choice(list(OWN_STATEMENTS)), chance.choice(["[0.5]", "x[:100]"])
    limit = chance.choice(["", ", 20", ", 90"]) * (kind == "deque")

    def statement():
        return chance.choice(STATEMENTS + OWN_STATEMENTS[kind]).format(
            value=chance.choice(VALUES),
            long=chance.choice([9, 70]),
            first="q.popleft()" if kind == "deque" else "q.pop(0)",
            at=chance.choice(["0", "-2", "i % 9"]),
        )

    def branches():
        tests = [f"if signs[i] > {chance.choice([-1, 0, 1])}:", "elif signs[i - 1] > 0:", "else:"]
        return [line for test in tests[: chance.randint(1, 3)] for line in (test, "    " + statement())]

    parts = [branches() if chance.random() < 0.5 else [statement()] for _ in range(chance.randint(2, 4))]
    return SOURCE.format(start=f"{kind}({items}{limit})", body="\n        ".join(itertools.chain(*parts)))


def check(seed, folder):
    (path := folder / f"queue_{seed}.py").write_text(source := write(random.Random(seed)))
    f, report = runpy.run_path(str(path))["f"], f"seed {seed}:\n{source}"
    x, direction, signs = np.random.default_rng(seed).normal(size=(3, 600))
    np.testing.assert_allclose(lt.jit(f)(x, signs), f(x, signs), rtol=1e-8, atol=1e-8, err_msg=report)
    slope = (f(x + 1e-7 * direction, signs) - f(x - 1e-7 * direction, signs)) / 2e-7
    np.testing.assert_allclose(lt.grad(f)(x, signs) @ direction, slope, 1e-4, 1e-4, err_msg=report)
