import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.tensor.effects import draw, host_call, is_draw

X = np.array([0.2, 0.3, 0.5])


def branch(condition, yes, value):
    return lt.cond(condition, yes, lambda x: x, value)


def scan(length, body, init, **options):
    return lt.scan(lambda carry, _: (body(carry), None), init, length=length, **options)[0]


def plainly(function, args=(), kwargs=None):
    return function(*args, **kwargs or {})


def calls_of_numpy(x, k):
    return [
        *[(name,) for name in ("random", "standard_normal", "standard_exponential", "normal", "poisson")],
        ("normal", x, x[0]),
        ("normal", 1.0, 2.0, (2, 3)),
        ("uniform", -x, k),
        ("exponential", x, (2, 3)),
        ("poisson", 90 * x),
        *[(name, x[0], 2.0) for name in ("laplace", "gumbel", "logistic")],
        ("choice", 5),
        ("choice", x, 4),
        ("choice", 3, None, True, x),
    ]


def in_c(kind, x, k):
    if kind is random.Random:
        return [
            ("random",),
            ("uniform", x[0], 4),
            *[("gauss", 1.0, x[1])] * 3,
            ("normalvariate", 0.0, 2.0),
            ("expovariate", 3.0),
            ("randint", -5, k),
            *[("randrange", n) for n in (1, 8, 2**32, 2**40 + 1)],
            ("randint", -(2**63), 2**63 - 1),
            ("choice", [1, -1, 4]),
        ]
    if kind is np.random.RandomState:
        return [
            *calls_of_numpy(x, k),
            ("rand", 2, 2),
            ("randn", 3),
            ("randint", k),
            ("randint", -3, 2**40, 5),
        ]
    return [
        *calls_of_numpy(x, k),
        ("random", 3, np.float32),
        ("standard_normal", None, np.float32),
        ("integers", k),
        ("integers", 5, k, 3),
        ("integers", np.array([0, -(2**40)]), 7, None, int, True),
        ("binomial", k, x),
        ("binomial", 1000, 0.4),
        ("triangular", 0, x, 1),
        *[(name, x, 2.0) for name in ("gamma", "beta", "vonmises")],
        *[
            (name, x)
            for name in ("geometric", "rayleigh", "chisquare", "standard_t", "pareto", "power", "weibull")
        ],
        ("standard_cauchy",),
    ]


def on_host(kind, x, k):
    if kind is random.Random:
        return [("gauss", 0, 1), ("betavariate", x[0], 2), ("gauss", 0, 1), ("sample", range(9), 3)]
    return [
        ("normal",),
        ("zipf", 1 + x),
        ("multinomial", k, x),
        ("normal",),
        ("permutation", x),
        ("choice", x, 2, False),
    ]


@pytest.mark.parametrize("calls", [in_c, on_host])
@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_gives_its_own_stream(backend, kind, calls):
    def f(call, rng, x, k):
        return [call(getattr(rng, name), args) for name, *args in calls(kind, x, k)]

    ours, theirs, k = kind(3), kind(3), np.int64(9)
    compiled = lt.jit(lambda x, k: f(draw, ours, x, k))
    for _ in range(40 if backend == "c" else 2):  # past a refill of the Mersenne Twister
        np.testing.assert_equal(compiled(X, k), f(plainly, theirs, X, int(k)))
    assert ours.random() == theirs.random()
    if backend == "c":
        assert ("host step" in compiled.program(X, k).explain()) == (calls is on_host)


def test_the_global_generators_and_seeding():
    def f(call, x):
        call(np.random.seed, (4,)), call(random.seed, (4,))
        x = x.copy()
        call(np.random.shuffle, (x,)), call(random.shuffle, (x,))
        return x + call(np.random.randn, (3,)) + call(np.random.ranf) + call(random.random)

    expected = f(plainly, X), np.random.randn(), random.random()
    np.testing.assert_equal((lt.jit(lambda x: f(draw, x))(X), np.random.randn(), random.random()), expected)
    assert all(map(is_draw, [np.random.seed, np.random.rand, random.gauss, np.random.default_rng]))
    assert not any(map(is_draw, [np.sin, print, random.SystemRandom().random]))


def test_a_generator_made_inside_starts_anew_at_each_call():
    f = lt.jit(lambda seed: draw(draw(np.random.default_rng, (seed,)).normal, (), {"size": 2}))
    for seed in (1, 1, 2):
        np.testing.assert_equal(f(np.int64(seed)), np.random.default_rng(seed).normal(size=2))


def walk(rng, x, scale, steps=200):
    def step(_, x):
        move = draw(rng.normal, (0.0, scale))
        return branch(draw(rng.random) < np.exp(x**2 - (x + move) ** 2), lambda y: y + move, x)

    return lt.fori_loop(0, steps, step, x)


