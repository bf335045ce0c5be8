"""What the user is told: of source, of loops, and of what cannot be compiled."""

import importlib.util
import linecache
import traceback

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.capture import loops

X = np.arange(12.0) - 3


def recursion(x):
    return x if x[0] < 1 else recursion(x / 2)


def ranks(x):
    if x[0] > 0:  # noqa: SIM108
        y = x
    else:
        y = x[0]
    return y + 1


def keyed(x):
    return {int(x[0]): 1.0}


RATES = iter([1.0, 2.0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (recursion, "recursion as a `while` loop"),
        (ranks, r"y is float64\[12\] after test_messages.py:\d+ and float64 after test_messages.py:\d+"),
        (keyed, "a key of a dict or set needs a value.* keep the values in an array"),
        (lambda x: x * sum(RATES), "advances an iterator"),
    ],
)
def test_a_refusal_names_the_line_and_one_change(function, message):
    with pytest.raises(lt.LazyTensorError, match=rf"^test_messages.py:\d+: .*{message}"):
        lt.jit(function)(X)


def test_a_traceback_has_one_line_for_each_of_the_users_calls():
    def helper(x):
        return x + np.ones(5)

    def f(x):
        for _ in range(20):
            with np.errstate(all="ignore"):
                x = helper(x)

    with pytest.raises(ValueError, match="broadcast") as caught:
        lt.jit(f)(X)
    frames = traceback.extract_tb(caught.tb)
    assert [frame.line for frame in frames if frame.filename == __file__][1:] == [
        "x = helper(x)",
        "return x + np.ones(5)",
    ]
    assert not any(frame.filename.endswith("statements.py") for frame in frames)


def test_explain_says_what_became_of_each_loop():
    def f(x):
        out, total, layers = np.zeros(12), 0.0, [np.sin, np.cos] * 6
        for i in range(12):
            out[i] = 2 * x[i]
        for v in out:
            total = 0.5 * total + v
        for k in range(12):
            total = layers[k](total)
        return total

    fates = lt.jit(f).program(X).explain().split("Python loops:\n")[1].splitlines()
    assert [fate.split(": ")[1].split(",")[0] for fate in fates] == ["parallel", "serial", "unrolled"]
    assert "carries total" in fates[1] and "a list index" in fates[2]


def test_explain_says_whether_steps_that_write_elements_depend_on_each_other(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")

    def f(a, x):
        for i in range(len(a)):
            a[i, : i + 1] = np.sin(a[i, : i + 1])
        for i in range(1, len(x)):
            x[i] = np.sin(x[i - 1])

    report = lt.jit(f).program(np.ones((500, 500)), np.ones(500)).explain()
    rows, chain = report.split("Python loops:\n")[1].splitlines()
    assert "parallel, on threads" in rows or "steps are independent" in rows  # with one core
    assert "serial, because a step may touch" in chain


def test_slow_unrolling_warns_once(monkeypatch):
    monkeypatch.setattr(loops, "_PATIENCE_SECONDS", 0)
    with pytest.warns(UserWarning, match="unrolled.* a key of a dict") as caught:
        lt.jit(lambda x: [{k: 1}[k] * x for k in range(12)])(X)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_lambdas_on_one_line_are_told_apart():
    pair = (lambda x: x if x[0] > 0 else -x, lambda x: (lambda y: 2 * y if y[0] > 0 else y)(x))
    assert [lt.jit(f)(X)[0] for f in pair] == [3, -3]


SOURCE = "import numpy as np\ndef f(x):\n    return np.abs(x) if x[0] < 0 else 1 * x\n"


def test_a_notebooks_cell_is_found(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(SOURCE), None, SOURCE.splitlines(True), "<cell 1>"))
    names = {"np": np}
    exec(compile("\n" + SOURCE.partition("\n")[2], "<cell 1>", "exec"), names)  # a statement at a time
    assert lt.jit(names["f"])(X)[0] == 3


def test_source_that_has_changed_is_not_believed(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(SOURCE.replace("1 * x", "2 * x"))
    with pytest.raises(lt.LazyTensorError, match=r"(?s)edited.py:3: bool\(\).* has changed"):
        lt.jit(module.f)(X)


def test_reports_and_pictures_name_variables(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")

    def f(x):
        levels = np.exp(x)
        for i in range(1, 12):
            levels[i] += np.sin(levels[i - 1])
        return levels

    program = lt.jit(f).program(X)
    assert "levels = <b>exp" in program.graph.to_dot() and "carries  levels" in program.explain()


def filled(x):
    y = np.zeros(3)
    y[0] = x[0]
    return y


@pytest.mark.parametrize("body", ["x if x[0] > 0 else -x", "filled(x)"])
def test_a_function_with_no_source_is_told_to_go_in_a_file(body):
    with pytest.raises(lt.LazyTensorError, match="define <lambda> in a file"):
        lt.jit(eval(f"lambda x: {body}"))(np.ones(3))


def test_outer_arrays_that_overlap_are_not_called_arguments():
    def f(x):
        state["u"] += x

    state = {"u": np.zeros(4)[:3]}
    with pytest.raises(lt.LazyTensorError, match=r"writes to state\['u'\], which shares .* its argument 'x'"):
        lt.jit(f)(state["u"].base[1:])
