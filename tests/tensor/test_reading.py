"""Reading lazy arrays on the way: the work that it takes, and what it does to gradients and shared memory."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.tensor import history, kept

POINTS = np.random.default_rng(0).normal(size=(40, 3))


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The graphs that lazy arrays have run."""
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "auto")
    graphs, compute = [], kept.compute
    monkeypatch.setattr(kept, "compute", lambda graph: graphs.append(graph) or compute(graph))
    return graphs


def newton(array, steps):
    x = array(np.linspace(1, 2, 20))
    for _ in range(steps):
        x = 0.5 * (x + 2 / x)
        assert (x * x - 2).max() < 9
    return x


def conjugate_gradients(array, steps):
    d, r = array(np.linspace(1, 100, 200)), array(np.ones(200)).copy()
    x, p, old = r * 0, r.copy(), r @ r
    for _ in range(steps):
        rate = old / (p @ (d * p))
        x = x + rate * p
        r -= rate * d * p
        new = r @ r
        assert new > 0
        p, old = r + new / old * p, new
    return x


def k_means(array, steps):
    points = array(POINTS)
    centres = points[:3]
    for _ in range(steps):
        members = (((points[:, None] - centres) ** 2).sum(-1).argmin(1)[:, None] == np.arange(3)) * 1.0
        old, centres = centres, members.T @ points / members.sum(0)[:, None]
        assert abs(old - centres).max() < 9
    return centres


def log_read_afterwards(array, steps):
    x, log = array(POINTS), []
    for _ in range(steps):
        x = np.cos(x).T
        log.append(x.sum())
        assert x[0, 0] < 9
    return [float(total) for total in log]


def bubble_sort(array, steps):
    x = array(POINTS[:, 0]).copy()
    for i in range(steps):
        if x[i] > x[i + 1]:
            x[i], x[i + 1] = x[i + 1], x[i]
    return x


@pytest.mark.parametrize("array", [lt.asarray, lt.from_dlpack])
@pytest.mark.parametrize("loop", [newton, conjugate_gradients, k_means, log_read_afterwards, bubble_sort])
def test_a_step_does_not_repeat_the_earlier_ones(runs, loop, array):
    assert_allclose(np.asarray(loop(array, 36)), loop(np.array, 36), atol=1e-6)
    assert max(len(graph.nodes) for graph in runs) < 70


def test_large_steps_repeat_one_compiled_structure(runs):
    x = lt.asarray(np.linspace(1, 2, 20_000))
    for _ in range(12):
        x = 0.5 * (x + 2 / x)
        assert x.max() < 9
    assert len({tuple(node.op for node in graph.nodes) for graph in runs[2:]}) == 1
    assert_allclose(x, math.sqrt(2))
    assert len(runs) == 12


def test_earlier_steps_give_up_their_values(runs):
    x = lt.asarray(np.ones(16_000))
    tracemalloc.start()
    for _ in range(100):
        x = np.cos(x)
        assert x.max() < 9
        runs.clear()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.nbytes


@pytest.mark.parametrize("parts", [iter, list, lambda y: y[::-1][::-1]])
def test_elements_are_read_from_one_sort(runs, parts):
    elements = parts(np.sort(lt.asarray(POINTS[:, 0])))
    assert [float(element) for element in elements] == sorted(POINTS[:, 0])
    assert len(runs) <= 2


def test_cheap_and_stretched_intermediates_stay_fused(runs):
    a = lt.asarray(POINTS[:, 0])
    product, pairs = a * a, np.sort(a)[:, None] - a
    lt.evaluate(product + a, pairs.max())
    assert [len(graph.outputs) for graph in runs] == [2]


def test_a_kept_value_follows_shared_memory():
    data = np.array([3.0, 1.0, 2.0])
    x = lt.from_dlpack(data)
    y, tail = np.sort(x), x[1:]
    for _ in range(5):
        assert [float(y[0]) for _ in range(3)] == [data.min()] * 3
        assert tail.tolist() == data[1:].tolist()
        data += 1


