"""The programs in the committed files, and what NumPy makes of the same mathematics.

`python -m tests.serialize.samples` writes the files of the present format. It never replaces one.
"""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lazytensor as lt
from lazytensor.graph import build
from lazytensor.graph.array_ops import ARRAY_OPS
from lazytensor.graph.scalar_ops import OPS
from lazytensor.serialize import container, opcodes

FILES = Path(__file__).parent / "files"
TABLE = np.array([0.5, -1.0, 2.0, 4.0])


class Layer(NamedTuple):
    weight: object
    bias: object


@dataclasses.dataclass
class Report:
    values: object
    unit: str = dataclasses.field(default="m", metadata={"static": True})


def every_kind():
    @lt.custom_vjp
    def doubled_slope(x):
        return x * 1.0

    doubled_slope.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))
    held, captured = lt.asarray(TABLE * 3), lt.random.default_rng(1)

    def model(x, layer, index, state, rate, rng, depth):
        h = np.tanh(x @ layer.weight + layer.bias) * held
        total, sums = lt.scan(lambda c, row: (c + row, c), np.zeros(4), h, reverse=True)
        state[1:3] += total[::-2] * rate
        spread = np.zeros(4, like=x)
        np.add.at(spread, index, TABLE[:3])
        values = {
            "mean": doubled_slope(h).mean(0),
            "sums": sums,
            "picked": np.concatenate([total[index], spread]).reshape(7, 1).T,
            "best": h.argmax(1),
            "running": np.cumsum(total * lt.arange(4)).astype(np.float32),
            "sorted": np.sort(h),
            "spectrum": np.fft.rfft(h) * 1j,
            "halved": lt.while_loop(lambda v: v > 1, lambda v: v / 2, rate * 40, max_steps=depth),
            "branch": lt.cond(rate > 0, lambda: total, lambda: -total),
            "noise": rng.random(2) + captured.random(2),
        }
        return Report(values), "done", None, [rate * 2]

    shapes = [("n", 3), (3, 4), (4,), (4,)]
    x, weight, bias, state = (lt.placeholder(shape, lt.float64) for shape in shapes)
    index = lt.placeholder((3,), lt.int64)
    return lt.jit(model).program(x, Layer(weight, bias), index, state, 0.5, lt.random.default_rng(0), 9)


def every_kind_arrays():
    random = np.random.default_rng(0)
    x, weight, bias, state = (random.standard_normal(shape) for shape in [(5, 3), (3, 4), (4,), (4,)])
    index, h = np.array([3, -1, 0]), np.tanh(x @ weight + bias) * TABLE * 3
    total, written = h.sum(0), state.copy()
    written[1:3] += total[::-2] * 0.25
    given = {"x": x, "weight": weight, "bias": bias, "index": index, "state": state}
    return given | {
        "written": written,
        "bias_slope": 2 * ((1 - np.tanh(x @ weight + bias) ** 2) * TABLE * 3).mean(0),
        "mean": h.mean(0),
        "sums": np.cumsum(h[::-1], 0)[::-1] - h,
        "picked": np.concatenate([total[index], [2.0, 0, 0, -0.5]])[None],
        "best": h.argmax(1),
        "running": np.cumsum(total * np.arange(4)).astype(np.float32),
        "sorted": np.sort(h),
        "spectrum": np.fft.rfft(h) * 1j,
        "halved": np.float64(0.625),
        "branch": total,
        "noise": (lt.random.default_rng(7).random(2) + lt.random.default_rng(1).random(2)).numpy(),
    }


def with_custom_op():
    grow = lt.custom_op(
        "grow", "exp(a) * b", lambda a, b: np.exp(a) * b, lambda a, b: (grow(a, b), np.exp(a))
    )
    a, b = lt.placeholder(("n",), lt.float64, name="a"), lt.placeholder((), lt.float64, name="b")
    return lt.compile([a, b], grow(a, b))


