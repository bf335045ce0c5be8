"""A generator advances wherever it is used, and a seed gives the same numbers again."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.random import default_rng

X = np.zeros(3)
RNG = default_rng(0)


@pytest.fixture
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


@pytest.fixture(params=["numpy", pytest.param("c", marks=pytest.mark.slow)])
def either_backend(request, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)


def all_differ(*values):
    flat = np.concatenate([np.ravel(np.asarray(value)) for value in values])
    return len(set(flat.tolist())) == flat.size


def noisy(rng, x):
    return x + rng.random(3) - rng.random(3)


def untraced(seed, count):
    rng = default_rng(seed)
    return [noisy(rng, X).tolist() for _ in range(count)]


class Model:
    def __init__(self, rng):
        self.rng = rng

    @lt.jit
    def method(self, x):
        return noisy(self.rng, x)


def in_dict(rng):
    fn = lt.jit(lambda state, x: noisy(state["rng"], x))
    return lambda x: fn({"rng": rng, "name": "a"}, x)


def passed_to(fn):
    return lambda rng: lambda x: fn(rng, x)


WAYS = {
    "passed": passed_to(lt.jit(noisy)),
    "keyword": lambda rng: lambda x: lt.jit(noisy)(x=x, rng=rng),
    "static": passed_to(lt.jit(noisy, static_argnums=0)),
    "closure": lambda rng: lt.jit(lambda x: noisy(rng, x)),
    "attribute": lambda rng: Model(rng).method,
    "dict": in_dict,
    "inner": lambda rng: lt.jit(lambda x: lt.jit(noisy)(rng, x)),
    "tensors": lambda rng: lambda x: lt.jit(noisy)(rng, lt.asarray(x)),
    "program": lambda rng: passed_to(lt.jit(noisy).program(default_rng(), X))(rng),
    "captured by a program": lambda rng: lt.jit(lambda x: noisy(rng, x)).program(X),
    "program in a trace": lambda rng: lt.jit(passed_to(lt.jit(noisy).program(rng, X))(rng)),
    "aux": lambda rng: lambda x: lt.grad(lambda x: (x.sum(), noisy(rng, x)), has_aux=True)(x)[1],
}


@pytest.mark.parametrize("way", WAYS)
def test_compiled_calls_draw_what_untraced_ones_do(way):
    fn = WAYS[way](default_rng(7))
    # Other strides make the warm path give up after it has taken its keys.
    found = [fn(x).tolist() for x in (X, X, X, np.zeros(6)[::2], X, X)]
    assert found == untraced(7, 6) and all_differ(found)


def test_drawing_again_neither_traces_nor_compiles():
    @lt.jit
    def fn(rng):
        return rng.random(3) + RNG.random(3)

    first = [
        fn(default_rng(0)),
        default_rng(0).uniform(1, 2, 3).numpy(),
        default_rng(0).integers(4, 9, 3).numpy(),
    ]
    before = lt.cache.info()
    again = [fn(default_rng(0)), fn(default_rng(1)), default_rng(1).uniform(0, 5, 3).numpy()]
    assert default_rng(1).integers(70, 71, 3).tolist() == [70] * 3
    assert all_differ(*first[:2], *again) and fn.trace_count == 1
    assert (lt.cache.info().compiled, lt.cache.info().loaded) == (before.compiled, before.loaded)


def test_threads_share_out_one_stream():
    rng, fn = default_rng(7), lt.jit(noisy)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fn(rng, X).tolist(), range(400)))
    assert sorted(found) == sorted(untraced(7, 400))


def test_a_generator_both_passed_and_captured_is_told_apart(on_numpy):
    rng = default_rng(1)
    fn = lt.jit(lambda a, b: (a.random(3), b.random(3), rng.random(3)))
    assert all_differ(fn(rng, rng), fn(rng, rng))
    a, b, captured = fn(default_rng(2), default_rng(2))
    assert np.array_equal(a, b) and all_differ(a, captured)


def test_a_lazy_draw_is_a_value(on_numpy):
    w, x = default_rng(0).normal(size=3), lt.placeholder(3)
    for fn in (lt.jit(lambda x: x + w), lt.compile([x], x + w)):
        assert fn(X).tolist() == fn(X).tolist() == w.tolist()


def test_a_draw_that_needs_a_placeholder_is_new_at_each_call(either_backend):
    rng, x, y = default_rng(0), lt.placeholder(("n", 2)), lt.placeholder(3)
    looped = lt.fori_loop(0, 2, lambda _, y: y + rng.random(3), y)
    program = lt.compile([x, y], [rng.random(x.shape), rng.normal(y), looped, lt.jit(noisy)(rng, y)])
    assert all_differ(*[out for n in (4, 4, 4, 5) for out in program(np.zeros((n, 2)), X)])


def test_a_generator_made_inside_starts_anew(on_numpy):
    fixed, seeded = lt.jit(lambda: noisy(default_rng(7), X)), lt.jit(lambda s: noisy(default_rng(s), X))
    steps = lt.scan(lambda c, _: (c, noisy(default_rng(7), X)), 0.0, length=2)[1]
    lanes = lt.vmap(seeded)(np.array([7, 8]))
    for found in (fixed(), fixed(), seeded(np.int64(7)), *steps, lanes[0]):
        assert [found.tolist()] == untraced(7, 1)
    unseeded = lt.jit(lambda: default_rng().random(3))
    assert all_differ(unseeded(), unseeded(), lanes)


def test_steps_and_lanes_differ(either_backend):
    def run(rng):
        inner = lt.jit(lambda: rng.random(2))
        inner(), inner()

        def steps(x):
            return lt.scan(lambda c, _: (c, lt.stack([inner(), inner() + x])), 0.0, length=3)[1]

        def nested(x):
            return lt.scan(lambda c, x: (c, steps(x)), 0.0, x)[1]

        def carried(x):
            return lt.scan(lambda r, _: (r, r.random()), rng, x)[1]

        lanes = lt.vmap(lambda r, x: r.random() + x, (None, 0))
        calls = [lt.vmap(steps), lt.jit(nested), nested, carried, lambda x: lanes(rng, x)]
        return [np.asarray(call(x)) for call in calls for x in (X, X, lt.asarray(X))]

    first, second = run(default_rng(3)), run(default_rng(3))
    assert all_differ(*first) and all(map(np.array_equal, first, second))


def test_lanes_shuffle_and_stop_on_their_own(either_backend):
    rng = default_rng(4)

    def lane(_):
        return rng.permutation(20), lt.while_loop(lambda n: rng.random() < 0.75, lambda n: n + 1, 0)

    orders, counts = lt.vmap(lane)(np.arange(2000))
    assert np.all(np.sort(orders) == np.arange(20)) and len(np.unique(orders, axis=0)) == 2000
    assert abs(counts.mean() - 3) < 0.35  # geometric, with a standard error of 0.08


def test_gradients_reach_location_and_scale(either_backend):
    def total(a, b, rng):
        draws = [rng.normal(a, b, 5), rng.uniform(a, b, 5), rng.exponential(b, 5), rng.lognormal(a, b, 5)]
        return sum(draw.sum() for draw in draws)

    rng = default_rng(5)
    z, u, e, w = lt.evaluate(rng.standard_normal(5), rng.random(5), rng.exponential(1, 5), rng.normal(size=5))
    y = np.exp(0.5 + 2 * w)
    expected = [np.sum(1 + (1 - u) + y), np.sum(z + u + e + y * w)]
    np.testing.assert_allclose(lt.grad(total, (0, 1))(0.5, 2.0, default_rng(5)), expected, rtol=1e-12)
    lt.check_grad(total, 0.5, 2.0, rng)
    lt.check_grad(lambda a: total(a, 2.0, rng), 0.5)


@pytest.mark.parametrize("checkpoint", [False, True])
def test_derivatives_see_the_draws_of_the_forward_pass(either_backend, checkpoint):
    def grown(x):
        return lt.scan(lambda x, _: (x * RNG.uniform(0.5, 1.5), None), x, length=11, checkpoint=checkpoint)[0]

    value, slope = lt.value_and_grad(grown)(2.0)
    assert slope == pytest.approx(value / 2, rel=1e-12)
    value, slope = lt.jvp(grown, (2.0,), (1.0,))
    assert slope == pytest.approx(value / 2, rel=1e-12)


@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_a_jacobian_is_that_of_one_draw(on_numpy, shape):
    found = lt.jacobian(lambda x, rng: rng.random(shape) @ x)(np.ones(shape[1]), default_rng(6))
    np.testing.assert_allclose(found, default_rng(6).random(shape).numpy())


def test_a_pullback_keeps_the_draws_of_its_call(on_numpy):
    calls = [lt.vjp(lambda x: x * RNG.random(3), X + 1) for _ in range(2)]
    assert all_differ(*[value for value, _ in calls])
    assert all(np.array_equal(pullback(X + 1)[0], value) for value, pullback in calls * 2)


def test_a_copy_goes_on_from_the_same_place(on_numpy):
    rng = default_rng(7)
    noisy(rng, X)
    for other in (copy.copy(rng), copy.deepcopy(rng), pickle.loads(pickle.dumps(rng)), rng):
        assert noisy(other, X).tolist() == untraced(7, 2)[1]


def test_seeds(on_numpy):
    seeds = [0, 1, 2**64, [1, 2], np.array([2, 1]), np.random.SeedSequence(5), None, None]
    assert all_differ(*[default_rng(seed).random(2) for seed in seeds])
    assert default_rng(np.uint8(3)).random().item() == lt.random.Generator(3).random().item()
    assert default_rng(RNG) is RNG
    for seed, error in [(-1, ValueError), (1.5, TypeError), (np.random.default_rng(), TypeError)]:
        with pytest.raises(error):
            default_rng(seed)


def test_misuse_says_what_to_change(on_numpy):
    for numpys in (np.random.default_rng(), np.random.RandomState()):
        with pytest.raises(TypeError, match="'carry' is a NumPy generator"):
            lt.scan(lambda rng, _: (rng, rng.random()), numpys, length=3)
    with pytest.raises(TypeError, match="'rng' must be a generator"):
        lt.jit(noisy).program(RNG, X)(3, X)
    with pytest.raises(ValueError, match="scale < 0"):
        lt.jit(lambda scale: RNG.normal(0, scale))(-1.0)
