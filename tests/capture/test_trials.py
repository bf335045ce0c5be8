"""The trial of a host call while tracing does not repeat that call's effect."""

import codecs
import ctypes
import gzip
import io
import itertools
import os
import queue
import sqlite3

import numpy as np
import pytest

import lazytensor as lt

qmc = pytest.importorskip("scipy.stats.qmc")
X = np.array([1.0, 2.0])


@pytest.fixture(autouse=True, params=["numpy", "c"])
def backend(on_numpy, monkeypatch, request):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)


def filled(kind=queue.Queue):
    items = kind()
    for item in range(20):
        items.put(float(item))
    return items


def takes_items(jit):
    items, others = filled(), filled(queue.SimpleQueue)
    f = jit(lambda x: x + items.get() - 2 * items.get() + 5 * others.get())
    return [f(X), f(X), f(X[:1]), items.qsize(), others.qsize()]


def drains_a_queue(jit):
    def f(x):
        while not items.empty():
            x = x * 0.5 + items.get()
        return x

    items = filled()
    return [jit(f)(X), items.qsize()]


def reads_a_pipe(jit):
    source, sink = os.pipe()
    os.write(sink, bytes(range(9)))
    f = jit(lambda x: x + int.from_bytes(os.read(source, 1)))
    found = [f(X), f(X), os.read(source, 1)]
    os.close(source), os.close(sink)
    return found


def inserts_rows(jit):
    def f(x):
        return x + base.execute("insert into t values (?)", (float(x.sum()),)).lastrowid

    base, f = sqlite3.connect(":memory:"), jit(f)
    base.execute("create table t(a)")
    found = [f(X), f(X * 2), base.execute("select * from t").fetchall()]
    base.close()
    return found


def reads_what_it_has_just_changed(jit):
    def f(x):
        base.execute("insert into t values (1)")
        return x + base.execute("select count(*) from t").fetchone()[0]

    base, f = sqlite3.connect(":memory:"), jit(f)
    base.execute("create table t(a)")
    found = [f(X), f(X)]
    base.close()
    return found


def samples_with_its_own_generator(jit):
    sampler = qmc.LatinHypercube(2, seed=1)
    f = jit(lambda x: x + sampler.random(3)[0])
    return [f(X), f(X), f(X), sampler.num_generated]


@pytest.mark.parametrize(
    "scenario",
    [
        takes_items,
        drains_a_queue,
        reads_a_pipe,
        inserts_rows,
        reads_what_it_has_just_changed,
        samples_with_its_own_generator,
    ],
)
def test_each_call_is_made_once(scenario, same_story):
    same_story(scenario)


def test_a_loop_takes_each_item_once():
    items = filled()
    assert lt.fori_loop(0, 4, lambda i, total: total + items.get(), np.float64(0)) == 0 + 1 + 2 + 3
    assert items.qsize() == 16


def test_an_item_taken_for_a_branch_that_is_skipped_is_an_error():
    items = filled()
    f = lt.jit(lambda x: x + items.get() if x[0] < 0 else x)
    with pytest.raises(lt.LazyTensorError, match="has no item to show while it is traced"):
        f(X)
    assert items.qsize() == filled().qsize()


def test_a_trial_does_not_stand_in_for_a_later_call(tmp_path):
    (path := tmp_path / "file").write_text("a")
    f = lt.jit(lambda x: x + os.path.getsize(path) if x[0] < 0 else x)
    f(X)
    f.program(-X[:1])
    path.write_text("abc")
    assert f(-X).tolist() == [2, 1]
    assert f(-X[:1]).tolist() == [2]


@pytest.mark.parametrize("sampler", [qmc.LatinHypercube, qmc.Sobol])
def test_a_sampler_with_no_seed_differs_at_each_call(sampler):
    f = lt.jit(lambda x: x + sampler(2).random(2)[0])
    assert not np.array_equal(f(X), f(X))


@pytest.mark.parametrize("opener", [open, lambda path, mode: path.open(mode), gzip.open])
def test_a_branch_that_is_skipped_empties_no_file(opener, tmp_path):
    def f(x):
        if x[0] < 0:
            with opener(path, "wt") as file:
                file.write(f"{x[0]}")

    (path := tmp_path / "best").write_text("kept")
    f = lt.jit(f)
    f(X)
    assert path.read_text() == "kept"
    f(-X)
    with opener(path, "rt") as file:
        assert file.read() == "-1.0"


def test_a_branch_that_is_skipped_fits_no_model():
    model = pytest.importorskip("sklearn.linear_model").LinearRegression()

    def f(x):
        if x[0] < 0:
            model.fit(np.eye(2), x)

    lt.jit(f)(X)
    assert not hasattr(model, "coef_")


def test_a_call_that_fails_at_first_may_succeed_later(tmp_path):
    def f(x):
        try:
            with open(path) as file:
                return x * float(file.read())
        except OSError:
            return x

    path, f = tmp_path / "rate", lt.jit(f)
    found = [f(X)[0]]
    path.write_text("3")
    found.append(f(X)[0])
    path.unlink()
    assert [*found, f(X)[0]] == [1, 3, 1]


