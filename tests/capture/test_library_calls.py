"""State that a library reaches behind the trace's back: through files, views, callbacks and conversions."""

import ctypes
import enum
import io
import json
import logging
import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


def five_calls(f, change=lambda: None):
    return [(f(X), change())[0] for _ in range(5)]


class Scaled(np.ndarray):
    pass


def enum_value(jit):
    class Preset(enum.Enum):
        FAST = {"rate": 1.0}  # noqa: RUF012

    rates = Preset.FAST.value
    f = jit(lambda x: x * Preset.FAST.value["rate"])
    return five_calls(f, lambda: rates.update(rate=rates["rate"] + 1))


def callbacks_of_the_standard_library(jit):
    s = SimpleNamespace(k=1)

    def f(x):
        return x * int(re.sub("a", lambda _: str(s.k), "a")) + int(json.dumps(1j, default=lambda _: s.k))

    return five_calls(jit(f), lambda: setattr(s, "k", s.k + 1))


def class_data_in_a_format(jit):
    class Settings:
        k = 1

    s = Settings()
    f = jit(lambda x: x * int("{0.k}".format(s)))  # noqa: UP030, UP032
    return five_calls(f, lambda: setattr(Settings, "k", s.k + 1))


def overridden_hook(jit):
    s = SimpleNamespace(k=1.0)

    class Decay(pytest.importorskip("scipy.stats").rv_continuous):
        def _pdf(self, t):
            return s.k * np.exp(-s.k * t)

    decay = Decay(a=0)
    return five_calls(jit(lambda x: x * decay.pdf(0.5)), lambda: setattr(s, "k", s.k + 1))


def conversions(jit):
    s = SimpleNamespace(k=0)

    class Cursor:
        def __index__(self):
            return s.k % 3

    class Level:
        def __float__(self):
            return s.k + 0.5

    class Weights:
        def __array__(self, dtype=None, copy=None):
            return X * s.k

    cursor, level, weights = Cursor(), Level(), Weights()

    def f(x):
        y = np.zeros(3)
        y[cursor] = level
        return y + x[cursor] + [1, 2, 3][cursor] + len(range(cursor)) + np.dot(x, weights)

    return five_calls(jit(f), lambda: setattr(s, "k", s.k + 1))


def generator_state(jit):
    s = SimpleNamespace(rng=np.random.default_rng(0), bits=np.random.PCG64(1))

    def f(x):
        first = s.rng.normal()
        s.saved = s.rng.bit_generator.state
        second = s.rng.normal()
        s.rng.bit_generator.state = s.saved
        return x * first + second + (s.bits.random_raw(1) % 7)

    return five_calls(jit(f)), str(s.saved), s.rng.random()


def blas_in_place(jit):
    daxpy, total = pytest.importorskip("scipy.linalg.blas").daxpy, np.zeros(3)

    def f(x):
        daxpy(x, total)
        daxpy(X, total)
        return total.sum()

    return five_calls(jit(f)), total


def c_in_place(jit):
    clear = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t)(
        ctypes.cast(ctypes.memset, ctypes.c_void_p).value
    )
    clear.argtypes, numbers = [np.ctypeslib.ndpointer(float), ctypes.c_int, ctypes.c_size_t], np.ones(3)

    def f(x):
        clear(numbers, 0, 8)
        return x @ numbers

    return five_calls(jit(f)), numbers


def bootstrap(jit):
    table = pytest.importorskip("pandas").Series(np.arange(20.0))
    np.random.seed(0)

    def f(x):
        total = np.random.rand()
        for _ in range(12):
            total += x @ table.sample(3).to_numpy()
        return total

    return five_calls(jit(f)), np.random.rand()


def subclass_test(jit):
    f = jit(lambda s: X * (2 if isinstance(s.a, Scaled) else 1))
    return [f(SimpleNamespace(a=a)) for a in (X, X.view(Scaled), X)]


@pytest.mark.parametrize(
    "scenario",
    [
        enum_value,
        callbacks_of_the_standard_library,
        class_data_in_a_format,
        overridden_hook,
        conversions,
        generator_state,
        blas_in_place,
        c_in_place,
        bootstrap,
        subclass_test,
    ],
)
def test_it_does_what_python_does(scenario, same_story):
    same_story(scenario)


