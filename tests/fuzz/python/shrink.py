"""Makes a failing module smaller, by dropping statements and replacing expressions with their parts."""

import ast
import time

BLOCKS = ("body", "orelse", "finalbody")


def _statement_edits(tree):
    for node in ast.walk(tree):
        for field in BLOCKS:
            block = getattr(node, field, None)
            for at, statement in reversed(list(enumerate(block))) if isinstance(block, list) else ():
                inner = [getattr(statement, name, None) for name in BLOCKS]
                for replacement in [[], *filter(None, inner * (not isinstance(statement, ast.FunctionDef)))]:
                    rest = block[:at] + replacement + block[at + 1 :]
                    if rest or (field == "body" and not isinstance(statement, ast.Pass)) or field == "orelse":
                        yield node, field, rest or [ast.Pass()] * (field == "body")


def _simpler(value):
    if isinstance(value, ast.expr) and not isinstance(getattr(value, "ctx", None), ast.Store):
        parts = [x for x in ast.iter_child_nodes(value) if isinstance(x, ast.expr)]
        if not isinstance(value, ast.Tuple | ast.Slice | ast.Attribute):
            yield from parts[isinstance(value, ast.Call) :]
            if parts:
                yield from (ast.Constant(1), ast.Constant(0.5))


def _expression_edits(tree):
    for function in [node for node in tree.body if isinstance(node, ast.FunctionDef)]:
        for node in ast.walk(function):
            for field, value in ast.iter_fields(node):
                for simpler in _simpler(value):
                    yield node, field, simpler
                for at, item in enumerate(value) if isinstance(value, list) else ():
                    for simpler in _simpler(item):
                        yield node, field, [*value[:at], simpler, *value[at + 1 :]]


def shrink(source, fails, seconds=60):
    """The smallest module found in time for which `fails` holds."""
    deadline, tried, before = time.monotonic() + seconds, set(), None
    while source != before:
        before = source
        for edits in (_statement_edits, _expression_edits):
            position = 0
            while time.monotonic() < deadline:
                tree = ast.parse(source)
                if not (rest := list(edits(tree))[position:]):
                    break
                setattr(*rest[0])
                candidate = ast.unparse(tree) + "\n"
                if candidate not in tried and len(candidate) <= len(source) and fails(candidate):
                    source = candidate
                else:
                    position += 1
                tried.add(candidate)
    return source
