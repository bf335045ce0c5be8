"""The generator's bits, distributions, arguments and errors."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import lazytensor as lt
from lazytensor.graph import build
from lazytensor.graph.terms import Term
from lazytensor.graph.threefry import threefry
from lazytensor.random import variates
from lazytensor.tensor.tensor import node_of

N = 40_000
UNLIKELY = 1e-4
# Random123's known answers for Threefry-2x32-20: the words of the counter, the key and the result.
KNOWN = [
    (0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x6B200159, 0x99BA4EFE),
    (0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0x1CB996FC, 0xBB002BE7),
    (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xC4923A9C, 0x483DF7A0),
]


def test_threefry_gives_the_published_answers():
    words = np.array(KNOWN, np.uint64)
    counter, key, expected = (words[:, ::2] | words[:, 1::2] << 32).T
    compiled = lt.jit(lambda k, c: lt.Tensor(build.apply("threefry", node_of(k), node_of(c))))
    assert compiled(key, counter).tolist() == threefry(key, counter).tolist() == expected.tolist()
    assert list(map(threefry, key.tolist(), counter.tolist())) == expected.tolist()


def test_floats_follow_their_distributions():
    cases = [
        (lambda r: r.random(N), stats.uniform()),
        (lambda r: r.random(N, np.float32), stats.uniform()),
        (lambda r: r.uniform(-2, 5, N), stats.uniform(-2, 7)),
        (lambda r: r.standard_normal(N), stats.norm()),
        (lambda r: r.standard_normal(N, np.float32), stats.norm()),
        (lambda r: r.normal(3, 0.5, N), stats.norm(3, 0.5)),
        (lambda r: r.standard_exponential(N), stats.expon()),
        (lambda r: r.standard_exponential(N, np.float32), stats.expon()),
        (lambda r: r.exponential(4, N), stats.expon(scale=4)),
        (lambda r: r.lognormal(1, 0.3, N), stats.lognorm(0.3, scale=np.e)),
    ]
    samples = lt.jit(lambda r: [draw(r) for draw, _ in cases])(lt.random.default_rng(0))
    for sample, (draw, law) in zip(samples, cases, strict=True):
        assert sample.dtype == draw(np.random.default_rng()).dtype
        assert stats.kstest(sample, law.cdf).pvalue > UNLIKELY
    series = [row for sample in samples for row in (sample[1:], sample[:-1])]
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 5 / N**0.5


FLOAT_LAWS = {
    "laplace(1, 2)": stats.laplace(1, 2), "logistic(1, 2)": stats.logistic(1, 2),
    "gumbel(1, 2)": stats.gumbel_r(1, 2), "rayleigh(2)": stats.rayleigh(0, 2),
    "standard_cauchy()": stats.cauchy(), "weibull(1.5)": stats.weibull_min(1.5), "pareto(3)": stats.lomax(3),
    "power(2.5)": stats.powerlaw(2.5), "triangular(1, 2, 5)": stats.triang(0.25, 1, 4),
    "standard_gamma(0.1)": stats.gamma(0.1), "gamma(1, 3)": stats.gamma(1, 0, 3),
    "gamma(1e12)": stats.gamma(1e12), "chisquare(5)": stats.chi2(5), "standard_t(3)": stats.t(3),
    "beta(0.5, 3)": stats.beta(0.5, 3), "f(3, 7)": stats.f(3, 7),
}  # fmt: skip
COUNT_LAWS = {
    "geometric(0.2)": stats.geom(0.2), "negative_binomial(2.5, 0.2)": stats.nbinom(2.5, 0.2),
    **{f"poisson({mean})": stats.poisson(mean) for mean in (0.3, 9.9, 10, 1e6)},
    **{f"binomial{pair}": stats.binom(*pair) for pair in [(3, 0.6), (20, 0.5), (10**9, 5e-9), (5000, 0.9)]},
}  # fmt: skip


def sampled(call, size=N):
    name, arguments = call.split("(", 1)
    return getattr(lt.random.default_rng(7), name)(*eval(f"[{arguments[:-1]}]"), size=size).numpy()


@pytest.mark.slow
@pytest.mark.parametrize("call", FLOAT_LAWS)
def test_more_floats_follow_their_distributions(call):
    assert stats.kstest(sampled(call), FLOAT_LAWS[call].cdf).pvalue > UNLIKELY


@pytest.mark.slow
@pytest.mark.parametrize("call", COUNT_LAWS)
def test_counts_follow_their_distributions(call):
    law, sample = COUNT_LAWS[call], sampled(call, 10 * N)
    edges = np.unique(law.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 30), 0.999, 0.9999]))[:-1]
    expected = np.diff(law.cdf(edges), prepend=0, append=1) * len(sample)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, sample)), expected).pvalue > UNLIKELY


@pytest.mark.slow
def test_vectors_follow_their_distributions():
    alpha, p, cov = np.array([0.5, 1, 3]), np.array([0.1, 0, 0.3, 0.2, 0.4]), np.array([[2, 1], [1, 1.0]])

    @lt.jit
    def draw(rng, cov):
        normals = [rng.multivariate_normal([1, 2], cov, N, method=how) for how in ("svd", "cholesky")]
        return rng.dirichlet(alpha, N), rng.multinomial(60, p, N), normals

    shares, counts, normals = draw(lt.random.default_rng(8), cov)
    assert np.allclose(shares.sum(1), 1) and (counts.sum(1) == 60).all()
    assert stats.kstest(shares[:, 0], stats.beta(0.5, 4).cdf).pvalue > UNLIKELY
    np.testing.assert_allclose(counts.mean(0), 60 * p, rtol=0.01)
    np.testing.assert_allclose(np.cov(counts.T), stats.multinomial(60, p).cov(), atol=0.4)
    for sample in normals:
        np.testing.assert_allclose([sample.mean(0), *np.cov(sample.T)], [[1, 2], *cov], atol=0.06)
    with pytest.raises(ValueError, match="semidefinite"):
        draw(lt.random.default_rng(8), cov + np.tri(2, k=-1).T)


def test_parameters_at_their_limits(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    rng = lt.random.default_rng(9)
    assert rng.binomial([0, 7, 7], [0.5, 0, 1]).tolist() == [0, 0, 7]
    assert [rng.poisson(0).item(), rng.geometric(1).item(), rng.gamma(0).item()] == [0, 1, 0]
    assert np.isnan(rng.gamma(np.nan).item())
    assert np.isfinite(rng.beta(1e-5, 1e-5, 100).numpy()).all()


@pytest.mark.slow
def test_rejection_under_transforms():
    rng = lt.random.default_rng(10)
    assert lt.grad(lambda scale: rng.gamma(3.0, scale, N).mean())(2.0) == pytest.approx(3, rel=0.02)
    with pytest.raises(lt.LazyTensorError, match="shape of a gamma"):
        lt.grad(lambda shape: rng.gamma(shape, 1.0, 5).mean())(2.0)
    lanes = lt.vmap(lambda mean: lt.scan(lambda c, _: (c, rng.poisson(mean)), 0, length=200)[1])
    counts = lanes(np.full(200, 30.0))
    assert [counts.var(0).mean(), counts.var(1).mean()] == pytest.approx([30, 30], rel=0.05)


def test_spawned_generators_and_permuted_lines_differ(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    rng = lt.random.default_rng(11)
    draw = lt.jit(lambda rng: [child.random() for child in rng.spawn(2)])
    assert len({*draw(rng), *draw(rng), *[float(child.random()) for child in [*rng.spawn(2), rng]]}) == 7
    lines = rng.permuted(np.tile(np.arange(20), (3, 1)), axis=1).numpy()
    assert (np.sort(lines) == np.arange(20)).all() and len(set(map(tuple, lines))) == 3


def test_integers_are_even_over_any_span():
    cases = [
        (-3, 4, np.int64, False),
        (-128, 127, np.int8, True),
        (0, 2, bool, False),
        (0, 3 << 30, np.uint32, False),
        (0, 3 << 62, np.uint64, False),
        (-(2**63), 2**63 - 1, np.int64, True),
    ]
    draw = lt.jit(lambda r: [r.integers(low, high, N, dtype, end) for low, high, dtype, end in cases])
    for sample, (low, high, dtype, end) in zip(draw(lt.random.default_rng(1)), cases, strict=True):
        span, offsets = high - low + end, [x - low for x in sample.tolist()]
        bins = span if span <= 256 else 48
        assert sample.dtype == dtype and min(offsets) >= 0 and max(offsets) < span
        for classes in ([x * bins // span for x in offsets], [x % bins for x in offsets]):
            assert stats.chisquare(np.bincount(classes, minlength=bins)).pvalue > UNLIKELY


def test_wide_integers_are_an_exact_product():
    key, span = 12345, 0xC000_0001_FFFF_FFFD
    key_term, span_term = (Term(build.constant(x, np.uint64)) for x in (key, span))
    found = variates.below(variates.Noise(key_term, (50,)), span_term, narrow=False).node
    fractions = [threefry(key, i) << 64 | threefry(key, 2**64 - 1 - i) for i in range(50)]
    assert lt.Tensor(found).tolist() == [fraction * span >> 128 for fraction in fractions]


def test_integer_bounds_may_be_traced_arrays():
    draw, rng = (
        lt.jit(lambda r, low: r.integers(low, [3, 12], (500, 2), endpoint=True)),
        lt.random.default_rng(2),
    )
    assert [set(column) for column in draw(rng, np.array([1, 12])).T.tolist()] == [{1, 2, 3}, {12}]
    with pytest.raises(ValueError, match="low > high"):
        draw(rng, np.array([4, 12]))


def test_choice_follows_its_weights():
    p = np.array([0, 0.1, 0.25, 0, 0.05, 0.6, 0])
    draw = lt.jit(lambda r, p: (r.choice(7, N, p=p), r.choice(np.array([5, 7, 9]), N)))
    weighted, even = draw(lt.random.default_rng(3), p)
    counts = np.bincount(weighted, minlength=7)
    assert not counts[p == 0].any() and stats.chisquare(counts[p > 0], N * p[p > 0]).pvalue > UNLIKELY
    assert stats.chisquare([np.sum(even == value) for value in (5, 7, 9)], [N / 3] * 3).pvalue > UNLIKELY
    with pytest.raises(ValueError, match="do not sum to 1"):
        draw(lt.random.default_rng(3), 2 * p)


def test_samples_without_replacement_have_the_right_chances():
    p, rng = np.array([0.5, 0.0, 0.1, 0.15, 0.25]), lt.random.default_rng(4)
    draw = lt.jit(lambda: (rng.permutation(4), rng.choice(4, 2, False), rng.choice(5, 2, False, p)))
    orders, pairs, weighted = (
        Counter(map(tuple, rows)) for rows in zip(*[draw() for _ in range(6000)], strict=True)
    )
    for counts, length in ((orders, 4), (pairs, 2)):
        assert set(counts) == set(itertools.permutations(range(4), length))
        assert stats.chisquare(list(counts.values())).pvalue > UNLIKELY
    chances = {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations([0, 2, 3, 4], 2)}
    assert set(weighted) == set(chances)
    assert (
        stats.chisquare([weighted[k] for k in chances], [6000 * c for c in chances.values()]).pvalue
        > UNLIKELY
    )


@pytest.mark.slow
def test_large_populations_are_not_quadratic():
    rng, n = lt.random.default_rng(5), 1_000_003
    assert np.array_equal(np.sort(rng.permutation(n).numpy()), np.arange(n))
    p = np.arange(n) % 2 / (n // 2)
    assert np.all(rng.choice(n, n, p=p).numpy() % 2)
    assert np.array_equal(np.sort(rng.choice(n, n // 2, False, p).numpy()), np.arange(1, n, 2))


TABLE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "call",
    [
        "random()", "random((2, 0))", "random([2, 3], 'float32')", "random(-1)", "random(2.0)",
        "random(2, int)", "normal([1, 2], [[1], [2], [3]])", "normal([1, 2], 1, (3, 2))",
        "normal([1, 2], 1, 3)", "normal([[1], [2]], 1, 2)", "normal(0, -1)", "normal(0, np.nan)",
        "normal(np.float32(1), 0)", "lognormal(0, [1, -1])", "exponential(-1)",
        "exponential(np.ones(3, 'f'))", "uniform(0, np.inf)", "uniform(1, 0)", "uniform([0, 1], 2, ())",
        "integers(0)", "integers(0, 0, 0)", "integers(3, 3)", "integers(3, 3, endpoint=True)",
        "integers(5.5)", "integers([1, 2], [[5], [6]], dtype='u1')", "integers(257, dtype='u1')",
        "integers(256, dtype='u1')", "integers(-1, 3, dtype='u8')", "integers(2**64, dtype='u8')",
        "integers(2**64)", "integers(3, dtype=float)", "integers([3, 0])", "integers(np.array([2.5, 3.5]))",
        "choice(5)", "choice(0)", "choice(0, 0)", "choice([], 0)", "choice(2.5)",
        "choice(np.int32(4), (2, 2), False)", "choice(3, 4, False)", "choice(TABLE, (5, 6), axis=1)",
        "choice(TABLE, axis=-1)", "choice(3, None, False, [0.5, 0.5, 0])",
        "choice(3, 3, False, [0.5, 0.5, 0])", "choice(2, p=[1, 1])", "choice(2, p=[2, -1])",
        "choice(2, p=[1])", "choice(2, p=[np.nan, 1])", "choice(1, 3, p=[1])",
        "choice(3, p=np.full(3, 1 / 3, 'f'))", "permutation(0)", "permutation(1)", "permutation(TABLE, 2)",
        "permutation(TABLE, 3)", "permutation([1, 2])", "permutation(2.5)", "permuted(TABLE)",
        "permuted(TABLE, axis=3)", "gamma([1, 2], [[1], [2]])", "gamma(-1)", "gamma(1j)", "gamma(2, size=0)",
        "standard_gamma(2, 3, 'f')", "beta(0, 1)", "f(1, 2)", "dirichlet([1, 2], (2, 3))", "dirichlet([[1]])",
        "poisson()", "poisson(np.nan)", "poisson(1e19)", "binomial([3, 40], 0.5)", "binomial(3, 1.5)",
        "binomial(np.nan, 0.5)", "binomial(np.inf, 0.5)", "multinomial(np.nan, [0.5, 0.5])",
        "geometric(0)", "negative_binomial(2, 0)", "multinomial([1, 2], [0.5, 0.5], (3, 2))",
        "multinomial(3, [1])", "multinomial(3, [0.9, 0.9, 0])", "multinomial(3, [[0.2, 0.8]] * 4)",
        "triangular(0, 2, 1)", "multivariate_normal([0, 1], np.eye(2))", "multivariate_normal([0], [[1]], 3)",
        "multivariate_normal([0, 1], -np.eye(2), 3, 'raise')", "multivariate_normal([0, 1], np.eye(3))",
    ],
)  # fmt: skip
def test_shapes_dtypes_and_errors_are_numpys(call, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    try:
        expected = np.asarray(eval(f"np.random.default_rng(0).{call}"))
    except Exception as error:
        with pytest.raises(type(error)):
            eval(f"lt.random.default_rng(0).{call}")
    else:
        found = eval(f"lt.random.default_rng(0).{call}").numpy()
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)


def test_slices_stay_whole(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    rng = lt.random.default_rng(6)
    shuffled, chosen = lt.evaluate(rng.permutation(TABLE, axis=2), rng.choice(TABLE, 9, axis=1))
    assert np.array_equal(np.sort(shuffled, axis=2), TABLE)
    assert np.array_equal(chosen, TABLE[:, chosen[0, :, 0].astype(int) // 4])


def test_one_number_promotes_as_a_python_float():
    assert (lt.ones(2, np.float32) * lt.random.default_rng(0).normal()).dtype == np.float32


def test_what_is_unsupported_says_so():
    with pytest.raises(TypeError, match="does not support zipf"):
        lt.random.default_rng().zipf(2.0)
    with pytest.raises(TypeError, match=r"does not support randn.*default_rng"):
        lt.random.randn(3)
    assert not hasattr(lt.random.default_rng(), "nromal")
