"""The matrix product and the transpose, called directly, for each shape of register file."""

import ctypes
import itertools
import mmap
import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

from lazytensor.backends import routines
from lazytensor.runtime import compiler, constants, plan, target
from lazytensor.schedule import products

FLAGS = ["-O2", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror", "-Wno-psabi", "-x", "c", "-"]
# Vector types work at any width, so every shape runs on every machine.
REGISTER_FILES = {"sse2": (16, 16), "avx2": (32, 16), "neon": (16, 32), "avx512": (64, 32)}
FORMS = ["a_windows", "b_windows", "a_windows b_windows", "b_packed", "a_windows b_packed"]
INSTALLED = [name for name in ("gcc", "clang") if shutil.which(name)]


def sources(register_file, forms=()):
    """The routines by name and item size, and by item size the scratch bytes and a panel's columns."""
    machine = target.host()
    if register_file != "host":
        vector_bytes, registers = REGISTER_FILES[register_file]
        machine = machine._replace(vector_bytes=vector_bytes, vector_registers=registers)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(target, "host", lambda: machine)
        functions = {("matmul", size): routines.matmul(f"f{size}") for size in (4, 8)}
        functions |= {("transpose", size): routines.transpose(size) for size in (4, 8)}
        for form, size in itertools.product(forms, (4, 8)):
            functions[form, size] = routines.matmul(f"f{size}", **dict.fromkeys(form.split(), True))
        return (
            functions,
            {size: routines.matmul_scratch_bytes(f"f{size}") for size in (4, 8)},
            {size: products.panel_columns(np.dtype(f"f{size}")) for size in (4, 8)},
        )


def joined(functions):
    return "".join(source.render() for source in functions.values())


class Fenced:
    """Memory between two pages that fault when touched."""

    def __init__(self, size):
        page = mmap.PAGESIZE
        size += -size % page
        whole = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
        for offset in (0, page + size):
            address = ctypes.c_void_p(whole.ctypes.data + offset)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        self.bytes = whole[page : page + size]

    def matrix(self, shape, steps, dtype, at_end):
        """A matrix with these strides, in elements, that touches one of the fences."""
        itemsize = np.dtype(dtype).itemsize
        reach = [(size - 1) * step * itemsize for size, step in zip(shape, steps, strict=True)]
        span = sum(map(abs, reach)) + itemsize
        start = (self.bytes.size - span if at_end else 0) - sum(r for r in reach if r < 0)
        return np.ndarray(shape, dtype, self.bytes, start, [step * itemsize for step in steps])


@pytest.fixture(scope="module")
def memory():
    return [Fenced(32 << 20) for _ in range(3)]


class Library(NamedTuple):
    functions: dict
    scratch: dict
    panel_columns: dict

    def call(self, name, itemsize, *arguments):
        plain = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
        self.functions[name, itemsize](*map(ctypes.c_int64, plain))

    def matmul(self, a, b, c, accumulate):
        def steps(x):
            return [stride // x.itemsize for stride in x.strides]

        scratch = self.scratch[c.itemsize]
        scratch.fill(0xFF)  # NaNs, should anything be read before it is written
        operands = [a, *steps(a), b, *steps(b), c, steps(c)[0]]
        self.call("matmul", c.itemsize, *c.shape, a.shape[1], *operands, accumulate, scratch)


@pytest.fixture(
    scope="module",
    params=[
        ("default", "host"),
        *(("default", name) for name in ("sse2", "avx512")),
        *(pytest.param(p, marks=pytest.mark.slow) for p in itertools.product(INSTALLED, REGISTER_FILES)),
    ],
    ids="-".join,
)
def library(request, tmp_path_factory):
    return built(*request.param, tmp_path_factory)


def built(name, register_file, tmp_path_factory, forms=()):
    command = [*compiler.find().command] if name == "default" else [name]
    if register_file == "host":
        command.append("-march=native")
    functions, scratch_bytes, panel_columns = sources(register_file, forms)
    if forms:
        functions = {key: source for key, source in functions.items() if key[0] in forms}
    path = tmp_path_factory.mktemp("routines") / "routines.so"
    subprocess.run(
        [*command, *FLAGS, "-shared", "-fPIC", "-o", path], input=joined(functions), text=True, check=True
    )
    loaded = ctypes.CDLL(str(path))
    return Library(
        {key: loaded[source.symbol] for key, source in functions.items()},
        {size: Fenced(needed).bytes[-needed:] for size, needed in scratch_bytes.items()},
        panel_columns,
    )


LAYOUTS = {
    "rows": lambda rows, columns: (columns, 1),
    "columns": lambda rows, columns: (1, rows),
    "reversed padded rows": lambda rows, columns: (-columns - 3, 1),
    "reversed padded columns": lambda rows, columns: (1, -rows - 131),
    "scattered": lambda rows, columns: (2 * columns + 1, -2),
    "one row": lambda rows, columns: (0, 1),
    "one column": lambda rows, columns: (1, 0),
}


def check_product(library, memory, rng, dtype, sizes, layouts):
    """Small whole numbers make every order of summation exact."""
    m, n, k = sizes
    at_end, accumulate, c_sign = rng.integers(2), int(rng.integers(2)), int(rng.choice([1, -1]))
    a = memory[0].matrix((m, k), LAYOUTS[layouts[0]](m, k), dtype, at_end)
    b = memory[1].matrix((k, n), LAYOUTS[layouts[1]](k, n), dtype, at_end)
    c = memory[2].matrix((m, n), (c_sign * (n + 3), 1), dtype, at_end)
    gaps = memory[2].matrix((m, n + 3), (c_sign * (n + 3), 1), dtype, at_end)
    gaps[...] = 0.5
    for operand in (a, b, c):
        operand[...] = rng.integers(-8, 9, operand.shape, np.int8)
    expected = np.array(a, np.float64) @ np.array(b, np.float64) + accumulate * c
    if not accumulate:
        c[...] = np.nan
    library.matmul(a, b, c, accumulate)
    assert np.array_equal(c, expected), (sizes, layouts, accumulate)
    assert np.count_nonzero(gaps == 0.5) == 3 * m, (sizes, layouts)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_product_at_every_edge(library, memory, dtype):
    rng = np.random.default_rng(0)
    for m, n in itertools.product([*range(1, 16), 53, 54, 55, 56], [*range(1, 20), *range(23, 140, 7)]):
        k = int(rng.choice([1, 2, 3, 7, 8, 10, 16, 17, 33, 64, 67]))
        check_product(library, memory, rng, dtype, (m, n, k), rng.choice(list(LAYOUTS), 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "sizes",
    [(128, 256, 257), (103, 531, 270), (3, 300, 1031), (8, 5003, 35), (131, 10, 513), (50, 3, 2051)],
    ids=str,
)
def test_product_across_blocks(library, memory, dtype, sizes):
    rng = np.random.default_rng(1)
    for layouts in [*itertools.product(["rows", "columns"], repeat=2), *zip(LAYOUTS, LAYOUTS, strict=True)]:
        check_product(library, memory, rng, dtype, sizes, layouts)


def window_offsets(rng, count):
    """Runs of neighbours, short or long, with gaps or overlaps between them, in either direction."""
    run, gap = rng.choice([1, 2, 3, 7, 20, 1000]), rng.choice([-2, 1, 2, 5])
    offsets = np.arange(count) + np.arange(count) // run * gap
    return (offsets - offsets.min())[:: rng.choice([1, 1, 1, -1])].copy()


def factor(fenced, rng, shape, dtype, form, width):
    """A matrix that touches a fence, its three arguments, and its tables of offsets."""
    at_end, values = rng.integers(2), rng.integers(-8, 9, shape, np.int8).astype(dtype)
    if form == "windows":
        rows, columns = (window_offsets(rng, count) for count in shape)
        span = fenced.matrix((int(rows.max() + columns.max()) + 1,), (1,), dtype, at_end)
        span[...] = rng.integers(-8, 9, span.shape)
        return span[rows[:, None] + columns], [span, 0, 0], [rows, columns]
    if form == "packed":
        panels = constants._panels(values, plan.Packed(values, 0, shape, (shape[1], 1), width)).ravel()
        span = fenced.matrix(panels.shape, (1,), dtype, at_end)
        span[...] = panels
        return values, [span, width, shape[0]], []
    steps = LAYOUTS[rng.choice(list(LAYOUTS))](*shape)
    matrix = fenced.matrix(shape, steps, dtype, at_end)
    matrix[...] = values
    return matrix, [matrix, *steps], []


@pytest.mark.slow
@pytest.mark.parametrize("register_file", REGISTER_FILES)
def test_window_and_packed_products(register_file, memory, tmp_path_factory):
    library, rng = built("default", register_file, tmp_path_factory, FORMS), np.random.default_rng(4)
    rows, columns = [1, 4, 5, 7, 9, 13, 54, 55], [1, 3, 8, 15, 16, 17, 33, 64, 67, 130]
    sizes = [(m, n, int(rng.choice([1, 2, 9, 16, 27, 67]))) for m in rows for n in columns]
    sizes += [(103, 531, 270), (9, 300, 1031), (12, 5003, 35), (131, 10, 513), (60, 256, 384), (54, 257, 256)]
    for form, dtype, (m, n, k) in itertools.product(FORMS, map(np.dtype, "fd"), sizes):
        kinds, width = dict(part.split("_") for part in form.split()), library.panel_columns[dtype.itemsize]
        a, a_arguments, a_tables = factor(memory[0], rng, (m, k), dtype, kinds.get("a"), width)
        b, b_arguments, b_tables = factor(memory[1], rng, (k, n), dtype, kinds.get("b"), width)
        tables = np.array([table.ctypes.data for table in a_tables + b_tables], np.uintp)
        accumulate, scratch = int(rng.integers(2)), library.scratch[dtype.itemsize]
        c = memory[2].matrix((m, n), (n, 1), dtype, rng.integers(2))
        c[...] = 3 if accumulate else np.nan
        scratch.fill(0xFF)
        arguments = [m, n, k, *a_arguments, *b_arguments, c, n, accumulate, scratch]
        library.call(form, dtype.itemsize, *arguments, *[tables] * ("windows" in form))
        assert np.array_equal(c, a.astype(float) @ b.astype(float) + 3 * accumulate), (form, dtype, m, n, k)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("m", [3, 20])
def test_long_product_is_accurate(library, m, order):
    rng = np.random.default_rng(2)
    a, b = rng.random((m, 50_000), np.float32), rng.random((50_000, 19), np.float32).copy(order)
    c = np.empty((m, 19), np.float32)
    library.matmul(a, b, c, 0)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), rtol=2e-6)


def test_infinity_stays_in_its_row_and_column(library):
    a, b, c = np.ones((11, 9)), np.ones((9, 13)), np.empty((11, 13))
    a[10, 2], b[4, 12] = np.inf, np.nan
    library.matmul(a, b, c, 0)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(c, (a[:, :, None] * b).sum(axis=1))


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_transpose_keeps_every_bit(library, memory, dtype):
    rng = np.random.default_rng(3)
    sizes = [1, 3, 7, 8, 9, 15, 16, 17, 31, 64, 101]
    for rows, columns, sign, at_end in itertools.product(sizes, sizes, [1, -1], [False, True]):
        source_row, target_row = sign * (columns + 5), sign * (rows + 2)
        source = memory[0].matrix((rows, columns), (source_row, 1), dtype, at_end)
        result = memory[1].matrix((columns, rows), (target_row, 1), dtype, at_end)
        gaps = memory[1].matrix((columns, rows + 2), (target_row, 1), dtype, at_end)
        source[...], gaps[...] = rng.integers(1, np.iinfo(dtype).max, source.shape, dtype), 0
        library.call("transpose", source.itemsize, rows, columns, source, source_row, result, target_row)
        assert np.array_equal(result, source.T), (rows, columns)
        assert np.count_nonzero(gaps) == result.size


def test_each_register_file_has_its_own_digests():
    digests = [source.digest for name in REGISTER_FILES for source in sources(name)[0].values()]
    # The transpose does not depend on the number of registers, so SSE2 and NEON share theirs.
    assert len(set(digests)) == len(digests) - 2


CROSS_TARGETS = {
    "avx2": (["--target=x86_64-linux-gnu", "-march=haswell"], "vfmadd", r"%rsp"),
    "avx512": (["--target=x86_64-linux-gnu", "-march=znver3", "-mavx512f"], "vfmadd", r"%rsp"),
    "neon": (["--target=aarch64-linux-gnu"], "fmla", r"\[sp"),
}


@pytest.mark.slow
@pytest.mark.parametrize("register_file", CROSS_TARGETS if "clang" in INSTALLED else [])
def test_inner_loops_are_fused_and_stay_in_registers(register_file):
    flags, fused, stack = CROSS_TARGETS[register_file]
    command = ["clang", *flags, "-ffreestanding", *FLAGS, "-S", "-o", "-"]
    text = joined(sources(register_file)[0])
    assembly = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    tiles = re.findall(r"^lt_tiles_\w+:.*?\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)
    assert tiles
    for tile in tiles:
        loops = [block for block in re.split(r"\n\.LBB|\n\S+ %bb\.", tile) if fused in block]
        inner = [block for block in loops if "Inner Loop Header" in block]
        assert inner
        assert not any(re.search(stack, block) for block in inner)
