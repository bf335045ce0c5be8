"""Cutting a failing program down to one that a person can read."""

import itertools
import re
import traceback
from dataclasses import replace

from tests.fuzz.program import NAME

MAX_ATTEMPTS = 200


def failure(program):
    """What running the program raises, or None."""
    try:
        program.run()
    except Exception as error:
        return error
    return None


def report(program, error):
    """The smallest program found that fails in the same place, as a script that ends with the failure."""
    attempts, tried = itertools.count(), set()
    while True:
        for smaller in _simpler(program):
            if smaller.snippet in tried or next(attempts) >= MAX_ATTEMPTS:
                continue
            tried.add(smaller.snippet)
            found = failure(smaller)
            if found and _place(found) == _place(error):
                program, error = smaller, found
                break
        else:
            told = "".join(traceback.format_exception(error, limit=-3))
            return program.snippet + "".join(f"# {line}\n" for line in told.splitlines())


def _place(error):
    last = traceback.extract_tb(error.__traceback__)[-1]
    return type(error), last.filename, last.lineno


def _simpler(program):
    def changed(**fields):
        return replace(program, **fields).pruned()

    def rewritten(line, text):
        return changed(lines=tuple(x._replace(text=text) if x is line else x for x in program.lines))

    arrays = {line.name: line for line in program.lines if line.shape is not None}
    outputs, steps = program.outputs, [line for line in arrays.values() if not line.is_input]
    for option in program.options:
        yield changed(options={name: value for name, value in program.options.items() if name != option})
    if len(outputs) > 1 or any(line.is_statement for line in program.lines):
        yield from (changed(outputs=(name,)) for name in outputs)
        yield from (changed(outputs=outputs[:at] + outputs[at + 1 :]) for at in range(len(outputs)))
    for line in reversed(program.lines):
        if line.is_statement:
            yield changed(lines=tuple(x for x in program.lines if x is not line))
    for line in reversed(steps):
        operands = [name for name in NAME.findall(line.text) if name in arrays]
        for operand in operands if line.name in outputs else ():
            yield changed(outputs=tuple(operand if name == line.name else name for name in outputs))
    for line in reversed(steps):
        fill = "whole" if program.check in ("check_values", "check_writes") else "real"
        if line.dtype.kind == "f" or fill == "whole":
            yield rewritten(line, f"data({line.shape}, '{line.dtype}', {fill!r}, 'c', seed={line.name[1:]})")
    for line in steps:
        for operand in filter(None, map(arrays.get, NAME.findall(line.text))):
            if (operand.shape, operand.dtype) == (line.shape, line.dtype) and operand.name != line.text:
                yield rewritten(line, operand.name)
    for line in program.lines:
        if line.is_input and "'c'" not in line.text:
            yield rewritten(line, re.sub(r"'[\w-]+', seed", "'c', seed", line.text))
