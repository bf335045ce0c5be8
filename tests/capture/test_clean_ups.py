"""`finally` and `with` do their work, and hear of the exception, when a run fails within them."""

import contextlib
import io
import os
import pathlib
import sqlite3
import sys
import threading
import types

import numpy as np
import pytest

import lazytensor as lt

TABLE = np.arange(4.0)


@pytest.fixture(autouse=True, params=["numpy", "c"])
def backend(on_numpy, monkeypatch, request, tmp_path):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)
    monkeypatch.chdir(tmp_path)


def raises(x):
    if x < 0:
        raise ValueError("negative")
    return x


def overflows(x):
    with np.errstate(over="raise"):
        return np.exp(-1000 * x)


def removes(x):
    if x < 0:
        os.remove("missing")
    return x


FAILING = [
    raises,
    overflows,
    removes,
    lambda x: np.linalg.cholesky(np.eye(2) * x)[0, 0],
    lambda x: TABLE[int(9 * (x < 0))],
]


def outcomes(function):
    """Of a good call, a bad one and a good one."""
    found = []
    for x in (1.0, -1.0, 2.0):
        try:
            found.append(float(function(x)))
        except (ValueError, IndexError, ArithmeticError, OSError) as error:
            found.append(type(error).__name__)
    return found


@pytest.mark.parametrize("is_handled", [False, True])
@pytest.mark.parametrize("work", FAILING)
def test_a_transaction_is_rolled_back(same_story, work, is_handled):
    def scenario(jit):
        def record(x):
            with database:
                database.execute("insert into results values (?)", (float(x),))
                return work(x)

        def handled(x):
            try:
                return record(x)
            except Exception:
                return -7.0

        with contextlib.closing(database := sqlite3.connect(":memory:")):
            database.execute("create table results (value)")
            found = outcomes(jit(handled if is_handled else record))
            return found, database.execute("select * from results").fetchall()

    same_story(scenario)


@pytest.mark.parametrize("work", FAILING)
def test_managers_are_left(work, tmp_path):
    lock, stream = threading.Lock(), sys.stdout
    os.mkdir("inner")

    def inside(x):
        with lock, contextlib.chdir("inner"), contextlib.redirect_stdout(io.StringIO()):
            print("noise")
            return work(x)

    assert outcomes(lt.jit(inside)) == outcomes(inside)
    assert not lock.locked() and sys.stdout is stream and os.path.samefile(".", tmp_path)


class Announced:
    def __enter__(self):
        print("start")

    def __exit__(self, *_):
        print("end")


@contextlib.contextmanager
def announced():
    try:
        yield
    finally:
        print("end")


@pytest.mark.parametrize("manager", [Announced, announced, contextlib.nullcontext])
@pytest.mark.parametrize("work", FAILING)
def test_a_clean_ups_effects_are_made(same_story, capsys, work, manager):
    def job(x):
        try:
            with manager():
                return work(x)
        finally:
            print("cleaned up after", x)

    same_story(lambda jit: (outcomes(jit(job)), capsys.readouterr().out))


def test_a_checkpoint_has_the_state_at_the_failure(same_story):
    def scenario(jit):
        state = {"u": np.ones(2), "steps": 0}

        def run(growth):
            try:
                with np.errstate(over="raise"):
                    for _ in range(20):
                        state["u"] = state["u"] * growth
                        state["steps"] += 1
            finally:
                np.save("steps.npy", state["steps"])

        (run := jit(run))(1.01)
        with pytest.raises(FloatingPointError):
            run(1e30)
        return state, np.load("steps.npy")

    same_story(scenario)


def test_a_handler_raises_the_very_exception_again(same_story):
    def job(x):
        try:
            os.getcwd()
            return removes(raises(x + 5) - 5)
        except (OSError, ValueError):
            print("failed")
            raise

    same_story(lambda jit: outcomes(jit(job)))


class Forgiving:
    def __enter__(self):
        pass

    def __exit__(self, kind, error, _):
        if kind:
            print(kind.__name__)
        return kind is not None and issubclass(kind, OSError)


def forgiven(x):
    with Forgiving():
        return removes(x)
    return 7.0


def inspected(x):
    try:
        return removes(x)
    except Exception as error:
        print(type(error).__name__, repr(error), error.args[0], getattr(error, "other", None))
        tests = isinstance(error, OSError), type(error) is KeyError, error.errno == 2, hasattr(error, "other")
        return x * (tests[0] + 2 * tests[1] + 4 * tests[2] + 8 * tests[3])


def passed_on(x):
    try:
        try:
            return removes(x)
        except Exception:
            raise
    except FileNotFoundError:
        return 7.0


@pytest.mark.parametrize("job", [forgiven, inspected, passed_on])
def test_a_handler_sees_a_host_calls_own_class(same_story, capsys, job):
    same_story(lambda jit: (outcomes(jit(job)), capsys.readouterr().out))


@pytest.mark.parametrize("is_sure", [False, True])
def test_an_exception_holds_the_runs_own_objects(is_sure):
    @lt.jit
    def check(x):
        if is_sure or x > 0:
            raise ValueError(f"{pathlib.Path('a')} {x}", types.SimpleNamespace(twice=2 * x))

    for x in (1.0, 2.0):
        with pytest.raises(ValueError) as caught:
            check(x)
        assert caught.value.args == (f"a {x}", types.SimpleNamespace(twice=2 * x))


def test_a_lock_and_a_file_together():
    lock = threading.Lock()

    @lt.jit
    def save(x):
        with lock, open("out.txt", "w") as file:
            file.write(f"{x}")

    save(1.5)
    assert not lock.locked() and np.loadtxt("out.txt") == 1.5


def test_a_row_out_of_range_is_caught(agrees):
    def total(rows, at):
        try:
            return rows[at].sum()
        except IndexError:
            return np.float64(-1)

    agrees(total, (np.eye(2), np.int64(1)), (np.eye(2), np.int64(4)))
