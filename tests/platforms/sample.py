"""A program for each part of the generated C and the runtime. It imports only NumPy, to run anywhere."""

import importlib
import math
import pkgutil
import tempfile

import numpy as np

import lazytensor as lt
from lazytensor import runtime

RANDOM = np.random.default_rng(0)
EXTRA_LIBM = lt.custom_op(
    "extra_libm",
    c="hypotf(a, 2) + ldexpf(a, (int)a) + sin(a) * cos(a)",
    numpy=lambda a: np.hypot(a, 2) + np.ldexp(a, a.astype(np.int32)) + np.sin(a) * np.cos(a),
)


def close(found, expected):
    for ours, theirs in zip(lt.tree.leaves(found), lt.tree.leaves(expected), strict=True):
        error = 2e-5 if theirs.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(ours, theirs, rtol=error, atol=error, strict=True)


def agree(function, *arguments):
    close(lt.jit(function)(*arguments), function(*arguments))


def elementary():
    def values(x):
        return np.exp(-x), np.log(x), np.tanh(x), x**1.7, np.sin(x), np.cos(x), x % 0.3

    for dtype in (np.float32, np.float64):
        agree(values, np.append(RANDOM.uniform(0.1, 9, 100), 1e18).astype(dtype))
    x = np.linspace(0, 3, 9, dtype=np.float32)
    close(lt.jit(lambda x: EXTRA_LIBM(x))(x), np.hypot(x, 2) + x * 2 ** np.floor(x) + np.sin(2 * x) / 2)


def special():
    x = RANDOM.uniform(-5, 30, 101)
    found = lt.jit(lambda x: (lt.special.gammaln(x), lt.special.erf(x)))(x)
    close(found, [np.vectorize(function)(x) for function in (math.lgamma, math.erf)])


def products():
    a, b = RANDOM.normal(size=(70, 50)), RANDOM.normal(size=(90, 50))
    agree(lambda a, b: (a @ b.T, a.T.copy()), a, b)
    agree(lambda a, b: a @ b.T, a.astype(np.float32), b.astype(np.float32))


def threads():
    def softmax(x):
        weights = np.exp(x - x.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    x, compiled = RANDOM.normal(size=(600, 301)), lt.jit(softmax)
    lt.set_num_threads(1)
    close(alone := compiled(x), softmax(x))
    lt.set_num_threads(4)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(x), alone)


def integers():
    x = RANDOM.integers(-99, 99, 300, np.int32)
    agree(lambda x: (np.sort(x), x // 7, np.cumsum(x), x.argmax(), x.astype(np.int8) >> 2), x)
    pick = lt.jit(lambda x, at: x[at])
    np.testing.assert_raises_regex(IndexError, "300", pick, x, np.array([1, 300]))


def routines():
    a, x = RANDOM.normal(size=(70, 70)) + 20 * np.eye(70), RANDOM.normal(size=(3, 360))
    agree(lambda a, x: (np.linalg.solve(a, a[0]), np.fft.rfft(x), np.argsort(x.ravel())), a, x)


def loops():
    def power(x):
        return lt.fori_loop(0, 40, lambda i, y: lt.cond(i % 2 == 0, lambda: y * x, lambda: y), x).sum()

    x = RANDOM.uniform(0.9, 1.1, 5)
    close(lt.value_and_grad(power)(x), ((x**21).sum(), 21 * x**20))


def host_steps():
    a = RANDOM.normal(size=(6, 6))
    agree(lambda a: (np.linalg.eigvalsh(a + a.T) * 2, np.linalg.det(a)), a)
    np.testing.assert_raises(np.linalg.LinAlgError, lt.jit(np.linalg.svdvals), a * np.nan)


def files():
    x = np.arange(3.0)
    program = lt.jit(lambda x: x * 2).program(x)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):  # the second replaces a file
            program.save(f"{folder}/double.lt")
        close(lt.load(f"{folder}/double.lt")(x), x * 2)


def late_imports():
    for module in pkgutil.iter_modules(runtime.__path__, "lazytensor.runtime."):
        importlib.import_module(module.name)


def run():
    late_imports()
    for part in (elementary, special, products, threads, integers, routines, loops, host_steps, files):
        part()
    print("compiled", lt.cache.info().compiled, "loaded", lt.cache.info().loaded)


if __name__ == "__main__":
    run()
