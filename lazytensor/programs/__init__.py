"""Tracing a function or declaring inputs, and calling the result: `jit`, `compile` and `Program`."""
