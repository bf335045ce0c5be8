"""Writes to lazy arrays and through their views, against NumPy."""

import operator
import random

import numpy as np
import pytest

import lazytensor as lt

CUBE = np.arange(60.0).reshape(3, 4, 5)


@pytest.fixture
def on_numpy(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


def same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def random_item(draw, size, advanced):
    kinds = ["whole", "slice", "slice"] + ["int", "scalar"] * (size > 0)
    kind = draw.choice(kinds + ["array", "column", "mask"] * (advanced and size > 0))
    if kind == "slice":
        ends = [None, *range(-size - 1, size + 2)]
        return slice(draw.choice(ends), draw.choice([None, *ends]), draw.choice([1, 1, 2, -1, -2]))
    if kind in ("int", "scalar"):
        return (int if kind == "int" else np.int64)(draw.randrange(-size, size))
    if kind in ("array", "column"):
        places = np.array([draw.randrange(-size, size) for _ in range(2)])
        return places if kind == "array" else places[:, None]
    return np.array([draw.random() < 0.5 for _ in range(size)]) if kind == "mask" else slice(None)


def random_key(draw, shape, advanced):
    items = [random_item(draw, size, advanced) for size in shape]
    start = draw.randint(0, len(items))
    if draw.random() < 0.4:
        items[start : start + draw.randint(0, 2)] = [...]
    if draw.random() < 0.3:
        items.insert(draw.randint(0, len(items)), draw.choice([None, None, True]) if advanced else None)
    return tuple(items)


def lazily(key):
    """The key with Tensors for its arrays, and 0-d results for its NumPy integers."""
    return tuple(
        lt.asarray([x])[0] if isinstance(x, np.int64) else lt.asarray(x) if isinstance(x, np.ndarray) else x
        for x in key
    )


def random_view(draw, a, x):
    for _ in range(draw.randint(0, 3)):
        if draw.random() < 0.3:
            order = draw.sample(range(a.ndim), a.ndim)
            a, x = a.transpose(order), x.transpose(order)
        elif draw.random() < 0.2:
            shape = draw.choice([(-1,), (1, -1), (2, -1), (-1, 3)])
            if a.size and a.size % abs(np.prod(shape)) == 0:
                a, x = a.reshape(shape), x.reshape(shape)
        elif isinstance(a[key := random_key(draw, a.shape, False)], np.ndarray):
            a, x = a[key], x[lazily(key)]
    return a, x


def check_random_writes(seed):
    draw = random.Random(seed)
    a, x = CUBE.copy(), lt.asarray(CUBE).copy()
    pairs = [(a, x)]
    for step in range(6):
        pairs.append(random_view(draw, *draw.choice([pairs[0], draw.choice(pairs)])))
        target, tensor = draw.choice(pairs)
        key = random_key(draw, target.shape, True)
        try:
            shape = target[key].shape
        except IndexError:
            with pytest.raises(IndexError):
                tensor[lazily(key)] = 0
            continue
        shape = [draw.choice([size, size, 1]) for size in shape[draw.randint(0, len(shape)) :]]
        value = -100.0 * step - np.arange(np.prod(shape)).reshape(shape)
        how = draw.choice(["set", "set", "add", "at"])
        for array, index in ((target, key), (tensor, lazily(key) if step % 2 else key)):
            if how == "set":
                array[index] = value
            elif how == "add":
                array[index] += value
            else:  # NumPy's own `at` does not always broadcast rightly
                np.add.at(array, index, np.broadcast_to(value, target[key].shape).copy())
    for found, (expected, _) in zip(lt.evaluate(*[x for _, x in pairs]), pairs, strict=True):
        np.testing.assert_array_equal(found, expected, err_msg=f"seed {seed}")


def test_random_writes_through_random_views(on_numpy):
    for seed in range(150):
        check_random_writes(seed)


@pytest.mark.parametrize("seed", range(3))
def test_random_writes_in_kernels(seed):
    check_random_writes(seed)


def shifts(x):
    x[1:] = x[:-1]
    x[:, :-1] += x[:, 1:]
    x[...] = x[::-1]
    x[0], x[1] = x[1], x[0]
    x[:, :, :4] += x[:, :, :4].swapaxes(1, 2)


def views(x):
    for row in x:
        row -= row[0, 0]
    left, right = np.split(x, 2, axis=1)
    left *= right
    np.flip(np.moveaxis(x, 0, 2), 1)[0] = 7
    np.squeeze(np.expand_dims(x, 1))[1, 1] = [1, 2, 3, 4, 5]
    x.mT[2, 3].fill(-1)
    x[2].reshape(2, 2, 5)[1, 0] = 8


def masks(x):
    x[x > 55] = 0
    x[x[:, :, 0] < 10] = np.arange(5)
    x[:, np.array([True, False, True, False]), 1] = -1
    x[x > 40] += 0.5
    x[x < 3] = (x * 2)[x < 3]


def functions(x):
    np.copyto(x[0], x[1, 0], where=x[0] > 6)
    np.putmask(x, x > 50, [1.0, 2.0, 3.0])
    np.place(x[1], x[1] % 2 == 1, [-1, -2, -3])
    np.put(x[2], [0, 27, -1], [5, 6], mode="wrap")
    np.fill_diagonal(x[0], [9, 8])
    np.fill_diagonal(x[:, :2, 1], 4, wrap=True)
    np.put_along_axis(x, np.argmax(x, axis=1, keepdims=True), -5, axis=1)
    x.T.flat[3:40:7] = [1, 2]
    x[1, ::-1].sort(axis=0)


def outputs(x):
    assert np.add(x, 1, out=x) is x
    np.multiply(x[0, 0], 2, x[1])
    np.divide(1, x[2], out=x[0], where=x[2] > 50)
    np.sum(x[:, :, :2], axis=2, out=x[:, :, 4])
    np.clip(x, 1, 100, out=x)
    np.take(x[0, 0], [4, 0], out=x[1, 1, :2])
    x[:, :, :2] @= np.array([[0.0, 1.0], [2.0, 0.0]])


def repeats(x):
    x[[0, 1, 0], [1, 1, 1]] = np.arange(15).reshape(3, 5)
    np.subtract.at(x, ([0, 0], 2), 3)
    np.maximum.at(x[1], (slice(None), [0, 0, 4]), [50, 70, 0])
    np.multiply.at(x[2], [1, 1], 2)
    np.negative.at(x, ([0, 0, 0, 1], 3, 1))


@pytest.mark.parametrize("program", [shifts, views, masks, functions, outputs, repeats])
def test_a_program_leaves_what_numpy_does(program):
    a, x = CUBE.copy(), lt.asarray(CUBE)
    before, seen = x + 0, x[1:, ::2]
    program(a)
    program(x)
    for found, expected in zip(lt.evaluate(x, seen, before), (a, a[1:, ::2], CUBE), strict=True):
        same(found, expected)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_augmented_operators_show_under_other_names(name, on_numpy):
    a = np.arange(6, dtype=np.int16)
    x = lt.asarray(a)
    view = x[::2]
    for array in (a, x):
        assert getattr(operator, f"i{name}")(array, np.array([2], np.int32)) is array
    same(view, a[::2])


def test_scalars_are_rebound_and_arrays_without_axes_written(on_numpy):
    x = lt.arange(4)
    first = other = x[1]
    total = x.sum()
    first += 0.5
    total /= 4
    x[1] = 7
    assert (float(first), int(other), float(total)) == (1.5, 1, 1.5)
    cell = x[2, ...]
    cell += 3
    assert x.tolist() == [0, 7, 5, 3]
    alone = alias = lt.asarray(1.0)
    alone += 1
    assert float(alias) == 2


def test_casts(on_numpy):
    a, x = np.zeros(5, np.int8), lt.zeros(5, np.int8)
    b, y = np.ones(2, np.float32), lt.ones(2, np.float32)
    for ints, floats in ((a, b), (x, y)):
        ints[0] = 2.9
        ints[1:3] = np.array([[300, -1]])
        ints[3:] = [True, -1.5]
        np.add.at(ints, [0, 0], 100)
        np.add.at(floats, [0, 0, 1], np.array([0.1, 1e-9, 2.0**-24 + 2.0**-50]))
    same(x, a)
    same(y, b)


def test_parts_of_complex_numbers(on_numpy):
    z = lt.asarray([1 + 2j, 3 + 4j])
    part = z.imag
    z.real[0] = 5
    z[1:].imag = 7
    same(z, np.array([5 + 2j, 3 + 7j]))
    same(part, np.array([2.0, 7.0]))


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("x[3] = 0", IndexError),
        ("x[[0, 3]] = 0", IndexError),
        ("x[0, 0, 0] = 0", IndexError),
        ("x[0.5] = 0", IndexError),
        ("x[np.array([True, False])] = 0", IndexError),
        ("x[0] = [1, 2]", ValueError),
        ("x[0, 0] = [1, 2]", (ValueError, TypeError)),
        ("x[[0, 1]] = np.ones((3, 4))", ValueError),
        ("x[x == 0] = [1, 2]", ValueError),
        ("x[0, 0] = 300", OverflowError),
        ("x[0, 0] = float('nan')", ValueError),
        ("x[0, 0] = 1j", TypeError),
        ("x += 0.5", TypeError),
        ("x[0] += x", ValueError),
        ("np.add(x, x, out=x[0])", ValueError),
        ("np.copyto(x, 0.5)", TypeError),
        ("np.broadcast_to(x, (2, 3, 4))[0] = 1", ValueError),
        ("np.diagonal(x)[0] = 1", ValueError),
        ("del x[0]", ValueError),
    ],
)
def test_mistakes_raise_as_in_numpy(statement, error, on_numpy):
    for x in (np.zeros((3, 4), np.int8), lt.zeros((3, 4), np.int8)):
        with pytest.raises(error):
            exec(statement, {"np": np, "x": x})


