"""The work that is recorded under one of the user's exception handlers, found from the running frames."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
from types import CodeType, FrameType

from lazytensor.errors import is_ours
from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node


class Attempts:
    """The work that one traced function or body has recorded under a handler."""

    def __init__(self, outer: Attempts | None) -> None:
        self._outer, self._nodes = outer, list[Node]()
        self._takes_all = False
        self._caller: FrameType | None = sys._getframe()  # whose handlers are around the transform
        while self._caller and (is_ours(self._caller) or self._caller.f_globals is vars(contextlib)):
            self._caller = self._caller.f_back

    def note(self, node: Node) -> None:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame is not self._caller:
            code = frame.f_code
            if code.co_exceptiontable and not is_ours(frame) and _is_handled(code, frame.f_lasti):
                break
            frame = frame.f_back
        if self._takes_all or frame is not self._caller:
            self._nodes.append(node)

    def ran(self) -> Node | None:
        """A true scalar that can be had only by doing all of that work that may raise."""
        found = None
        for node in filter(_may_raise, topological_order(self._nodes)):
            count = build.reduce("add", build.cast(build.cast(node, BOOL), INT64), range(len(node.shape)))
            holds = build.apply("greater_equal", build.reshape(count, ()), build.constant(0))
            found = holds if found is None else build.apply("logical_and", found, holds)
        outer = self._outer
        while found is not None and outer is not None:  # which may drop this body's results
            outer._takes_all, outer = True, outer._outer
        return found


def _may_raise(node: Node) -> bool:
    if isinstance(node, Result):
        loop = node.operands[0]
        return isinstance(loop, Loop) and any(map(_may_raise, loop.body.nodes))
    if isinstance(node, nodes.Map):
        return node.op == "pow" and node.dtype.kind == "i"
    return isinstance(node, nodes.Require | Call | nodes.Gather | nodes.Scatter)


@functools.lru_cache(maxsize=1024)
def _is_handled(code: CodeType, offset: int) -> bool:
    """Whether an error at this instruction reaches an `except`, `finally` or `with` that may stop it."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    may_suppress = "suppress" in code.co_names or "errstate" not in code.co_names
    for _ in entries:
        entry = next((each for each in entries if each.start <= offset < each.end), None)
        if entry is None:
            break
        offset = entry.target
        first, second = [dis.opname[op] for op in code.co_code[offset : offset + 4 : 2]]
        if first == "PUSH_EXC_INFO" and (second != "WITH_EXCEPT_START" or may_suppress):
            return True
    return False
