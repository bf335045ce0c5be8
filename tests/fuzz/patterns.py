"""Moves of several operations, in the shapes that the scheduler fuses, tiles and lays out anew."""

from tests.fuzz import moves
from tests.fuzz.program import MAX_ELEMENTS, Unfit
from tests.fuzz.shapes import regrouped, size_up_to


def _combined(b, x, y):
    return b.add(b.one_of("{} + {}", "{} - {}", "{} * {}", "xp.maximum({}, {})").format(x, y))


def costly(b, x):
    """Exact work that is too dear to repeat, so that a value with two readers is stored."""
    forms = ("xp.floor(({0} * {0} + {0}) / 2) % 5", "xp.minimum(xp.abs({0} * 3 - 1), 6) - {0}", "{0} % 3")
    return b.add(b.one_of("xp.tanh({0})", "xp.sin({0})", *([] if b.smooth else forms * 2)).format(x))


def normalise(b, x):
    """Reduce, then broadcast back, once or more."""
    axes = b.axes(x)
    for _ in range(b.one_of(1, 1, 2, 3)):
        x = costly(b, x) if b.chance(0.4) else x
        x = _combined(b, x, moves.reduce(b, x, axes, keepdims=True))
        axes = axes if b.chance(0.7) else b.axes(x)
    return x


def softmax(b, x):
    axes = b.axes(x)
    powers = b.add(f"xp.exp({x} - xp.max({x}, axis={axes}, keepdims=True))")
    return b.add(f"{powers} / xp.sum({powers}, axis={axes}, keepdims=True)")


def sibling_reductions(b, x):
    """Rows and columns of one value, side by side."""
    x = costly(b, x) if b.chance(0.5) else x
    shared = b.axes(x)
    for _ in range(b.one_of(2, 2, 3, 8)):
        source = moves.arithmetic(b, x) if b.chance(0.4) else x
        b.results.append(moves.reduce(b, source, b.one_of(shared, b.axes(x)), keepdims=True))
    return _combined(b, b.results[-1], b.results[-2]) if b.chance(0.4) else x


def crossed(b, x):
    """Work on a transpose, whose result is read the first way round again."""
    x = costly(b, x) if b.chance(0.5) else x
    first, second = b.axis(x), b.one_of(-1, b.axis(x))
    turned = b.add(f"xp.swapaxes({x}, {first}, {second})")
    if turned.shape == x.shape and b.chance(0.5):
        return _combined(b, x, turned)
    turned = b.one_of(moves.arithmetic, normalise, moves.cumulative)(b, turned)
    return _combined(b, x, b.add(f"xp.swapaxes({turned}, {first}, {second})"))


def regroup(b, x):
    """A stage in another shape, between two in this one."""
    x = costly(b, x) if b.chance(0.5) else x
    inner = b.add(f"xp.reshape({x}, {regrouped(b.random, x.shape)})")
    inner = b.one_of(normalise, normalise, crossed, moves.arithmetic, moves.roll, moves.flip)(b, inner)
    return _combined(b, x, b.add(f"xp.reshape({inner}, {x.shape})"))


def stencil(b, x):
    if not x.rank:
        raise Unfit
    axes, reach = b.axes(x)[-2:], b.one_of(1, 1, 2)
    for _ in range(b.one_of(1, 1, 2, 3)):
        x = costly(b, x) if b.chance(0.3) else x
        if b.chance(0.3):
            terms = [f"xp.roll({x}, {shift}, axis={axis})" for axis in axes for shift in (reach, -1)]
        else:
            if b.chance(0.6):
                widths = [(reach, reach) if axis in axes else (0, 0) for axis in range(x.rank)]
                x = b.add(f"xp.pad({x}, {widths}, {b.one_of('constant', 'edge', 'wrap', 'reflect')!r})")
            terms = [_shifted(b, x, axes, reach) for _ in range(b.one_of(2, 3, 5))]
        x = b.add(" + ".join(terms))
    return x


def _shifted(b, x, axes, reach):
    starts = [b.random.randint(0, 2 * reach) for _ in x.shape]
    parts = [f"{at}:{at - 2 * reach or ''}" if axis in axes else ":" for axis, at in enumerate(starts)]
    return f"{x}[{', '.join([*parts, '...'])}]"


def many_pieces(b, x):
    """Take a value apart along an axis, and put it together in another order or along another axis."""
    axis = b.axis(x)
    size, before = x.shape[axis], ":, " * axis
    count = min(size, b.one_of(3, 5, 9, 17, 40))
    if b.chance(0.5):
        pieces = [f"{x}[{before}{at}]" for at in b.random.sample(range(size), count)]
        join = f"xp.stack([{{}}], axis={b.axis(x)})"
    else:
        ends = [0, *sorted(b.random.sample(range(size), count)), size]
        pieces = [
            f"{x}[{before}{ends[at]}:{ends[at + 1]}]" for at in b.random.sample(range(count + 1), count + 1)
        ]
        join = f"xp.concat([{{}}], axis={axis})"
    return b.add(join.format(", ".join(piece + b.one_of("", "", " * 2", " + 1") for piece in pieces)))


def pairs(b, x):
    """Broadcast, then reduce, as for distances."""
    at = b.random.randint(0, x.rank)
    size = size_up_to(b.random, min(MAX_ELEMENTS // 2 // max(x.elements, 1), 600))
    shape = [b.one_of(1, each) for each in x.shape]
    other = b.input((*shape[:at], size, *shape[at:]))
    spread = _combined(b, b.add(f"xp.expand_dims({x}, {at})"), other)
    total = moves.reduce(b, b.add(f"xp.square({spread})") if b.chance(0.5) else spread, (b.axis(spread),))
    return b.one_of(moves.position, moves.reduce, moves.arithmetic)(b, total)


def channels(b, x):
    """A tiny innermost axis, like the colours of a pixel."""
    count = b.one_of(2, 3, 4, 6)
    if x.elements * count > MAX_ELEMENTS // 2:
        raise Unfit
    pixels = _combined(b, b.add(f"{x}[..., None]"), b.input(b.one_of((count,), (*x.shape, count))))
    return b.one_of(normalise, moves.reduce, moves.transpose, moves.matmul, moves.cumulative)(b, pixels)


def layer(b, x):
    """A matrix product with work before and after it."""
    product = moves.matmul(b, moves.arithmetic(b, x) if b.chance(0.3) else x)
    if b.chance(0.3):
        b.results.append(product)
    result = b.add(f"xp.maximum({product} + {b.beside(product)}, 0)")
    return b.one_of(costly, normalise, moves.reduce, moves.matmul, moves.transpose)(b, result)


def embedding(b, x):
    rows = moves.gather(b, costly(b, x) if b.chance(0.3) else x)
    return b.one_of(costly, normalise, moves.reduce, moves.gather)(b, rows)


def long_chain(b, x):
    """More than one loop body holds."""
    other = b.beside(x)
    for _ in range(b.one_of(4, 12)):
        x = b.add(f"xp.minimum(xp.abs({x} - {other}), 9) - {b.one_of(1, 2, other)}")
    return x


PATTERNS = {
    costly: 2,
    normalise: 8,
    softmax: 2,
    sibling_reductions: 5,
    crossed: 5,
    regroup: 5,
    stencil: 5,
    many_pieces: 3,
    pairs: 4,
    channels: 3,
    layer: 6,
    embedding: 4,
    long_chain: 0.5,
}
