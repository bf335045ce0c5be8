"""Functions whose source cannot be found keep the rules on state."""

import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

PRELUDE = "import functools, os, types, numpy as np, scipy.stats, lazytensor as lt\nnp.random.seed(0)\n"
STORIES = {
    "a hidden draw": """
        f = jit(lambda x: x + scipy.stats.norm.rvs())
        seen = [f(0.0) for _ in range(3)]
    """,
    "a draw and a store": """
        rng, s = np.random.default_rng(0), types.SimpleNamespace(x=0.0, a=np.zeros(2))
        @jit
        def walk(k):
            s.x += rng.random()
            s.a += k * rng.random()
        seen = [walk(1.0) for _ in range(3)], s
    """,
    "calls within calls": """
        s = types.SimpleNamespace(k=1.0, u=1.0)
        @jit
        def step():
            s.u *= s.k
        @jit
        def run(x):
            for _ in range(3):
                s.k *= 2
                step()
            return s.u + lt.grad(lambda y: s.k * y * y)(x)
        seen = [run(1.0), run(2.0)], s
    """,
    "its own attributes": """
        @jit
        def f(x):
            f.calls += 1
            return x * f.calls
        f.calls = 0
        seen = [f(1.0) for _ in range(3)]
    """,
    "the environment": """
        f, seen = jit(lambda x: x * float(os.environ["GAIN"])), []
        for os.environ["GAIN"] in "123":
            seen.append(f(1.0))
    """,
    "a count, a default and an order": """
        import collections
        order = collections.OrderedDict(a=1.0, b=2.0)
        def shifted(x, *, by=0.0): return x + by
        @jit
        def f(x):
            order.move_to_end(next(iter(order)))
            return len([x] * n) + shifted(x) + next(iter(order.values()))
        seen = []
        for n in range(5):
            shifted.__kwdefaults__["by"] = n / 8
            seen.append(f(1.0))
    """,
    "a cache": """
        gains = [1.0]
        gain = functools.cache(lambda: gains[0])
        f = jit(lambda x: x * gain())
        seen, gains[0] = [f(1.0)], 2.0
        seen.append(f(1.0))
        gain.cache_clear()
        seen.append(f(1.0))
    """,
    "a subclass that gains an attribute": """
        class Base: g = 1.0
        class Moon(Base): pass
        moon = Moon()
        f = jit(lambda x: x * moon.g)
        seen, Moon.g = [f(1.0)], 2.0
        seen.append(f(1.0))
    """,
    "a closure that it returns": """
        @jit
        def make(k):
            n = 0
            def g(x):
                nonlocal n
                n += 1
                return x * k * n
            return g
        first, second = make(2.0), make(3.0)
        seen = [first(1.0), first(1.0), second(1.0)]
    """,
}


def piped(text, **names):
    exec(compile(PRELUDE + textwrap.dedent(text), "<stdin>", "exec"), names := {"__name__": "piped", **names})
    return names.get("seen")


@pytest.mark.parametrize("story", STORIES)
def test_it_sees_and_changes_state(story, same_story, monkeypatch):
    monkeypatch.setenv("GAIN", "0")
    same_story(lambda jit: piped(STORIES[story], jit=jit))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print(f'{x!r}')", "formats a traced value"),
        ("s.label = f'{x}'", "text needs a value"),
        ("s.k = 2.0; return lt.fori_loop(0, 9, lambda i, c: c * s.k, x)", "writes to an object before"),
        ("lt.fori_loop(0, 9, counted, x); return s.k", "would miss what"),
    ],
)
def test_what_it_cannot_do_raises(body, message):
    s = SimpleNamespace(k=1.0)

    def counted(_, carry):
        s.k += 1
        return carry

    with pytest.raises(lt.LazyTensorError, match=message):
        piped(f"def f(x): {body}\nlt.jit(f)(1.0)", s=s, counted=counted)


def test_the_history_of_a_prompt_is_source(monkeypatch):
    typed = ["x = 1", "def size(x):", "    if x > 0:", "        return x", "    return -x", "size(2)"]
    history = SimpleNamespace(get_current_history_length=lambda: 6, get_history_item=lambda at: typed[at - 1])
    monkeypatch.setitem(sys.modules, "readline", history)
    exec(compile("\n".join(typed[1:5]), "<stdin>", "exec"), names := {"__name__": "prompt"})
    assert lt.jit(names["size"])(np.float64(-2)) == 2
