"""What a call that fails leaves of its writes to outer state."""

import contextlib
import io
import logging
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def index(s, x, k):
    s.calls += 1
    y = x[k]
    s.last = y
    return y


def in_a_loop(s, x, k):
    for i in range(40):
        s.calls += 1
        s.log.append(x[i * k // 39])
    return x.sum()


def singular(s, x, k):
    s.last = x[0] + k
    y = np.linalg.solve(np.diag(x - k + 2), x)
    s.log.append(y)
    return y.sum()


def invalid(s, x, k):
    s.calls += 1
    with np.errstate(invalid="raise"):
        s.last = np.sqrt(x - k + 2).sum()
    return s.last


def with_a_clean_up(s, x, k):
    try:
        s.last = x[k]
    finally:
        s.calls += 1
    return s.last


def with_prints(s, x, k):
    print("before", k)
    logging.getLogger("nobody").debug("%s", x.sum())
    s.calls += 1
    y = x[k]
    print("after", y)
    return y


def in_a_branch(s, x, k):
    s.calls += 1
    return {}["missing"] if k > 2 else x.sum()


def while_tracing(s, x, k):
    s.calls += 1
    s.log.append(x * k)
    print(k)
    return x[5]


def in_a_body(s, x, k):
    def body(i, total):
        s.calls += 1
        return total + x[i * k // 4]

    return lt.fori_loop(0, 5, body, 0.0)


def before_any_write(s, x, k):
    s.counts[k] += 1
    s.calls += 1
    return x.sum()


def into_an_array(s, x, k):
    s.counts[0] += 1
    s.counts[1] += x[k]
    s.counts[2] += 1
    return x.sum()


def story(function, transform):
    s, seen = SimpleNamespace(calls=0, last=0.0, log=[], counts=np.zeros(3)), []
    compiled = transform(lambda x, k: function(s, x, k))
    for k in (1, 2, 4, 1, 4):
        with contextlib.redirect_stdout(printed := io.StringIO()):
            try:
                compiled(X, np.int64(k))
            except (LookupError, np.linalg.LinAlgError, FloatingPointError) as error:
                seen.append(type(error).__name__)
        seen.append([s.calls, s.last, list(s.log), s.counts.copy(), printed.getvalue()])
    return seen


@pytest.mark.parametrize("transform", [lt.jit, lt.value_and_grad])
@pytest.mark.parametrize(
    "function",
    [
        index,
        in_a_loop,
        singular,
        invalid,
        with_a_clean_up,
        with_prints,
        in_a_branch,
        while_tracing,
        before_any_write,
        into_an_array,
    ],
)
def test_earlier_writes_are_kept(function, transform, same_story):
    same_story(lambda jit: story(function, transform if jit is lt.jit else jit))


def after_a_draw(s, x, k):
    s.last = s.rng.normal()
    return x[k]


def after_a_write_in_place(s, x, k):
    s.large[0] += 1
    return x[k]


def in_a_lane(s, x, k):
    s.last += 1
    return lt.vmap(lambda i: x[i])(np.arange(2) * k)


@pytest.mark.parametrize("function", [after_a_draw, after_a_write_in_place, in_a_lane, in_a_body])
def test_a_run_that_cannot_be_repeated_says_what_it_lost(function):
    s = SimpleNamespace(calls=0, last=0.0, large=np.zeros(5000), rng=np.random.default_rng(0))
    compiled = lt.jit(function)
    compiled(s, X, np.int64(1))
    with pytest.raises(lt.LazyTensorError, match=r"(?s)IndexError.*lost an earlier write to s\.") as caught:
        compiled(s, X, np.int64(4))
    assert isinstance(caught.value.__cause__, IndexError)


def histogram(counts, bins):
    counts[0] += 10
    for at in bins:
        counts[at] += 1
    counts *= 2


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_an_argument_keeps_its_earlier_writes(dtype, same_story):
    def scenario(jit):
        compiled, counts, seen = jit(histogram), np.zeros(4, dtype), []
        for bad in (9, 1, 2, 9, 3):
            try:
                compiled(counts, np.array([1, 2] * 6 + [bad, 3]))
            except IndexError:
                seen.append("IndexError")
            seen.append(counts.tolist())
        return seen

    same_story(scenario)


def counted_logarithm(s, x):
    s.calls += 1
    x = np.sqrt(x * x + 1)
    s.last = x.sum()
    x = np.log(x - s.shift)
    s.last = x.sum()
    return x


def test_the_writes_before_a_nan_are_kept(same_story):
    def scenario(jit):
        compiled, s, seen = jit(counted_logarithm), SimpleNamespace(calls=0, last=0.0, shift=0.0), []
        for s.shift in (0.5, 99.0, 0.25):
            with np.errstate(all="raise"), contextlib.suppress(FloatingPointError):
                compiled(s, X)
            seen.append((s.calls, round(s.last, 10)))
        return seen

    same_story(scenario)


def test_a_large_argument_says_what_it_lost():
    compiled, counts = lt.jit(histogram), np.zeros(5000)
    compiled(counts, np.arange(20))
    with pytest.raises(IndexError, match="writes to its argument 'counts' may have stopped"):
        compiled(counts, np.arange(20) * 1000)


def test_a_loop_outside_any_trace_says_what_it_lost():
    with pytest.raises(lt.LazyTensorError, match="lost an earlier write"):
        in_a_body(SimpleNamespace(calls=0), lt.asarray(X), 4)


def test_the_advised_handler_keeps_those_writes(same_story):
    def step(s, x, k):
        s.last = rng.normal()
        s.counts[0] += 1
        try:
            return x[k]
        except IndexError:
            raise

    def scenario(jit):
        rng.bit_generator.state = start
        return story(step, jit)

    rng = np.random.default_rng(0)
    start = rng.bit_generator.state
    same_story(scenario)


def test_a_failure_leaves_the_trace_alone():
    s = SimpleNamespace(calls=0, last=0.0)
    compiled = lt.jit(index)
    compiled(s, X, np.int64(1))
    with pytest.raises(IndexError):
        compiled(s, X, np.int64(4))
    assert compiled(s, X, np.int64(2)) == 3 and compiled.trace_count == 1


def test_a_loop_that_python_runs_raises_after_the_earlier_writes():
    def f(x, y):
        y[:] = 1.5
        for limit in (x[0], 10):
            for _ in range(10):
                if limit > 1:
                    raise KeyError("gone")

    y = np.zeros(3)
    with pytest.raises(KeyError):
        lt.jit(f)(np.zeros(2), y)
    assert y.tolist() == [1.5] * 3


def test_a_variable_keeps_its_write_when_the_run_fails():
    calls = 0

    @lt.jit
    def pick(x, at):
        nonlocal calls
        calls += 1
        return x[at]

    pick(np.ones(3), np.int64(0))
    with pytest.raises(IndexError):
        pick(np.ones(3), np.int64(5))
    assert calls == 2


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("factorise", [np.linalg.cholesky, np.linalg.inv])
def test_a_factorisation_that_only_validates_raises(factorise, backend, monkeypatch):
    @lt.jit
    def accept(matrix):
        factorise(matrix)
        state["matrix"] = matrix.copy()

    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    state = {}
    accept(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        accept(np.zeros((2, 2)))
    assert state["matrix"].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("fail", [np.linalg.cholesky, lambda x: x[5 - 5 * int(x[0, 0])]])
def test_no_file_is_written_after_a_failure(fail, backend, monkeypatch, tmp_path):
    @lt.jit
    def checkpoint(matrix):
        found = fail(matrix)
        np.save(path, matrix)
        return found

    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    path = tmp_path / "checkpoint.npy"
    checkpoint(np.eye(2))
    with pytest.raises((np.linalg.LinAlgError, IndexError)):
        checkpoint(np.zeros((2, 2)))
    assert np.load(path).tolist() == [[1, 0], [0, 1]]