def plain_walk(rng, x, scale, steps=200):
    for _ in range(steps):
        move = rng.normal(0.0, scale)
        if rng.random() < np.exp(x**2 - (x + move) ** 2):
            x += move
    return x


def test_a_gradient_draws_once_and_follows_the_scale(backend):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    f = lt.value_and_grad(lambda scale: walk(ours, 0.0, scale))
    for _ in range(2):
        value, slope = f(0.5)
        expected = plain_walk(theirs, 0.0, 0.5)
        np.testing.assert_allclose((value, slope), (expected, expected / 0.5))
    assert ours.random() == theirs.random()


def test_lanes_draw_one_after_another():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    found = lt.vmap(lambda scale: walk(ours, 0.0, scale, 5))(X)
    np.testing.assert_allclose(found, [plain_walk(theirs, 0.0, scale, 5) for scale in X])


def test_a_host_call_may_use_the_generator_too():
    ours, theirs = random.Random(0), random.Random(0)
    f = lt.jit(lambda: [draw(ours.gauss), host_call(ours.gauss, (), None, 0.0), draw(ours.gauss)])
    assert [*f(), ours.gauss()] == [theirs.gauss() for _ in range(4)]


def test_bad_parameters_raise_before_anything_is_drawn(backend):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="scale < 0"):
        lt.jit(lambda s: draw(rng.normal, (0, s)))(-1.0)
    with pytest.raises(lt.LazyTensorError, match="not numbers"):
        lt.jit(lambda: draw(rng.choice, (["a", "b"],)))()
    assert rng.random() == np.random.default_rng(0).random()


def test_threads_share_a_stream_without_losing_or_repeating_a_draw():
    rng = np.random.RandomState(0)
    f = lt.jit(lambda: draw(rng.random, (5000,)))
    with ThreadPoolExecutor(3) as pool:
        found = np.concatenate([future.result() for future in [pool.submit(f) for _ in range(30)]])
    np.testing.assert_array_equal(np.sort(found), np.sort(np.random.RandomState(0).random(found.size)))


def test_a_checkpointed_gradient_replays_its_draws(backend):
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)

    def f(x):
        return scan(10, lambda y: y * draw(ours.uniform, (1, 2, 3)), x, checkpoint=True).sum()

    np.testing.assert_allclose(lt.grad(f)(X), theirs.uniform(1, 2, (10, 3)).prod(axis=0))
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
def test_the_number_of_draws_may_depend_on_data(backend, kind):
    def f(call, rng, x):
        count = (x > 0.25).sum()
        centres = x[0] + call(rng.random, (count,))
        wide = call(rng.poisson, (3.0, (count, 2))).sum(axis=0)
        return call(rng.normal, (centres, x[1])).sum(), wide, call(rng.choice, (4, centres.shape)).sum()

    ours, theirs = kind(0), kind(0)
    compiled = lt.jit(lambda x: f(draw, ours, x))
    for x in (X, X / 10, X + 1):
        for found, expected in zip(compiled(x), f(plainly, theirs, x), strict=True):
            np.testing.assert_allclose(found, expected)
    assert ours.random() == theirs.random()


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: np.random.default_rng(0).multivariate_normal(x, [[2, 1, 0], [1, 2, 0], [0, 0, 1]], 4),
        lambda x: np.random.default_rng(0).multivariate_normal(x, np.eye(3) + 1, method="cholesky"),
        lambda x: np.random.default_rng(0).multivariate_normal(x, np.eye(3) + 1, (2, 2), method="eigh"),
        lambda x: np.random.RandomState(0).multivariate_normal(x, np.eye(3) + 1, 2),
        lambda x: np.random.default_rng(0).vonmises(x / 4, 8.0),
        lambda x: np.random.RandomState(0).gamma(2.0, scale=x),
        lambda x: np.random.default_rng(0).permuted(x) * [1, 2, 3],
        lambda x: np.array(random.Random(0).choices(x, k=5)),
        lambda x: np.array(random.Random(0).sample(list(x), 2)),
        lambda x: random.Random(0).weibullvariate(x[0], 2.0),
    ],
)
def test_a_gradient_reaches_locations_scales_and_items(draw):
    x = np.array([1.0, 2.0, 3.0])

    def loss(x):
        return np.sum(draw(x) ** 2)

    value, slope = lt.value_and_grad(loss)(x)
    assert np.isclose(value, loss(x), rtol=1e-13)
    assert np.allclose(slope, [(loss(x + step) - loss(x - step)) / 2e-6 for step in np.eye(3) * 1e-6])


def test_a_traced_covariance_gives_the_same_draws_and_no_slope():
    def draw(scale):
        return np.random.default_rng(0).multivariate_normal([1, 2], scale * np.eye(2))[0]

    assert lt.jit(draw)(2.0) == draw(2.0)
    with pytest.raises(lt.LazyTensorError, match="no derivative"):
        lt.grad(draw)(2.0)
