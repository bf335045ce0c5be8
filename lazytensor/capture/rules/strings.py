"""`eval` and `exec` of a string, which is walked as the body of a function."""

from __future__ import annotations

import ast
import builtins
from types import CodeType, FunctionType
from typing import Any

from lazytensor.capture import members
from lazytensor.capture.callables import rule
from lazytensor.capture.definitions import Definition, remember
from lazytensor.capture.liveness import bound_names, read_names
from lazytensor.capture.parsing import parse
from lazytensor.capture.session import active
from lazytensor.capture.values import UNBOUND


def _run(mode: str, source: Any, globals: Any = None, locals: Any = None) -> Any:
    if not isinstance(source, str):
        return NotImplemented
    session = active()
    parsed: Any = parse(source.strip(), "<string>", mode)
    frame, spaces = session.position[0], [x for x in (locals, globals) if x is not None]
    assigned = sorted(bound_names([parsed])) if spaces else []

    def value_of(name: str) -> Any:
        places = [members.entry(space, name) for space in spaces] or [frame.place(name)]
        return next((value for place in places if (value := place.get()) is not UNBOUND), UNBOUND)

    given = {name: value_of(name) for name in sorted(read_names(parsed))}
    given = {name: value for name, value in given.items() if value is not UNBOUND}
    module: Any = parse(f"def run({', '.join(given)}): return locals()")
    node = module.body[0]
    node.body = (
        [ast.Return(parsed.body)] if isinstance(parsed, ast.Expression) else [*parsed.body, *node.body]
    )
    compiled = compile(ast.fix_missing_locations(module), "<string>", "exec")
    code = next(x for x in compiled.co_consts if isinstance(x, CodeType))
    remember(code, Definition.of(node, code))
    function = session.made(FunctionType(code, _NAMESPACE))
    found = session.call(function, list(given.values()), {})
    for name in [name for name in assigned if mode == "exec" and name in found]:
        session.write(members.entry(spaces[0], name), found[name])
    return found if mode == "eval" else None


_NAMESPACE = {"__name__": "<string>"}
rule(builtins.eval)(lambda *args, **kwargs: _run("eval", *args, **kwargs))
rule(builtins.exec)(lambda *args, **kwargs: _run("exec", *args, **kwargs))