def test_read_only_views_follow_their_base(on_numpy):
    x = lt.zeros((2, 2))
    stretched, diagonal = lt.broadcast_to(x[0], (3, 2)), x.diagonal()
    x[0, 0] = 1
    assert (stretched.tolist(), diagonal.tolist()) == ([[1, 0]] * 3, [1, 0])


@pytest.mark.parametrize(
    "make", [lt.constant, lambda a: lt.asarray(a, copy=False), lambda a: lt.placeholder(a.shape)]
)
def test_constants_shared_data_and_placeholders_are_read_only(make):
    x = make(CUBE)
    for target in (x, x.T):
        with pytest.raises(ValueError, match=r"read-only.*copy\(\)"):
            target[0] = 1
    x.copy()[0] = 1


def test_an_array_is_read_only_while_its_memory_is_lent():
    x = lt.asarray(CUBE)
    lent = np.from_dlpack(x)
    with pytest.raises(ValueError, match="DLPack"):
        x += 1
    del lent
    x += 1
    same(x, CUBE + 1)


def test_a_generator_writes_what_it_would_return(on_numpy):
    first, second = (lt.random.default_rng(0) for _ in range(2))
    x, order = lt.zeros((2, 3)), lt.arange(9)
    first.random(out=x[1])
    first.shuffle(order)
    same(x[1], second.random(3).numpy())
    same(order, second.permutation(9).numpy())


