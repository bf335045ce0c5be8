"""The generator reaches what it claims to, and the reference allows no more than it must."""

import contextlib
import itertools
import re
from random import Random

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.scalar_ops import OPS
from tests.fuzz import moves, patterns
from tests.fuzz.arrays import LAYOUTS, data, plain
from tests.fuzz.bounded import Bounded
from tests.fuzz.generator import sample
from tests.fuzz.namespaces import Library
from tests.fuzz.program import Builder, Unfit
from tests.fuzz.reference import Reference
from tests.fuzz.stepwise import Stepwise


def drawn(move):
    """The builders on which the move succeeds, out of some tries."""
    for seed in range(30):
        b = Builder(Random(seed), ("float32", "int16")[seed % 2], ("whole",))
        with contextlib.suppress(Unfit):
            b.results.append(move(b, b.input((5, 6), b.dtype)))
            yield b


def recorded_ops(b):
    scope = {"xp": Library(), "data": data, "inf": np.inf, "nan": np.nan}
    for line in b.lines:
        blank = lt.placeholder(line.shape, line.dtype)
        scope[line.name] = blank if line.is_input else eval(line.text, scope)
    return {op for _, op in lt.Graph([scope[b.results[-1].name]]).dag.nodes(data="op")}


@pytest.mark.parametrize("name", moves.ROWS)
def test_every_row_of_the_op_table_is_drawn(name):
    assert any(name in recorded_ops(b) for b in drawn(lambda b, x: moves.row(b, x, OPS[name])))


@pytest.mark.parametrize("move", [*moves.MOVES, *patterns.PATTERNS], ids=lambda move: move.__name__)
def test_every_move_mostly_succeeds(move):
    assert len(list(drawn(move))) >= 15


def test_every_loop_and_transform_is_drawn_inside_every_other():
    forms = ("scan", "fori_loop", "while_loop", "cond", "jit", "vmap", "jvp", "grad")
    pairs = set()
    for program in sample("nested", 400):
        inside = {}  # by level: the forms called in the functions that were last closed there
        for line in program.lines:
            if called := re.match(rf"xp\.({'|'.join(forms)})", line.text):
                pairs.update((called[1], inner) for inner in inside.pop(line.level + 1, ()))
                inside.setdefault(line.level, []).append(called[1])
    assert pairs == set(itertools.product(forms, forms))


@pytest.mark.parametrize(("family", "level"), [("writes", 0), ("nested_writes", 2)])
def test_every_kind_of_write_is_drawn(family, level):
    lines = [line for program in sample(family, 150) for line in program.lines]
    writes = "\n".join(line.text for line in lines if line.is_statement and line.level == level)
    for form in (r"\] = ", r"\] \+= ", r"\d -= ", r"0\.1\] = ", r"\.at\(", "out=", r"\], v\d+\[.*\] = "):
        assert re.search(form, writes), form


def test_the_rows_for_complex_values_are_drawn():
    ops = set()
    for program in sample("writes", 300):
        if "complex" in program.lines[0].text:
            scope = {}
            exec(program.snippet.rpartition("check_writes(")[0], scope)
            blanks = [lt.placeholder(x.shape, x.dtype.name) for x in map(plain, scope["inputs"])]
            outputs = scope["program"](Library(), *[blank.copy() for blank in blanks])
            ops.update(op for _, op in lt.Graph(outputs).dag.nodes(data="op"))
    assert ops >= set(moves.ELSEWHERE) - {"threefry", "variation"}


def test_dual_numbers_keep_nested_derivatives_apart():
    xp, x = Stepwise(), np.array(0.7)
    found = xp.grad(lambda a: a * xp.grad(lambda b: xp.sin(a * b))(a))(x)
    np.testing.assert_allclose(found, 2 * x * np.cos(x * x) - 2 * x**3 * np.sin(x * x))


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "broadcast"])
def test_a_layout_keeps_the_values(layout):
    for shape in [(), (0, 3), (4, 5, 6)]:
        np.testing.assert_array_equal(plain(data(shape, "f4", "real", layout)), data(shape, "f4", "real"))


def test_exact_values_are_held_to_their_bits():
    x = Bounded(np.array([0.0, 1.0, np.nan, np.inf]))
    assert not (x * 1).rejects(x.value).any()
    assert (x * 1).rejects(np.array([-0.0, np.nextafter(1, 2), 0, np.nan])).all()


def test_one_term_missing_from_a_long_sum_of_whole_numbers_shows():
    total = Reference().sum(Bounded(data((500_000,), "float32")), axis=None)
    assert total.rejects(np.asarray(total.value + 1))


def test_only_the_elements_beside_a_jump_may_differ():
    xp = Reference()
    steps = xp.floor(xp.exp(Bounded(np.log([3.0, 3.5]))))
    assert not steps.rejects(np.array([2.0, 3.0])).any()
    assert not steps.rejects(np.array([3.0, 3.0])).any()
    assert steps.rejects(np.array([3.0, 4.0])).tolist() == [False, True]
