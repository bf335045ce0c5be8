"""Single operations. A move takes the builder and a value, adds lines, and returns the last."""

import numpy as np

from lazytensor.graph.dtypes import REAL
from lazytensor.graph.scalar_ops import OPS
from tests.fuzz.bounded import MONOTONIC
from tests.fuzz.namespaces import arity
from tests.fuzz.program import MAX_ELEMENTS, Unfit
from tests.fuzz.shapes import regrouped, size_up_to

NUMBERS = ("0", "1", "-1", "2", "3", "7", "0.0", "-0.0", "1.0", "0.5", "-2.5", "0.1", "True", "inf", "nan")
REDUCTIONS = ("sum", "sum", "sum", "sum", "max", "min", "mean", "prod", "var", "std", "any", "all")
# Arithmetic that a careless rewrite would drop.
NEAR_IDENTITIES = (
    *("{0} + 0.0", "{0} + -0.0", "{0} - 0.0", "{0} - -0.0", "{0} * 0", "{0} * 1", "{0} / 1", "{0} / 3"),
    *(
        "{0} - {0}",
        "{0} / {0}",
        "{0} + 1 - 1",
        "xp.negative({0} * -1)",
        "xp.equal({0}, {0})",
        "xp.pow({0}, 2)",
    ),
)
MAX_PRODUCT_WORK = 30_000_000
# Only random draws reach the first, and the others need complex values, which only programs that write have.
# Nor is there a function for `variation`, which only root finders use.
ELSEWHERE = ("variation", "threefry", "real", "imag", "conj", "complex")
ROWS = {name: op for name, op in OPS.items() if name not in ELSEWHERE}


def any_row(b, x):
    return row(b, x, b.one_of(*ROWS.values()))


def row(b, x, op):
    """A row of the op table, on `x` and as many other operands as it takes."""
    if op.name == "astype":
        return cast(b, x)
    if b.smooth and op.name == "stop_gradient":
        raise Unfit
    operands = [x, *[_operand(b, x) for _ in range(arity(op) - 1)]]
    b.random.shuffle(operands)
    if op.name == "where":
        operands[0] = b.add(f"{b.beside(x)} > 0")
    elif not hasattr(np, op.name):  # such a row has no promotion of its own
        dtype = x.dtype if x.dtype.kind == "f" else "float32"
        operands = [b.add(f"xp.astype({x if isinstance(y, str) else y}, '{dtype}')") for y in operands]
    if op.natural_operand is not None and not b.smooth:
        y = operands[op.natural_operand]
        is_signed = not isinstance(y, str) and y.dtype.kind == "i"
        operands[op.natural_operand] = b.add(f"{y} % 67") if is_signed else y
    if b.smooth and op.name not in MONOTONIC - {"sqrt", "log", "log1p"}:
        centre = b.one_of(0.5, 1.5)  # one of these is well inside each function's domain
        operands = [y if isinstance(y, str) else b.add(f"xp.tanh({y}) / 4 + {centre}") for y in operands]
    return b.add(f"xp.{op.name}({', '.join(map(str, operands))})")


def _operand(b, x):
    if b.chance(0.3):
        return b.one_of("2", "3", "0.5", "1.0") if b.smooth else b.one_of(*NUMBERS)
    return x if b.chance(0.08) and not b.smooth else b.beside(x)


def arithmetic(b, x):
    name = b.one_of("add", "add", "subtract", "multiply", "multiply", "maximum", "where", "abs", "negative")
    return row(b, x, OPS[name])


def near_identity(b, x):
    """Several forms side by side, since each costs little."""
    forms = [form.format(x) for form in b.random.sample(NEAR_IDENTITIES, 4)]
    b.results += [b.add(form) for form in forms[1:]]
    return b.add(forms[0])


def cast(b, x):
    return b.add(f"xp.astype({x}, '{b.one_of(*REAL, b.dtype)}')")


def clip(b, x):
    return b.add(f"xp.clip({x}, {b.one_of(0, 1, -1.5)}, {b.one_of(2, 3.5)})")


def created(b, x):
    axis = b.axis(x)
    size, ones = x.shape[axis], (1,) * (x.rank - axis - 1)
    choices = [
        f"xp.reshape(xp.arange({size}, dtype='{b.one_of('int32', 'int64')}'), {(size, *ones)}) % 5",
        f"xp.full({x.shape}, {b.one_of(0, 1, 3)}, dtype='{x.dtype}')",
    ]
    if x.rank > 1 and x.elements:
        choices.append(f"xp.eye({x.shape[-2]}, {x.shape[-1]}, k={b.one_of(0, 1, -2)}, dtype='{x.dtype}')")
    return b.add(f"{x} {b.one_of('+', '*')} xp.astype({b.one_of(*choices)}, '{x.dtype}')")