def test_gradients_pass_through_kept_values():
    x = start = lt.asarray(0.3)
    value, slope = 0.3, 1.0
    for _ in range(10):
        x, value, slope = 1.5 * np.sin(x), 1.5 * math.sin(value), slope * 1.5 * math.cos(value)
        assert x < 9
    assert_allclose(lt.gradients(x, start), slope)


def by_program(x):
    row = lt.placeholder(2)
    return lt.compile([row], row @ x)(np.ones(2))


@pytest.mark.parametrize(
    "term",
    [
        lambda x: lt.sum(lt.vmap(lambda row: row @ x)(np.ones((1, 2)))),
        lambda x: lt.fori_loop(0, 1, lambda i, total: total + x.sum(), 0.0),
        lambda x: lt.scan(lambda total, row: (total + row @ x, None), 0.0, np.eye(2))[0],
        lambda x: lt.cond(np.True_, lambda: x.sum(), lambda: x.prod()),
        lambda x: lt.jit(lambda row: row @ x)(np.ones(2)),
        lambda x: lt.grad(lambda scale: scale * x.sum())(3.0),
        by_program,
    ],
)
def test_the_result_of_a_transform_leads_back_to_its_closure(term):
    x = lt.asarray([1.0, 2.0])
    for y in (x.sum() + term(x), term(x) + x.sum()):
        assert lt.gradients(y, x).tolist() == [2, 2]


def through_a_buffer(x):
    buffer = np.zeros(2)
    buffer[0] = float(x[0])
    return (x * buffer).sum()


def through_a_large_buffer(x):
    buffer = np.zeros((9000, 2))
    buffer[0] = float(x[0])
    return (x * buffer).sum()


def equal_to_a_variable(x):
    one = 1.0
    return x[1] * float(x[0]) * one


def evaluated_again(x):
    term = lt.asarray(x.tolist()).sum()
    term.numpy()
    return term


def evaluated_beside_constants(count):
    def term(x):
        constants = np.arange(count) + 1.0
        total = lt.asarray(1.0) * float(x[0])
        for at in range(count):
            total = total * constants[at : at + 1]
        total.numpy()
        return total.sum()

    return term


def written_by(write):
    def term(x):
        write(buffer := np.zeros(2), x)
        return buffer.sum()

    return term


def add_to(buffer, x):
    buffer += x


def in_a_body(x):
    scale = x[0].item()
    return lt.jit(lambda a: lt.fori_loop(0, 2, lambda i, total: total * scale, a))(x[1])


@pytest.mark.parametrize(
    "term",
    [
        lambda x: np.mean([x[0], x[1]]) * 2,
        lambda x: np.array([x[0], x[1]]).sum(),
        lambda x: math.exp(x[0]),
        lambda x: lt.sum(np.outer(x.numpy(), POINTS)),
        lambda x: lt.constant(lt.evaluate(x * x)[0]).sum(),
        lambda x: np.from_dlpack(x).sum(),
        lambda x: lt.vmap(lambda row: row @ x)(np.ones((1, 2))).sum(),
        through_a_buffer,
        through_a_large_buffer,
        equal_to_a_variable,
        evaluated_again,
        in_a_body,
        evaluated_beside_constants(1),
        evaluated_beside_constants(40),
        written_by(add_to),
        written_by(lt.jit(add_to)),
        written_by(lambda buffer, x: np.add.at(buffer, [0, 0], x)),
        lambda x: lt.full(3, float(x[0])).sum(),
        lambda x: lt.linspace(0, float(x[0]), 3).sum(),
        lambda x: lt.arange(x[0], 5.5).sum(),
        lambda x: lt.arange(0, 3, float(x[1])).sum(),
        lambda x: np.linalg.norm(lt.asarray([1.0, 2.0]), float(x.sum())),
    ],
)
def test_a_number_that_may_have_come_back_is_refused(term):
    x = lt.asarray([1.0, 2.0])
    with pytest.raises(lt.LazyTensorError, match=r"left as a .* at test_reading\.py:\d+.*stop_gradient"):
        lt.gradients(x.sum() + term(x), x)