def fails_at_some_steps(jit):
    def f(clouds):
        areas = np.zeros(len(clouds))
        for at, cloud in enumerate(clouds):
            try:
                areas[at] = spatial.ConvexHull(cloud).volume
            except spatial.QhullError:
                areas[at] = -1
        return areas

    spatial, clouds = pytest.importorskip("scipy.spatial"), np.random.default_rng(0).random((2, 10, 5, 2))
    clouds[0, 0] = clouds[1, 3] = 0
    return [jit(f)(each) for each in clouds]


def removes_a_missing_file(jit):
    def f(x):
        try:
            os.remove(os.path.join(os.path.dirname(__file__), "missing"))
        except FileNotFoundError:
            return -x
        return x

    return jit(f)(X)


@pytest.mark.parametrize("scenario", [fails_at_some_steps, removes_a_missing_file])
def test_a_handler_catches_each_failure(scenario, same_story):
    same_story(scenario)


def test_an_outer_iterator_gives_its_next_items(same_story):
    def story(jit):
        rng, numbers, buffers = np.random.default_rng(0), itertools.count(), [np.zeros(2), np.ones(2)]
        batches, turns = (rng.random(2) for _ in range(99)), itertools.cycle(buffers)

        @jit
        def step(w):
            next(numbers)
            w = w + next(turns)
            for _ in range(12):
                w = w / 2 + next(batches) * next(numbers)
            return w

        return [step(np.ones(2)) for _ in range(3)], next(numbers), rng.random()

    same_story(story)


def test_an_item_that_a_trial_has_lost_raises():
    numbers = itertools.count()
    with pytest.raises(lt.LazyTensorError, match="took an item when it was traced"):
        lt.jit(lambda x: next(numbers) if x > 0 else -1)(-1.0)


def test_a_callback_acts_once_in_the_first_call(same_story, capsys):
    minimize = pytest.importorskip("scipy.optimize").minimize

    def story(jit):
        rng, seen = np.random.default_rng(0), []

        def show(point):
            seen.append(rng.random())
            print(len(seen))

        @jit
        def fit(y):
            return minimize(lambda m: np.sum((m - y) ** 4), [0.0], callback=show).x

        return [fit(np.arange(3.0) + k) for k in range(2)], seen, capsys.readouterr().out

    same_story(story)


@pytest.mark.parametrize("before", ["seeds", "writes"])
def test_a_c_librarys_state_moves_once(same_story, before):
    library = ctypes.CDLL(None)
    library.memset.argtypes = [np.ctypeslib.ndpointer(float), ctypes.c_int, ctypes.c_size_t]
    library.memset.restype = None

    def scenario(jit):
        numbers = np.ones(3)

        def step(x):
            if before == "seeds":
                library.srand48(7)  # which needs no trial, so the next call's could not count
            else:
                library.memset(numbers, 0, 8)
            return library.rand() * x

        library.srand(1)
        compiled = jit(step)
        return [compiled(1.0) for _ in range(3)]

    same_story(scenario)


@pytest.mark.parametrize("opener", [gzip.open, codecs.open])
def test_a_file_with_a_buffer_of_its_own_loses_no_row(same_story, tmp_path, opener):
    np.savetxt(path := tmp_path / ("rows.gz" if opener is gzip.open else "rows"), np.arange(20.0))

    def scenario(jit):
        with opener(path, "rt" if opener is gzip.open else "r", encoding="utf-8") as file:
            block = jit(lambda x: x * np.loadtxt(file, max_rows=2))
            return [block(x) for x in (1.0, 1.0, X, X)]

    same_story(scenario)


class Source:
    def __init__(self):
        self.file, self.taken = io.StringIO("".join(f"{k * k}\n" for k in range(20))), 0

    def counts(self):
        yield from map(float, itertools.count())

    def numbered_lines(self):
        for number, line in enumerate(self.file):
            yield number + float(line)


@pytest.mark.parametrize("items", [Source.counts, Source.numbered_lines, lambda x: map(float, x.file)])
def test_an_iterator_that_leads_to_a_file_loses_no_item(same_story, items):
    def scenario(jit):
        stream, state = items(Source()), {"rate": 1.0}

        @jit
        def step():
            state["rate"] *= 0.5
            return next(stream)

        return [float(step()) for _ in range(5)]

    same_story(scenario)


def test_a_slice_of_a_file_whose_header_was_skipped(same_story, tmp_path):
    np.savetxt(path := tmp_path / "rows", np.arange(20.0), header="values")

    def scenario(jit):
        chunk = jit(lambda file, x: x * np.genfromtxt(itertools.islice(file, 2)))
        with open(path) as file:
            next(file)
            return [chunk(file, 1.0) for _ in range(3)]

    same_story(scenario)


def test_an_arrays_bytes_reach_a_file():
    file = io.BytesIO()
    write = lt.jit(lambda x: file.write((2 * x).tobytes()))
    assert [write(X), write(-X)] == [16, 16]
    assert np.frombuffer(file.getvalue()).tolist() == [2, 4, -2, -4]


def test_a_host_call_refuses_a_generator_of_the_compiled_code():
    with pytest.raises(lt.LazyTensorError, match="Give it a list"):
        lt.jit(lambda x: x * np.loadtxt(f"{k}" for k in range(2)))(1.0)