def test_any_function_that_takes_a_file_reads_it_at_each_call(tmp_path):
    sparse, path = pytest.importorskip("scipy.sparse"), str(tmp_path / "a.npz")
    f = lt.jit(lambda x: sparse.load_npz(path) @ x)
    for k in (1, 2):
        sparse.save_npz(path, sparse.csr_array(np.eye(3) * k))
        assert f(X).tolist() == (X * k).tolist()


def into_a_file(s, x):
    np.load(s.path, mmap_mode="r+")[:] = x


def through_a_view(s, x):
    np.lib.stride_tricks.as_strided(s.a, (3,), (8,))[:] = x


def behind_a_view(s, x):
    view = np.require(s.a, float)
    s.a += x
    return view


def with_a_finaliser(s, x):
    class Counted:
        def __del__(self):
            s.count += 1

    Counted()


class Mode:
    pass


def into_a_field(s, x):
    s.records["mass"] += x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (into_a_file, "only a copy of what load gives"),
        (through_a_view, "as_strided gives a view"),
        (behind_a_view, "require gives a view"),
        (with_a_finaliser, "Counted.__del__"),
        (into_a_field, "structured array"),
        (lambda s, x: setattr(into_a_field, "__defaults__", (x,)), "assign to the attribute __defaults__"),
        (lambda s, x: setattr(s.mode, "__class__", Mode), "assign to the attribute __class__"),
        (lambda s, x: warnings.simplefilter("error"), "turn them into errors"),
        (lambda s, x: warnings.catch_warnings(record=True), "record warnings"),
        (lambda s, x: s.a.ctypes.data, "no fixed address"),
        (lambda s, x: getattr(s.scaled, "rate", 1.0), "only the numbers of s.scaled"),
        (lambda s, x: x.rate, "only the numbers of the argument 'x'"),
        (lambda s, x: setattr(s.scaled, "other", 1.0), "only the numbers of s.scaled"),
        (lambda s, x: np.random.default_rng(s.seeds.spawn(1)[0]), "SeedSequence.spawn"),
        (lambda s, x: np.random.default_rng(np.random.SeedSequence(1)), "only with numbers"),
    ],
)
def test_what_is_out_of_reach_names_the_line(function, message, tmp_path):
    s = SimpleNamespace(path=str(tmp_path / "a.npy"), a=np.zeros(3), scaled=X.view(Scaled), count=0)
    s.mode = Mode()
    s.records, s.seeds, s.scaled.rate = np.zeros(3, [("mass", float)]), np.random.SeedSequence(0), 2.0
    np.save(s.path, X)
    with pytest.raises(lt.errors.Refusal, match=rf"test_library_calls.py:\d+: .*{message}"):
        lt.jit(function)(s, s.scaled)


def test_a_lambda_whose_code_is_reloaded_is_traced_again():
    settings = SimpleNamespace(act=lambda x: x + 1, new=lambda x: x * 5)
    compiled = lt.jit(lambda x: settings.act(x))
    assert compiled(2.0) == 3
    settings.act.__code__ = settings.new.__code__
    assert compiled(2.0) == 10


def test_loggers_of_the_users_own_classes_log_at_each_call():
    class Tagged(logging.LoggerAdapter):
        def process(self, message, options):
            return f"[{self.tag}] {message}", options

    class Metrics(logging.Logger):
        def metric(self, value):
            self.info("metric %.1f", value)

    logger = Metrics("metrics")
    logger.addHandler(logging.StreamHandler(output := io.StringIO()))
    adapter = Tagged(logger, {})

    @lt.jit
    def step(x):
        adapter.warning("at %s", x)
        logger.metric(x * 2)
        return x

    for adapter.tag, x in ("a", 1.0), ("b", 2.0):
        step(x)
    assert output.getvalue().splitlines() == ["[a] at 1.0", "metric 2.0", "[b] at 2.0", "metric 4.0"]


def test_the_rows_of_a_table_are_refused_with_the_way_to_its_numbers():
    table = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0]})
    with pytest.raises(lt.LazyTensorError, match=r"(?s)itertuples.*to_numpy"):
        lt.jit(lambda x: sum(row.a * x for row in table.itertuples()))(1.0)
