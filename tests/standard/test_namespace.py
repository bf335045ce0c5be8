"""Inspection, exchange with other libraries, and the names that `import lazytensor as np` needs."""

import contextlib

import numpy as np
import pytest

import lazytensor as lt


def test_inspection_agrees_with_numpy():
    xp = lt.zeros(1).__array_namespace__()
    ours, theirs = xp.__array_namespace_info__(), np.__array_namespace_info__()
    assert xp.__array_api_version__ == "2025.12"
    assert all(lt.zeros(1).__array_namespace__(api_version=year) is xp for year in ("2024.12", "2025.12"))
    assert ours.capabilities() == {"max dimensions": 64} | theirs.capabilities()  # older NumPy omits it
    assert ours.default_dtypes() == theirs.default_dtypes()
    assert ours.devices() == (ours.default_device(),) == ("cpu",)
    for kind in (None, "bool", "integral", "complex floating", ("bool", "real floating")):
        assert ours.dtypes(kind=kind) == theirs.dtypes(kind=kind)
    with pytest.raises(ValueError, match="device"):
        ours.dtypes(device="tape")


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64])
def test_finfo_gives_python_floats(dtype):
    ours, theirs = lt.finfo(lt.zeros(1, dtype)), np.finfo(dtype)
    assert (ours.dtype, ours.bits) == (theirs.dtype, theirs.bits)
    for name in ("eps", "max", "min", "smallest_normal", "tiny"):
        assert type(getattr(ours, name)) is float
        assert getattr(ours, name) == getattr(theirs, name)


def test_dlpack_shares_or_copies_as_asked():
    data = np.arange(6.0) * 1j
    shared, copied = lt.from_dlpack(data, device="cpu", copy=False), lt.from_dlpack(data, copy=True)
    assert np.shares_memory(np.from_dlpack(shared, copy=False), data)
    assert not np.shares_memory(np.from_dlpack(shared, device="cpu", copy=True), data)
    assert not np.shares_memory(np.from_dlpack(copied), data)
    np.testing.assert_array_equal(np.from_dlpack(copied[::-1] * 2), data[::-1] * 2)
    with pytest.raises(BufferError):
        copied.__dlpack__(max_version=(1, 0), dl_device=(2, 0))


def test_a_producer_is_asked_to_move_its_data_to_the_cpu():
    data = np.arange(3.0)

    class Elsewhere:
        def __dlpack__(self, *, dl_device=None, copy=None, **options):
            if dl_device != (1, 0) or copy is False:
                raise BufferError("not on the CPU")
            return data.__dlpack__(**options)

    class Old:
        def __dlpack__(self, stream=None):
            return data.__dlpack__()

    for producer, copy in ((Elsewhere(), None), (Elsewhere(), True), (Old(), None), (Old(), False)):
        assert lt.from_dlpack(producer, device="cpu", copy=copy).tolist() == [0, 1, 2]
    for options in ({}, {"device": "cpu", "copy": False}):
        with pytest.raises(BufferError, match="not on the CPU"):
            lt.from_dlpack(Elsewhere(), **options)
    with pytest.raises(ValueError, match="device"):
        lt.from_dlpack(Old(), device="tape")


EDGES = [0, 1, -1, 0.5, 0.1, 1e300, np.inf, np.nan, 1j, 1 + 0.1j]
EDGES += [
    sign * 2**bits + d for sign in (1, -1) for bits in (7, 8, 24, 31, 32, 53, 63, 64) for d in (-1, 0, 1)
]
DTYPES = ["i1", "u1", "i4", "u4", "i8", "u8", "f4", "f8", "c8", "c16"]


def held(value, dtype):
    """The value as a NumPy scalar, if the dtype has it exactly. Python compares ints and floats exactly."""
    if np.dtype(dtype).kind != "c":
        if value.imag:
            return None
        value = value.real
    with contextlib.suppress(OverflowError, ValueError), np.errstate(over="ignore"):
        scalar = np.dtype(dtype).type(value)
        if scalar.item() == value or value != value:
            return scalar
    return None


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize(
    "source",
    [each if each in ("i8", "f8") else pytest.param(each, marks=pytest.mark.slow) for each in DTYPES],
)
def test_a_cast_to_the_same_value_raises_where_one_would_change(source):
    values = [scalar for value in EDGES if (scalar := held(value, source)) is not None]
    for target in DTYPES:
        cast = lt.jit(lambda x, target=target: x.astype(target, casting="same_value"))
        for value in values:
            if (expected := held(value.item(), target)) is None:
                with pytest.raises(ValueError, match="same_value"):
                    cast(np.array([value]))
            else:
                np.testing.assert_array_equal(cast(np.array([value])), np.array([expected]), strict=True)


