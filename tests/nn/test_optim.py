"""`lt.optim` against its formulas."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor import optim

PARAMS = {"w": np.float32([[1, -2], [3, 0.5]]), "rest": [np.float32([0.5, -1]), np.float32(2)]}


def flat(tree):
    return np.asarray(lt.tree.ravel(tree)[0])


def stepper(optimizer):
    def step(params, state):
        gradients = lt.tree.map(np.sin, params)
        updates, state = optimizer.update(gradients, state, params)
        return optim.apply_updates(params, updates), state

    return step


def test_adamw_in_every_way_of_running_it():
    rate = optim.linear_schedule(0.1, 0.02, 4)
    adamw = optim.adamw(rate, weight_decay=0.3, mask={"w": True, "rest": False})
    optimizer = optim.chain(optim.clip_by_global_norm(1.5), adamw)
    expected, mean, power = flat(PARAMS).astype(float), 0, 0
    for t in range(1, 6):
        gradient = np.sin(expected) * min(1, 1.5 / np.linalg.norm(np.sin(expected)))
        mean, power = 0.9 * mean + 0.1 * gradient, 0.999 * power + 0.001 * gradient**2
        direction = mean / (1 - 0.9**t) / (np.sqrt(power / (1 - 0.999**t)) + 1e-8)
        expected -= (0.12 - 0.02 * t) * (direction + 0.3 * expected * (np.arange(7) >= 3))

    step = stepper(optimizer)
    compiled = lt.jit(step)
    start = PARAMS, optimizer.init(PARAMS)
    tensors = lt.tree.map(lt.asarray, PARAMS)
    results = [lt.scan(lambda carry, _: (step(*carry), None), start, length=5)[0]]
    for run, carry in [(step, start), (compiled, start), (step, (tensors, optimizer.init(tensors)))]:
        for _ in range(5):
            carry = run(*carry)
        results.append(carry)
    assert compiled.trace_count == 1
    for result in results:
        np.testing.assert_allclose(flat(result[0]), expected, rtol=1e-5)
        assert [x.dtype for x in lt.tree.leaves(result)] == [x.dtype for x in lt.tree.leaves(start)]
    assert isinstance(results[1][0]["w"], np.ndarray)
    assert isinstance(results[3][0]["w"], lt.Tensor)


def test_a_traced_rate_compiles_once_and_keeps_float32():
    @lt.jit
    def updates(rate, gradients):
        optimizer = optim.sgd(rate, momentum=rate)
        return optimizer.update(gradients, optimizer.init(gradients))[0]

    for rate in (0.5, 0.25):
        np.testing.assert_array_equal(flat(updates(rate, PARAMS)), -rate * flat(PARAMS), strict=True)
    assert updates.trace_count == 1


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (optim.sgd(2.0), [-8, -8, -8]),
        (optim.sgd(1.0, 0.5), [-4, -6, -7]),
        (optim.sgd(1.0, 0.5, nesterov=True), [-6, -7, -7.5]),
        (optim.adam(1.0, eps=0), [-1, -1, -1]),
        (optim.adam(1.0, 0.5, eps=0, nesterov=True), [-4 / 3, -23 / 21, -109 / 105]),
        (optim.chain(optim.clip(3), optim.scale(np.float64(2))), [6, 6, 6]),
        (optim.rmsprop(1.0, 0.75, eps=0), [-2, -((16 / 7) ** 0.5), -((16 / 9.25) ** 0.5)]),
        (optim.rmsprop(1.0, 1.0, 1.0, 9.0, False, momentum=0.5), [-1, -1.5, -1.75]),
        (optim.adagrad(1.0, 9.0, 0.0), [-0.8, -4 / 41**0.5, -4 / 57**0.5]),
        (optim.lion(2.0, weight_decay=0.1), [-4, -4, -4]),
        (optim.scale_by_learning_rate(), [4, 4, 4]),
        (optim.scale_by_schedule(optim.warmup_constant_schedule(0, 1, 1)), [0, 4, 4]),
        (optim.scale_by_schedule(optim.warmup_exponential_decay_schedule(0, 1, 1, 1, 0.5)), [0, 4, 2]),
        (optim.clip_by_global_norm(np.inf), [4, 4, 4]),
        (optim.add_decayed_weights(lambda count: count, lambda params: params > 0), [4, 14, 24]),
    ],
)
def test_updates_for_a_steady_gradient(optimizer, expected):
    state = optimizer.init(np.float32(10))
    for wanted in expected:
        update, state = optimizer.update(np.float32(4), state, np.float32(10))
        assert update.dtype == np.float32
        assert update == pytest.approx(wanted)


def test_incremental_update():
    moved = optim.incremental_update(lt.tree.map(np.zeros_like, PARAMS), PARAMS, np.float64(0.25))
    np.testing.assert_array_equal(flat(moved), 0.75 * flat(PARAMS), strict=True)


def test_zero_and_complex_gradients():
    for gradient, expected in [(np.zeros(2), [0, 0]), (np.array([3 + 4j]), [-0.6 - 0.8j])]:
        optimizer = optim.chain(optim.clip_by_global_norm(2.0), optim.adam(1.0))
        np.testing.assert_allclose(optimizer.update(gradient, optimizer.init(gradient))[0], expected)


def test_schedules():
    ramp = optim.linear_schedule(0, 4, 2, 1)
    cases = [
        (ramp, [0, 0, 2, 4, 4, 4]),
        (optim.polynomial_schedule(17, 1, 2, 4), [17, 10, 5, 2, 1, 1]),
        (optim.cosine_decay_schedule(8, 3, alpha=0.5), [8, 7, 5, 4, 4, 4]),
        (optim.warmup_cosine_decay_schedule(0, 6, 2, 4, 2), [0, 3, 6, 4, 2, 2]),
        (optim.exponential_decay(16, 2, 0.25, 1, end_value=3), [16, 16, 8, 4, 3, 3]),
        (optim.exponential_decay(1, 2, 3, staircase=True), [1, 1, 3, 3, 9, 9]),
        (optim.piecewise_constant_schedule(8, {4: 0.25, 2: 0.5}), [8, 8, 4, 4, 1, 1]),
        (optim.join_schedules([optim.constant_schedule(7), ramp], [2]), [7, 7, 0, 0, 2, 4]),
    ]
    traced = lt.vmap(lambda count: [schedule(count) for schedule, _ in cases])(np.arange(6, dtype=np.int32))
    for (schedule, expected), found in zip(cases, traced, strict=True):
        np.testing.assert_allclose([schedule(count) for count in range(6)], expected)
        np.testing.assert_allclose(found, expected)


def test_a_schedule_of_an_int32_count_is_exact_in_float64():
    counts, schedule = np.arange(8, dtype=np.int32), optim.linear_schedule(1.0, 0.1, 7)
    for rates in (schedule(counts), lt.jit(schedule)(counts)):
        np.testing.assert_allclose(rates, np.linspace(1, 0.1, 8), rtol=1e-14, strict=True)


ADAMW = optim.adamw(0.1)
STATE = ADAMW.init(PARAMS)


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, "needs the parameters", lambda: ADAMW.update(PARAMS, STATE)),
        (ValueError, "not the optimizer's state", lambda: ADAMW.update(STATE, PARAMS)),
        (ValueError, "gradients is nested as", lambda: ADAMW.update([PARAMS], STATE, PARAMS)),
        (
            ValueError,
            r"updates\['w'\] has shape",
            lambda: optim.apply_updates(PARAMS, PARAMS | {"w": np.ones(2)}),
        ),
        (
            ValueError,
            "mask does not fit",
            lambda: optim.adamw(1, mask={"w": True}).update(PARAMS, STATE, PARAMS),
        ),
        (TypeError, "separate arguments", lambda: optim.chain([ADAMW])),
        (ValueError, "includes the warm-up", lambda: optim.warmup_cosine_decay_schedule(0, 1, 10, 10)),
        (ValueError, "one boundary", lambda: optim.join_schedules([abs, abs], [])),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=rf"^test_optim.py:\d+: .*{message}"):
        mistake()