def triangle(b, x):
    if x.rank < 2:
        raise Unfit
    return b.add(f"xp.{b.one_of('tril', 'triu')}({x}, {b.one_of(0, 1, -3)})")


def transpose(b, x):
    if x.rank > 1 and b.chance(0.4):
        return b.add(f"xp.{b.one_of('swapaxes', 'moveaxis')}({x}, {b.axis(x)}, -1)")
    return b.add(f"xp.transpose({x}, {tuple(b.random.sample(range(x.rank), x.rank))})")


def reshape(b, x):
    choices = [f"xp.ravel({x})", f"xp.squeeze({x})", f"xp.expand_dims({x}, {b.random.randint(0, x.rank)})"]
    return b.add(b.one_of(*choices) if b.chance(0.25) else f"xp.reshape({x}, {regrouped(b.random, x.shape)})")


def flip(b, x):
    return b.add(f"xp.flip({x}, {b.axes(x)})")


def broadcast(b, x):
    room = min(max(200_000 // max(x.elements, 1), 2), 70)
    position = b.random.randint(0, x.rank)
    shape = (*x.shape[:position], size_up_to(b.random, room), *x.shape[position:])
    return b.add(f"xp.broadcast_to(xp.expand_dims({x}, {position}), {shape})")


def cut(b, x):
    def part(size):
        if size and b.chance(0.1):
            return str(b.random.randrange(-size, size))
        anywhere = ":".join(str(b.random.randint(-size - 1, size + 1)) for _ in range(2))
        return b.one_of(
            ":", ":", ":", "1:", ":-1", "2:-1", "::2", "1::3", "::-1", "-2::-2", f"{size // 2}:", anywhere
        )

    parts = [part(size) for size in x.shape[: b.random.randint(min(1, x.rank), x.rank)]]
    if b.chance(0.2):
        parts.insert(b.random.randint(0, len(parts)), "None")
    return b.add(f"{x}[{', '.join([*parts, '...'])}]")


def reduce(b, x, axes=None, keepdims=None):
    axes = axes or (b.axis(x) if x.rank and b.chance(0.5) else b.one_of(b.axes(x), b.axes(x), None))
    name = b.one_of(*REDUCTIONS)
    if name == "prod" and x.elements > 64:
        signs = f"xp.astype(xp.where({x} > 0, -1, 1), '{x.dtype}')"
        x = b.add(f"xp.tanh({x}) / 256 + 1" if b.smooth else signs)  # so that it stays in range
    return b.add(f"xp.{name}({x}, axis={axes}, keepdims={b.chance(0.5) if keepdims is None else keepdims})")


def position(b, x):
    axis = None if b.chance(0.2) else b.axis(x)
    return b.add(f"xp.{b.one_of('argmax', 'argmin')}({x}, axis={axis}, keepdims={b.chance(0.5)})")


def cumulative(b, x):
    return b.add(f"xp.{b.one_of('cumsum', 'cumsum', 'cumprod')}({x}, axis={b.axis(x)})")


def matmul(b, x):
    if not x.rank:
        raise Unfit
    on_left = b.chance(0.6)
    depth = x.shape[-1 if on_left or x.rank == 1 else -2]
    work = MAX_PRODUCT_WORK if x.dtype.kind == "f" else MAX_PRODUCT_WORK // 8
    most = min(work, 400_000 * depth) // max(x.elements, 1)
    width = size_up_to(b.random, min(most, 400_000 // max(depth, 1), 1100 if x.elements > 5000 else 70))
    if b.chance(0.15):
        other = b.input((depth,))
    elif x.rank > 1 and depth and x.elements // depth <= most and x.elements < 700 * depth and b.chance(0.3):
        other = b.add(f"xp.swapaxes({x}, -1, -2)")
    else:
        batch = [b.one_of(size, size, 1) for size in x.shape[:-2]] if b.chance(0.5) else []
        flipped = b.chance(0.3)
        other = b.input((*batch, depth, width) if on_left != flipped else (*batch, width, depth))
        other = b.add(f"xp.swapaxes({other}, -1, -2)") if flipped else other
    return b.add(f"xp.matmul({x}, {other})" if on_left else f"xp.matmul({other}, {x})")


def indices(b, shape, size):
    """Indices into an axis of this size, some of them repeated or counted from the end."""
    if not size:
        raise Unfit
    dtype = b.one_of("int64", "int64", "int32", "uint8" if size < 256 else "uint32")
    found = b.input(shape, dtype, range(0 if dtype[0] == "u" else -size, b.one_of(size, size, min(size, 3))))
    return b.add(f"(xp.astype({found}, 'int64') * 3 + 1) % {size}") if b.chance(0.2) else found


def gather(b, x):
    axis = b.axis(x)
    size, before = x.shape[axis], ":, " * axis
    count = size_up_to(b.random, min(max(3 * size, 40), 300_000 * size // max(x.elements, 1)))
    shape = b.one_of((count,), (count,), (size,), regrouped(b.random, (count,))[:2])
    match b.one_of("take", "index", "along", "pair", "mask"):
        case "take":
            return b.add(f"xp.take({x}, {indices(b, shape, size)}, axis={axis})")
        case "along":
            along = indices(b, (*x.shape[:axis], b.one_of(1, size, count), *x.shape[axis + 1 :]), size)
            return b.add(f"xp.take_along_axis({x}, {along}, axis={axis})")
        case "pair" if axis + 1 < x.rank:
            other = b.random.randrange(axis + 1, x.rank)
            first, second = indices(b, shape, size), indices(b, shape[-1:], x.shape[other])
            return b.add(f"{x}[{before}{first}, {':, ' * (other - axis - 1)}{second}]")
        case "mask":
            return b.add(f"{x}[{before}data({(size,)}, 'bool', seed={b.random.randrange(1000)})]")
    return b.add(f"{x}[{before}{indices(b, shape, size)}]")


def concat(b, x):
    axis = b.axis(x)
    pieces = [x]
    for _ in range(b.random.randint(1, 3)):
        shape = (
            *x.shape[:axis],
            b.one_of(0, 1, 3, size_up_to(b.random, x.shape[axis])),
            *x.shape[axis + 1 :],
        )
        pieces.append(b.input(shape) if b.chance(0.5) else arithmetic(b, x))
    b.random.shuffle(pieces)
    return b.add(f"xp.concat({pieces}, axis={axis})")


def stack(b, x):
    pieces = [x, *[arithmetic(b, x) for _ in range(b.random.randint(0, 3))]]
    return b.add(f"xp.stack({pieces}, axis={b.one_of(0, -1, b.random.randint(0, x.rank))})")


def pad(b, x):
    axes = b.axes(x)
    widths = [
        (b.one_of(0, 1, 1, 2, 5), b.one_of(0, 1, 1, 3)) if axis in axes else (0, 0) for axis in range(x.rank)
    ]
    mode = b.one_of(
        "'constant'", "'constant', constant_values=3", "'edge'", "'reflect'", "'symmetric'", "'wrap'"
    )
    return b.add(f"xp.pad({x}, {widths}, {mode})")


def roll(b, x):
    axes = b.axes(x)
    shifts = tuple(b.one_of(1, -1, 2, x.shape[axis] // 2, -17) for axis in axes)
    return b.add(f"xp.roll({x}, {shifts}, axis={axes})" if axes and b.chance(0.85) else f"xp.roll({x}, 3)")


def repeat(b, x):
    axis, count = b.axis(x), b.one_of(1, 2, 2, 3, 5)
    if x.elements * count > MAX_ELEMENTS // 2:
        raise Unfit
    if b.chance(0.5):
        return b.add(f"xp.tile({x}, {(count, *[1] * (x.rank - axis - 1))})")
    counts = [b.random.randint(0, 3) for _ in range(x.shape[axis])] if 0 < x.shape[axis] < 10 else count
    return b.add(f"xp.repeat({x}, {b.one_of(count, counts)}, axis={axis})")


# Each with its weight.
MOVES = {
    any_row: 14,
    arithmetic: 6,
    near_identity: 3,
    cast: 2,
    clip: 0.5,
    created: 1,
    triangle: 0.5,
    transpose: 4,
    reshape: 4,
    flip: 1,
    broadcast: 1,
    cut: 3,
    reduce: 5,
    position: 1.5,
    cumulative: 2,
    matmul: 3,
    gather: 4,
    concat: 2,
    stack: 1,
    pad: 1.5,
    roll: 1.5,
    repeat: 1.5,
}
