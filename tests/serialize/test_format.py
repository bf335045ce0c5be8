"""The committed files load for good, and hold every opcode of the format."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt
from lazytensor.graph import array_ops, control, nodes
from lazytensor.graph.array_ops import ARRAY_OPS
from lazytensor.graph.dtypes import SUPPORTED
from lazytensor.graph.scalar_ops import OPS
from lazytensor.serialize import container, kinds, opcodes
from lazytensor.serialize.blueprint import nodes_within
from tests.serialize import samples
from tests.serialize.editing import opened
from tests.serialize.samples import FILES

both_backends = pytest.mark.parametrize("backend", ["numpy", "c"])
every_format = pytest.mark.parametrize("stem", [f"format{n + 1}" for n in range(container.FORMAT)])


def assert_same(found, expected):
    for name, value in found.items():
        tolerance = 1e-5 if value.dtype in (np.float32, np.complex64) else 1e-12
        assert_allclose(value, expected[name], rtol=tolerance, atol=1e-14, strict=True, err_msg=name)


def check_every_kind(program, stem="format1"):
    with np.load(FILES / f"{stem}.npz") as file:
        saved = dict(file)
    state, layer = saved["state"].copy(), samples.Layer(saved["weight"], saved["bias"])
    report, *rest = program(saved["x"], layer, saved["index"], state, 0.25, lt.random.default_rng(7))
    assert rest == ["done", None, [0.5]]
    assert (type(report).__name__, report.unit, len(report.values)) == ("Report", "m", 10)
    assert_same(report.values | {"written": state}, saved)

    bias, state = lt.asarray(saved["bias"]), lt.asarray(state)
    report = program(
        saved["x"], layer._replace(bias=bias), saved["index"], state, 0.25, lt.random.default_rng(7)
    )[0]
    assert_same({"bias_slope": lt.gradients(report.values["mean"].sum(), bias).numpy()}, saved)


@both_backends
@every_format
def test_each_format_gives_its_results(stem, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    check_every_kind(lt.load(FILES / f"{stem}.lt"), stem)
    custom = lt.load(FILES / f"{stem}_custom_op.lt", trusted=True)
    assert_allclose(custom(samples.TABLE, b=3.0), np.exp(samples.TABLE) * 3, rtol=1e-14)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
@every_format
def test_each_format_gives_each_op_its_meaning(stem, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    with np.load(FILES / f"{stem}_ops.npz") as expected:
        found = lt.load(FILES / f"{stem}_ops.lt")()
        assert set(found) == set(expected)
        assert_same(found, expected)


@both_backends
def test_format_2_keeps_run_time_sizes(backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    assert lt.load(FILES / "format2_sizes.lt")(np.arange(9.0)).tolist() == [7, 8, 0]


@both_backends
def test_format_2_keeps_absorbing_products(backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    x = np.array([[2.0, 3.0], [np.inf, np.nan]])
    assert lt.load(FILES / "format2_gradient.lt")(np.eye(2), x).tolist() == [[2, 2], [3, 3]]


def test_what_is_saved_today_gives_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    samples.every_kind().save(tmp_path / "new.lt")
    check_every_kind(lt.load(tmp_path / "new.lt"))


def test_the_committed_files_have_every_kind_of_node():
    members = [kind for module in (nodes, control, array_ops) for kind in vars(module).values()]
    classes = {kind for kind in members if isinstance(kind, type) and issubclass(kind, nodes.Node)}
    graphs = [lt.load(FILES / name)._computation.graph for name in ("format1.lt", "format2_sizes.lt")]
    assert {type(x) for graph in graphs for x in nodes_within(graph)} == classes - {nodes.Node, nodes.View}
    rows = [row for path in FILES.glob("*.lt") for row in opened(path)[0]["nodes"]]
    assert {row["kind"] for row in rows} == set(kinds.KINDS)
    assert {row["op"] for row in rows if row["kind"] == "elementwise"} == set(OPS) - {"astype"}
    assert {row["function"] for row in rows if row["kind"] == "call"} == set(ARRAY_OPS)


def test_every_op_and_dtype_has_a_word_and_can_be_saved(tmp_path):
    assert set(opcodes.ELEMENTWISE) == set(OPS) - {"astype"}
    assert set(opcodes.FOLDS) == {name for name, op in OPS.items() if op.reduction}
    assert set(opcodes.FUNCTIONS) == set(ARRAY_OPS)
    assert set(opcodes.DTYPES.values()) == set(SUPPORTED)
    program, values = samples.every_op()
    program.save(tmp_path / "ops.lt")
    assert len(lt.load(tmp_path / "ops.lt")._computation.graph.outputs) == len(values)


def test_the_documentation_has_every_word():
    page = (FILES.parents[2] / "docs" / "file-format.md").read_text()
    tables = (
        kinds.KINDS,
        opcodes.ELEMENTWISE,
        opcodes.FUNCTIONS,
        opcodes.ERRORS,
        opcodes.LOOP_LABELS,
    )
    assert [opcode for table in tables for opcode in table if f"`{opcode}`" not in page] == []


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "complex64"])
def test_each_op_compiles_for_each_kind_of_dtype_that_the_reader_lets_in(dtype, tmp_path):
    program, values = samples.of_cases(samples.elementwise_cases(np.dtype(dtype)))
    program.save(tmp_path / "ops.lt")
    assert_same(lt.load(tmp_path / "ops.lt")(), values)