def test_a_write_that_depends_on_layout_raises(on_numpy):
    x = lt.asarray(CUBE)
    flat = x.reshape(-1)
    for target in (x, flat):
        with pytest.raises(lt.LazyTensorError, match="layout"):
            target[0] = 1
    del x, target
    flat[0] = -1
    assert float(flat.min()) == -1


def test_a_lazy_result_is_written_into_a_numpy_array(on_numpy):
    a, x = np.ones(3), lt.arange(3.0)
    a += x
    np.multiply(x, a, out=a, where=x > 1)
    np.add.at(a, [0, 0], x[1:])
    same(a, np.array([4.0, 2.0, 6.0]))


def test_gradients_follow_the_present_contents(on_numpy):
    w, v = lt.asarray([1.0, 2.0, 3.0]), lt.asarray(5.0)
    early = (w**2).sum()
    w[0] = v
    w *= 2
    by_w, by_v = lt.gradients((w**2).sum(), [w, v])
    assert (by_w.tolist(), float(by_v)) == ([20, 8, 12], 40)
    with pytest.raises(lt.LazyTensorError, match="before it was written"):
        lt.gradients(early, [w])


@pytest.mark.slow
def test_long_chains_of_views_and_writes(on_numpy):
    x = view = lt.zeros(5001)
    for _ in range(5000):
        view = view[1:]
        view[0] = 1
    assert float(x.sum()) == 5000
