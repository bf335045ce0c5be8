import numpy as np
import pytest

import lazytensor as lt

METHODS = [
    "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen",
    "weibull", "linear", "median_unbiased", "normal_unbiased", "lower", "higher", "midpoint", "nearest",
]  # fmt: skip
NUMPY = np.lib.NumpyVersion(np.__version__)


def averages(a, v):
    w = 1 + v * v
    return [
        [
            np.average(a, returned=True),
            np.average(a, 1, w, True),
            np.average(a, weights=1 + a * a, keepdims=True),
        ],
        [np.average(a, (1, 0), 1 + a.T * a.T), np.cov(a), np.cov(v), np.cov(a, v, bias=True)],
        [np.cov(a, rowvar=False, ddof=2), np.cov(a, fweights=[1, 2, 0, 3, 1, 1], aweights=w)],
        [np.corrcoef(a), np.corrcoef(v), np.corrcoef(a.T, v, rowvar=False)],
    ]


def counts(a, v):
    edges = np.sort(v)
    return [
        [np.histogram(a), np.histogram(a, 3, (-1, 1), weights=a * a), np.histogram(a, edges, density=True)],
        [np.histogram(a[:0], 2), np.histogram(a[0, :1], 3), np.histogram_bin_edges(a, 4)],
        [np.digitize(a, edges), np.digitize(a, edges[::-1], right=True)],
        [np.bincount(np.argsort(v) // 2, minlength=4), np.bincount(np.argsort(v) // 2, v, 3)],
    ]


def middles(a, v):
    least = 0 if NUMPY >= "2.2.0" else 0.01  # before, the quantile at 0 could be a value with no weight
    return [
        [np.median(a), np.median(a, 0), np.median(a, (0, 1), keepdims=True), np.median(a[:, :0], 1)],
        [np.quantile(a, 0.3, 1), np.quantile(a, [[0.1], [1]], 0, keepdims=True), np.quantile(v, 1)],
        [np.percentile(a, [10, 75]), np.percentile(a, 40, 1), np.quantile(a, 1 / (2 + v * v))],
        [np.quantile(a, [least, 0.4, 1], 1, method="inverted_cdf", weights=[0, 1, 2, 3, 1, 0])],
    ]


def without_nan(a, v):
    a = np.where([[0, 1, 0, 0, 1, 0], [1] * 6, [0] * 6], np.nan, a) if a.dtype.kind == "f" else a
    folds = [np.nansum, np.nanprod, np.nanmin, np.nanmax, np.nanmean, np.nanvar, np.nanstd, np.nanmedian]
    return [
        [fold(a, 1) for fold in [*folds, np.nancumsum, np.nancumprod, np.median]],
        [np.nanargmax(a, 0), np.nanargmin(a, keepdims=True), np.nanvar(a, 0, ddof=1), np.nanmedian(a)],
        [np.nanmax(a, 1, initial=0, where=v > 0), np.nanmean(a, where=v > 0), np.nanstd(a, keepdims=True)],
        [np.nanquantile(a, [0.2, 1], 1), np.nanpercentile(a, 30), np.quantile(a, 0.2, 1)],
        [np.nanquantile(a, 0.6, 1, method="inverted_cdf", weights=np.broadcast_to(v * v + 1, a.shape))],
    ]


FAMILIES = [averages, counts, middles, without_nan]


@pytest.mark.parametrize("family", FAMILIES)
def test_values(agree, normal, family):
    agree(family, normal(3, 6), normal(6))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("family", FAMILIES)
def test_narrow_dtypes(agree, normal, family, dtype):
    agree(family, (3 * normal(3, 6)).astype(dtype), np.array([3, -1, 0, 5, -4, 2], dtype))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(slopes_agree, normal, family):
    slopes_agree(family, normal(3, 6), normal(6))


def test_every_quantile_method(agree, normal):
    a = np.where(np.tri(5, 8, -1, bool), np.nan, normal(5, 8))
    agree(lambda a, q: [np.nanquantile(a, q, 1, method=m) for m in METHODS], a, np.linspace(0, 1, 17))


def test_complex_covariance(agree, normal):
    agree(
        lambda z: [np.cov(z), np.corrcoef(z), np.nanmean(z), np.median(z)], normal(2, 5) + 1j * normal(2, 5)
    )


def test_values_on_an_edge_go_to_its_right(agree):
    agree(lambda x: np.histogram(x, 30, (0, 0.9)), np.append(np.linspace(0, 0.9, 91), [np.nan, np.inf, -1]))


def test_sizes_that_depend_on_lazy_data(agree_lazily, normal):
    def results(x, labels):
        rules = ["doane", "fd", "rice", "scott", "sqrt", "sturges"]
        rules += ["auto"] if NUMPY >= "2.3.0" else []  # before, it had no bound on the number of bins
        edges = [np.histogram_bin_edges(x, rule) for rule in rules]
        return edges, np.bincount(labels, minlength=2), np.bincount(labels[:0]), np.histogram(labels, "sqrt")

    agree_lazily(results, normal(200) ** 3, np.array([4, 1, 1, 0], np.uint8))


def test_sizes_that_depend_on_traced_data_say_what_to_pass():
    labels = np.array([4, 1])
    assert lt.jit(np.bincount)(labels).tolist() == [0, 1, 0, 0, 1]
    with pytest.raises(ValueError, match="below minlength=3"):
        lt.jit(lambda x: np.bincount(x, minlength=3))(labels)
    with pytest.raises(lt.LazyTensorError, match="number of bins"):
        lt.jit(lambda x: np.histogram(x, "auto"))(labels)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: np.average(a, weights=a[0]),
        lambda a: np.average(a, 0, a[0]),
        lambda a: np.average(a, weights=a - a),
        lambda a: np.cov(a[None]),
        lambda a: np.cov(a, aweights=-abs(a[0])),
        lambda a: np.cov(a, fweights=[1, 2]),
        lambda a: np.bincount(a[0], minlength=9),
        lambda a: np.histogram(a, 0),
        lambda a: np.histogram(a, range=(1, 0)),
        lambda a: np.histogram(a / 0)[0],
        lambda a: np.histogram(a, a[0])[0],
        lambda a: np.digitize(a, a[0]),
        lambda a: np.quantile(a, 1.5),
        lambda a: np.percentile(a, 101 + a[0] ** 2),
        lambda a: np.quantile(a, 0.5, method="cubic"),
        lambda a: np.quantile(a, 0.5, weights=abs(a)),
        lambda a: np.quantile(a[:0], 0.5),
        lambda a: np.nanargmax(a * np.nan),
        lambda a: np.nanmax(a[:0]),
        lambda a: np.nanmean(a, dtype=int),
    ],
)
def test_errors(same_error, normal, mistake):
    same_error(mistake, normal(3, 6))