_SAMPLES = {"f": [0.25, 0.5, 0.75], "c": [0.25 + 1j, 0.5 - 2j, -0.75 + 0.5j], "b": [True, False, True]}
_MATRIX = np.array([[4.0, 1.0], [1.0, 3.0]])
_BAND = {"lower": 1, "upper": 0}
_CALLS = {
    "sort": ([TABLE], {}),
    "argsort": ([TABLE], {}),
    "searchsorted": ([np.sort(TABLE), TABLE], {"right": True}),
    "true_positions": ([TABLE > 0], {"count": 3}),
    "packbits": ([TABLE > 0], {"little": True}),
    "unpackbits": ([np.array([3, 200], np.uint8)], {"little": False}),
    "fourier": ([TABLE], {"kind": "rfft", "n": 4, "norm": "ortho"}),
    "qr": ([_MATRIX], {"mode": "r"}),
    "svd": ([_MATRIX], {"mode": "values"}),
    "eig": ([np.triu(_MATRIX)], {"vectors": False}),
    "eigh": ([_MATRIX], {"triangle": "L", "vectors": False}),
    "solve": ([_MATRIX, _MATRIX[:, :1] + 1], {}),
    "solve_triangular": ([_MATRIX, _MATRIX[:, :1] + 1], {"lower": True, "unit": False}),
    "eigh_evr": ([_MATRIX], {"triangle": "U", "vectors": True}),
    "band_lu": ([_MATRIX], _BAND | {"definite": False}),
    "band_solve": (
        [_MATRIX, ARRAY_OPS["band_lu"].numpy(_MATRIX, **_BAND, definite=False), _MATRIX],
        _BAND | {"transposed": True},
    ),
    "csr_product": ([_MATRIX[0], np.int32([1, 0]), np.int32([0, 0, 2]), _MATRIX], {}),
    "sparse_factor": ([_MATRIX[:1], np.array([[1, 0]]), np.array([[0, 1]])], {"n": 2}),
    "sparse_solve": (
        [_MATRIX[0], np.array([1, 0]), np.array([0, 1]), np.array(-1), _MATRIX],
        {"transposed": False, "raises": True},
    ),
    "column_basis": ([_MATRIX], {}),
    "pinv": ([_MATRIX, np.array(1e-9)], {}),
    "lstsq": ([_MATRIX, _MATRIX + 1, np.array(1e-9)], {}),
    "arbitrary_basis": ([_MATRIX], {"source": next(iter(lt.linalg.spectra._WITHOUT_GRADIENT))}),
}


def elementwise_cases(dtype):
    """For each op that the format allows in this dtype, its name and operands."""
    x = np.array(_SAMPLES.get(dtype.kind, [3, 1, 2]), dtype)
    for name, (arity, kinds) in opcodes.ELEMENTWISE.items():
        if dtype.kind in kinds and (name != "threefry" or dtype.itemsize == 8):
            operands = [np.array([True, False, False]), x, np.roll(x, 1)][-arity:]
            yield name, [operands[0] + 1] if name == "acosh" else operands


def of_cases(elementwise=(), calls=()):
    """A Program with a result for each case, and NumPy's values for them."""
    nodes, values = {}, {}
    for name, operands in elementwise:
        nodes[name] = build.apply(name, *map(build.data, operands))
        values[name] = np.asarray(OPS[name].numpy(*operands))
    for name in calls:
        operands, options = _CALLS.get(name, ([_MATRIX], {}))
        nodes[name] = build.call(ARRAY_OPS[name], *map(build.data, operands), **options)
        values[name] = ARRAY_OPS[name].numpy(*operands, **options)
    return lt.compile([], {name: lt.Tensor(node) for name, node in nodes.items()}), values


def with_run_time_sizes():
    def function(x):
        return np.append(lt.fori_loop(0, 2, lambda _, rest: rest[rest > rest.mean()], x), 0)

    return lt.jit(function).program(lt.placeholder((9,), lt.float64))


def with_absorbing_product():
    w, x = (lt.placeholder((2, 2), lt.float64) for _ in range(2))
    return lt.grad(lambda w, x: (x @ w)[0].sum()).program(w, x)


def every_op():
    dtypes = map(np.dtype, ["complex128", "bool", "uint64", "float64"])
    return of_cases({n: x for dtype in dtypes for n, x in elementwise_cases(dtype)}.items(), ARRAY_OPS)


if __name__ == "__main__":
    stem = FILES / f"format{container.FORMAT}"
    assert not stem.with_suffix(".lt").exists(), "a committed file must never change"
    FILES.mkdir(exist_ok=True)
    every_kind().save(f"{stem}.lt")
    np.savez(f"{stem}.npz", **every_kind_arrays())
    with_custom_op().save(f"{stem}_custom_op.lt")
    with_run_time_sizes().save(f"{stem}_sizes.lt")
    with_absorbing_product().save(f"{stem}_gradient.lt")
    program, values = every_op()
    program.save(f"{stem}_ops.lt")
    np.savez(f"{stem}_ops.npz", **values)
