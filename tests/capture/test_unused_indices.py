"""A bad index raises whether or not its element is used."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.capture import unread

X, M = np.linspace(1.0, 2.0, 12), np.arange(36.0).reshape(12, 3)
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def dropped(x, m, k):
    x[k]
    return x.sum()


@case
def in_a_list_whose_items_are_the_same(x, m, k):
    return x[1] * ([np.float64(1.5)] * 12)[k] * ([(x[0], 2)] * 12)[k][0]


@case
def beside_a_longer_array(x, m, k):
    _, b = x[k], m.ravel()[k]
    return b * x[0]


@case
def a_row(x, m, k):
    return len(m[k]) * x[0] + k


@case
def of_a_slice(x, m, k):
    m.ravel()[2:14][k % 14]
    return x[0]


@case
def several(x, m, k):
    x[np.arange(3) + k - 2].shape  # noqa: B018
    return x[0]


@case
def taken(x, m, k):
    np.take(x, k)
    return x[0]


@case
def of_a_list(x, m, k):
    [1.0, 2.0, 3.0, 4.0][k]
    return x[0]


@case
def of_a_list_of_arrays(x, m, k):
    [x, m, x, m][k]
    return x[0]


@case
def written(x, m, k):
    scratch = np.zeros(12)
    scratch[k] = 1.0
    return x[0]


@case
def in_a_branch(x, m, k):
    if k > 5:
        x[k]
    if k > 100:
        x[k + 100]
    return x[0]


@case
def in_a_loop(x, m, k):
    total = 0.0
    for i in range(k + 1):
        _unused = x[i]
        total += x[0]
    return total


@case
def in_a_nest(x, m, k):
    total = 0.0
    for i in range(10):
        for j in range(10):
            if i == j == 3:
                x[k]
            total += x[j]
    return total


@case
def in_a_loop_whose_result_is_dropped(x, m, k):
    total = 0.0
    for i in range(k + 1):
        total += x[i]
    return x[0]


@case
def in_a_search(x, m, k):
    i = k
    while x[i] < 1.5:
        i += 1
    return x[0]


@case
def overwritten_by_a_later_step(x, m, k):
    for i in range(10):
        last = x[k - i]
    return last


@case
def used_on_another_path(x, m, k):
    v = x[k]
    if k < 5:
        return np.exp(np.sin(v)) + (m * v).sum()
    return x[0]


@case
def not_chosen(x, m, k):
    v = x[k]
    return v if k < 5 else x[0]


@case
def in_an_explicit_loop(x, m, k):
    return lt.fori_loop(0, 3, lambda i, total: (x[k], total + x[0])[1], 0.0)


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize("function", CASES)
def test_it_raises(function, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    compiled = lt.jit(function)
    assert np.isclose(compiled(X, M, np.int64(3)), function(X, M, np.int64(3)))
    for each in (compiled, lt.grad(function), function):
        with pytest.raises(IndexError):
            float(each(X, M, np.int64(12)).sum())


def test_what_is_used_or_safe_gets_no_check(monkeypatch):
    monkeypatch.setattr(unread, "completed", lambda node: pytest.fail("an index is checked twice"))

    def f(x, m, order, out):
        total, previous, found = 0.0, 0.0, []
        for i in range(len(x)):
            x[i], x[i - 1]
            row = m[order[i]]
            for j in range(order[i] % 3):
                total += row[j] * previous
            previous = x[order[i]]
            out[order[i]] = m[order[i]][1]
            if previous > 1.5:
                found.append(x[order[i] - 1])
        return total, found

    order = np.arange(12)[::-1].copy()
    assert np.isclose(lt.jit(f)(X, M, order, np.zeros(12))[0], f(X, M, order, np.zeros(12))[0])


@pytest.mark.parametrize(("k", "error"), [(1, IndexError), (0, ValueError)])
def test_it_raises_before_a_later_raise(k, error):
    def f(k):
        if [np.float64(0.5)][k]:
            raise ValueError("later")

    with pytest.raises(error):
        lt.jit(f)(np.int64(k))


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize(
    "part",
    [
        lambda x, i: x[i][:2].sum(),
        lambda x, i: np.take(x, i, axis=0)[0],
        lambda x, i: (x[i] * 2).T[:, :1],
        lambda x, i: x[i].ravel()[:2],
        lambda x, i: x[i][i[:1]],
        lambda x, i: x[i][0, 0] + x[i][:2].sum(),
        lambda x, i: x[i][:, 0],
    ],
)
def test_an_index_raises_though_only_other_elements_are_read(part, backend, agrees, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    x = np.arange(8.0).reshape(4, 2)
    agrees(part, (x, np.array([0, 1, 9])), (x, np.array([0, 1, 3])))


def test_indices_that_a_product_reads_whole_leave_the_steps_independent(monkeypatch):
    def product(starts, columns, values, x):
        y = np.empty(len(starts) - 1)
        for i in range(len(y)):
            y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
        return y

    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    program = lt.jit(product).program(np.arange(101), np.arange(100), np.ones(100), np.ones(100))
    assert "its steps are independent" in program.explain()


def test_an_index_raises_though_only_another_result_of_its_branch_is_used():
    def f(x, y, limit):
        for i in range(10):
            try:
                if limit < 0.1:
                    break
                y[i:1] = 6
                unused = 0.0
                unused += x[y > y][1]
            finally:
                y[i] += 1.1

    with pytest.raises(IndexError):
        lt.jit(f)(np.ones(12), np.ones(12), 1.0)


def test_a_failure_comes_before_a_later_raise():
    def f(x, k):
        y = x[k]
        if x.sum() > 0:
            raise KeyError("positive")
        return y

    with pytest.raises(IndexError):
        lt.jit(f)(X, np.int64(99))


def test_a_gradient_raises_for_what_only_its_loss_needs():
    def loss(w, matrix, k):
        return (w**2).sum() + np.linalg.cholesky(matrix).sum() + matrix[k, 0]

    slope = lt.grad(loss)
    assert np.array_equal(slope(X, np.eye(2), np.int64(1)), 2 * X)
    with pytest.raises(np.linalg.LinAlgError):
        slope(X, -np.eye(2), np.int64(1))
    with pytest.raises(IndexError):
        slope(X, np.eye(2), np.int64(2))