def test_constants_are_not_refused():
    x, rate, table = lt.asarray([1.0, 2.0]), math.sqrt(4), np.ones((9000, 2))
    assert float(x.sum()) == 3
    y = rate * (POINTS[:1, :2] @ x).sum() * 0.5 + int(x[1]) * x[0] + (table[:2] @ x).sum()
    y += np.maximum(lt.full(2, -np.inf), lt.zeros(2) * lt.linspace(0, rate, 2) * lt.arange(0.5, 2)).sum()
    assert_allclose(lt.gradients(y, x), POINTS[0, :2] + [4, 2])


def test_a_value_read_through_stop_gradient_is_a_constant():
    x = lt.asarray([1.0, 2.0])
    assert lt.gradients(float(lt.stop_gradient(x[1])) * x.sum(), x).tolist() == [2, 2]


@pytest.mark.parametrize("limit", [2048, 128])
def test_a_training_loop_may_log_and_test_anything(runs, monkeypatch, limit):
    monkeypatch.setattr(history, "MAX_PENDING_DEPTH", limit)

    def train(w, slope):
        velocity, log = w * 0, []
        for step in range(40):
            batch = POINTS[np.arange(step, step + 8) % 40]
            loss = ((batch @ w - 1) ** 2).mean() / (1 + 0.01 * step)
            velocity = 0.9 * velocity + slope(loss, w, batch, step)
            w = w - 0.01 * velocity
            log += [float(loss), float(np.linalg.norm(w)), float(((POINTS @ w - 1) ** 2).mean())]
        return log

    expected = train(np.ones(3), lambda _, w, x, step: x.T @ (x @ w - 1) / 4 / (1 + 0.01 * step))
    assert_allclose(train(lt.ones(3), lambda loss, w, *_: lt.gradients(loss, w)), expected)
    assert max(len(graph.nodes) for graph in runs) < 100


def test_gradients_accumulate_over_logged_batches():
    w, total = lt.ones(3), 0
    for row in range(5):
        loss = (POINTS[[row]] @ w).sum()
        total = total + lt.gradients(loss, w)
        assert float(loss) == pytest.approx(POINTS[row].sum())
    assert_allclose(total, POINTS[:5].sum(0))


@pytest.fixture(params=["from_dlpack", "as_tensor", "from_numpy"])
def borrow(request):
    torch = pytest.importorskip("torch")
    if request.param == "from_numpy":
        return lambda x: torch.from_numpy(np.asarray(x, copy=False))
    return getattr(torch, request.param)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("make", [lt.asarray, lambda a: lt.asarray(a) + 0, lambda a: lt.arange(4.0)])
def test_a_consumers_write_is_a_write_at_that_moment(borrow, make):
    x = make(np.arange(4.0))
    before, twin, view = x * 10, x.copy(), x[2:]
    jitted, p = lt.jit(lambda a: a + x), lt.placeholder(4)
    program = lt.compile([p], p + x)
    theirs = borrow(x[1:])
    between = x * 10
    assert jitted(np.zeros(4)).tolist() == [0, 1, 2, 3]
    theirs += 100
    assert jitted(np.zeros(4)).tolist() == x.tolist() == [0, 101, 102, 103]
    after = view + 0
    theirs += 100
    del theirs
    assert before.tolist() == between.tolist() == [0, 10, 20, 30]
    assert twin.tolist() == program(np.zeros(4)).tolist() == [0, 1, 2, 3]
    assert (after.tolist(), view.tolist()) == ([102, 103], [202, 203])


def test_copy_false_shares_or_raises():
    x = lt.asarray(POINTS) * 2
    whole = np.asarray(x, copy=False)[::2]
    for view in (x, x.T, x[::-1, 1], lt.broadcast_to(x[0], (2, 3))):
        for lent in (np.asarray(view, copy=False), np.from_dlpack(view, copy=False)):
            assert np.shares_memory(lent, whole)
            assert_array_equal(lent, view.numpy())
    total = x.sum()
    assert lt.asarray(total, copy=False) is lt.from_dlpack(total, copy=False) is total
    swapped = lt.asarray(POINTS.astype(">f8"), copy=False)
    for unshared in (lt.constant(POINTS), swapped):
        with pytest.raises(BufferError, match="copy=False"):
            np.from_dlpack(unshared, copy=False)
        assert_array_equal(np.from_dlpack(unshared), POINTS)
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(lt.constant(POINTS), copy=False)
