"""The user's subclasses of built-in containers and numbers keep their bases' ways, and are never stale."""

import collections
import enum
import types

import numpy as np
import pytest

import lazytensor as lt

pytestmark = pytest.mark.filterwarnings("ignore:.*traced")


class Sized:
    def __len__(self):
        return 0


class Indexed:
    def __getitem__(self, at):
        return [7.0, 7.0][at]


class Iterable:
    def __iter__(self):
        return iter([9.0, 8.0])


class Equal:
    __hash__ = None

    def __eq__(self, other):
        return True


class Shown:
    def __repr__(self):
        return "shown"


@pytest.mark.parametrize(
    ("mixin", "base", "use"),
    [
        (Sized, 2.5, bool),
        (Sized, [1.0, 2.0], lambda x: [*x, 1.0 in x]),
        (Sized, (1.0, 2.0), sum),
        (Indexed, collections.deque([1.0]), lambda x: [*x, *reversed(x)]),
        (Indexed, "ab", lambda x: [*x, *reversed(x)]),
        (Iterable, [1.0, 2.0], lambda x: [*x, *reversed(x)]),
        (Iterable, (1.0, 2.0), lambda x: [*reversed(x), 9.0 in x]),
        (Iterable, {0: 1.0}, lambda x: [*x, *x.values(), *reversed(x)]),
        (Equal, [1.0], lambda x: [x == 5, x != 5]),
        (Shown, "ab", str),
    ],
)
def test_python_falls_back_only_where_the_base_has_no_method(agrees, mixin, base, use):
    value = type("Own", (mixin, type(base)), {"__module__": __name__})(base)
    agrees(lambda: use(value), ())


def test_a_members_text_is_its_value():
    member = enum.StrEnum("Species", ["FOX"], module=__name__).FOX
    assert lt.jit(lambda x: x * {"fox": 0.5}.get(str(member), 1.0))(2.0) == 1


@pytest.mark.parametrize("use", [sum, sorted, lambda x: 3.0 in x, str])
@pytest.mark.parametrize("base", [collections.deque, set, frozenset, tuple])
def test_its_items_are_followed(same_story, base, use):
    kind = type("Own", (base,), {"__module__": __name__})

    def scenario(jit):
        box, seen = types.SimpleNamespace(items=kind()), []
        compiled = jit(lambda x: (x, use(box.items)))
        for items in ([1.0, 2.0], [2.0, 3.0], [4.0, 5.0]):
            box.items = kind(items) if base in (frozenset, tuple) else box.items
            box.items.__init__(items)
            seen.append(compiled(1.0))
        return seen

    same_story(scenario)


def test_a_captured_array_of_names_beside_a_write(agrees):
    names, bias = np.array(["a", "b"]), {"a": 0.5}

    def correct(readings):
        for at, name in enumerate(names):
            readings[at] -= bias.get(str(name), 0.0)

    agrees(correct, (np.ones(2),))


def test_a_member_is_found_by_a_run_time_value(agrees):
    stage = enum.IntEnum("Stage", ["EARLY", "LATE"], module=__name__)
    calls = [(np.eye(3)[at],) for at in range(3)]  # no member has the value 0
    agrees(lambda counts: counts * (2 if stage(counts.argmax()) is stage.LATE else 3), *calls)


def test_a_callback_whose_getattr_never_fails_is_followed():
    class Parameters(dict):
        __getattr__ = dict.get

        def __call__(self, x):
            return x * self.w

    parameters = Parameters()
    mapped = lt.jit(lambda: lt.tree.map(parameters, [1.0])[0])
    for parameters["w"] in (1.5, 2.0, 3.0):
        assert mapped() == parameters.w


def test_a_trace_for_plain_arrays_does_not_serve_a_subclass(monkeypatch):
    class Signal(np.ndarray):
        dt = 0.25

    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    plain, signal = np.ones(4), np.ones(4).view(Signal)
    scaled = lt.jit(lambda x: x.sum() * (2 if isinstance(x, Signal) else 1))
    assert [scaled(x) for x in (plain, plain, signal, signal, plain)] == [4, 4, 8, 8, 4]
    area = lt.jit(lambda x: x.sum() * getattr(x, "dt", 1.0))
    assert area(plain) == 4
    with pytest.raises(AttributeError, match="only the numbers"):
        area(signal)


@pytest.mark.parametrize("base", [dict, collections.OrderedDict])
def test_a_copy_of_a_dict_asks_for_its_items_where_python_does(agrees, base):
    class Doubling(base):
        def __getitem__(self, key):
            return 2 * super().__getitem__(key)

    table = Doubling(a=1.0)
    agrees(lambda x: x * dict(table)["a"] + {**table}["a"], (3.0,))