def test_the_greatest_and_least_elements(same):
    data = np.array([[2, np.nan, 7, -1], [4, 4, 0, 9]])
    x = lt.asarray(data)
    same(lt.top_k(x, 2), (np.array([[7.0, 2], [9, 4]]), np.array([[2, 0], [3, 0]])))
    same(lt.top_k(x, 2, axis=None, mode="smallest"), (np.array([-1.0, 0]), np.array([3, 6])))
    same(lt.top_k(x, 1, axis=0)[0], np.array([[4.0, 4, 7, 9]]))
    same(lt.top_k(x, 0)[0], np.empty((2, 0)))
    same(lt.grad(lambda x: lt.top_k(x, 2)[0].sum())(data), np.array([[1.0, 0, 1, 0], [1, 0, 0, 1]]))
    for k, mode in ((-1, "largest"), (5, "largest"), (1, "big")):
        with pytest.raises(ValueError, match=r"out of bounds|mode must"):
            lt.top_k(x, k, mode=mode)
    same(lt.argpartition(x, 0, descending=True)[:, 0], np.array([2, 3]))
    same(lt.minmax(x, axis=0), (data.min(0), data.max(0)))
    same(lt.minmax(x[1], initial=(-3, 5)), (np.float64(-3), np.float64(9)))
    lt.minmax(x, axis=0, out=(x[1], x[0]))
    same(x, np.array([data.max(0), data.min(0)]))
    x.partition(0, descending=True)
    same(x[:, 0], np.array([9.0, 2]))


def test_like_reaches_every_creation_function(same):
    def run(x):
        return [
            *[make(3, like=x) for make in (np.zeros, np.ones, np.arange, np.eye, np.identity, np.tri)],
            *[make([1, 2], like=x) for make in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)],
            np.array([x[1], x[0]], like=x),
            np.full(2, 1j, like=x),
            np.fromfunction(lambda i, j: i * 3 + j, (2, 3), like=x),
        ]

    x = np.array([4.0, 5.0])
    assert all(isinstance(made, lt.Tensor) for made in run(lt.asarray(x)))
    same(run(lt.asarray(x)), run(x))


def test_grids_and_positions(same):
    def run(xp):
        flat = xp.asarray([0, 7, 23])
        return [
            *[
                xp.indices((2, 3)),
                xp.indices((2, 3), xp.int8, sparse=True),
                xp.ix_([2, 0], [True, False, True]),
            ],
            *[xp.mgrid[:2, 1:7:2], xp.mgrid[-1:1:5j], xp.mgrid[:2, 0:1:0.25], tuple(xp.ogrid[:2, 0:1:3j])],
            *[
                xp.r_[0, flat, 2:5, 0:1:3j],
                xp.r_[1, flat.astype("i1")],
                xp.c_[flat, xp.eye(3)],
                xp.c_[1, 2.5],
            ],
            *[xp.unravel_index(flat, (2, 3, 4), order) for order in "CF"],
            *[xp.ravel_multi_index((flat, -flat), (3, 4), ("clip", "wrap"), order) for order in "CF"],
            *[
                xp.tri(2, 4, 1, bool),
                xp.eye(2, k=2**70),
                xp.ptp(flat),
                xp.ones(2, xp.complex64),
                xp.zeros_like(flat, complex),
            ],
            *[xp.linspace(0, 2 + 4j, 3), xp.full((2,), 1j).sum(), xp.full(3, 2j, xp.complex64).cumprod()],
        ]

    same(run(lt), run(np))


def test_logarithmic_spacing():
    def run(xp):
        return [
            xp.logspace(-2, 3, 7),
            xp.logspace(0, [1, 2], 4, False, base=[2.0, 3.0], axis=1),
            xp.geomspace(3, 7000, 5),
            xp.geomspace([-1, 2], [-9, 50], 4, False, axis=-1),
        ]

    [found] = lt.evaluate(run(lt))
    for ours, theirs in zip(found, run(np), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, strict=True)
    assert found[2][[0, -1]].tolist() == [3, 7000]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp: xp.geomspace(0, 1),
        lambda xp: xp.unravel_index(6, (2, 3))[0],
        lambda xp: xp.ravel_multi_index((2, 0), (2, 3)),
    ],
)
def test_values_out_of_range_raise(mistake):
    for xp in (np, lt):
        with pytest.raises(ValueError, match=r"zero|out of bounds|invalid entry"):
            np.asarray(mistake(xp))


def test_out_is_written_and_returned(same):
    def run(xp):
        x = xp.asarray([[1, 5], [7, 2]])
        outs = [
            xp.zeros(2),
            xp.zeros(2, int),
            xp.zeros((2, 2), int),
            xp.zeros((4, 2)),
            xp.zeros((2, 2, 2), int),
        ]
        returned = [
            xp.sum(x, 0, out=outs[0]),
            xp.argmax(x, 1, out=outs[1]),
            xp.cumsum(x * 0.7, 1, out=outs[2]),
            xp.concatenate([x, x], out=outs[3]),
            xp.stack([x, x / 2], out=outs[4], casting="unsafe"),
        ]
        assert all(one is other for one, other in zip(returned, outs, strict=True))
        return outs

    same(run(lt), run(np))


def test_new_arrays_are_written_through_their_reshapes(same):
    def run(xp):
        base = xp.zeros((2, 3))
        made = [base, xp.eye(2), xp.ones_like(base), xp.array([[1, 2], [3, 4]]), xp.array(base), xp.tri(3)]
        for position, x in enumerate(made):
            x.ravel()[1::2] = position + 5
        xp.ascontiguousarray(base)[0, 0] = -1  # the same memory
        xp.ascontiguousarray(base.T)[0, 1] = -2  # a copy
        return made

    same(run(lt), run(np))
