"""The work that is recorded under one of the user's exception handlers, found from the running frames."""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
from types import CodeType, FrameType

from lazytensor.errors import is_ours
from lazytensor.graph import nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node


class Attempts:
    """The work that a function with no source has recorded under a handler."""

    def __init__(self) -> None:
        self._nodes = list[Node]()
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
        if frame is not self._caller:
            self._nodes.append(node)

    def fallible(self) -> list[Node]:
        """The part of that work that may raise."""
        return list(filter(_may_raise, topological_order(self._nodes)))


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
