"""Reverse mode through a Rule: the user's graph stands in for the derivative."""

from collections.abc import Container, Mapping

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.control import Rule
from lazytensor.graph.graph import substitute
from lazytensor.graph.nodes import Node


def rule_cotangents(
    rule: Rule, seeds: Mapping[int, Node], active: Container[Node]
) -> list[tuple[Node, Node]]:
    """The `active` arguments with their cotangents, given those of the results at some positions."""
    values, arguments, captured, closed_over = rule.split(rule.operands)
    if any(node in active for node in closed_over):
        message = (
            f"{rule.name} uses a value from around it that is being differentiated, but its "
            "custom_vjp covers only its arguments. Pass the value as an argument, or through lt.stop_gradient"
        )
        raise LazyTensorError(rule.at_line(message))
    if not any(node in active for node in arguments):
        return []
    if rule.backward is None and rule.is_solvers:
        message = (
            f"a solution from {rule.name} has no derivative of this order. Write the iteration as a loop"
        )
        raise LazyTensorError(rule.at_line(message))
    if rule.backward is None:
        message = (
            f"the custom_vjp of {rule.name} calls that function on other arguments, which works up to "
            "the second derivative. For higher ones, write fwd and bwd without such calls"
        )
        raise LazyTensorError(rule.at_line(message))
    cotangents = [seeds.get(position) or build.full(y.shape, 0, y.dtype) for position, y in enumerate(values)]
    # The graph reads the results, not the values behind them, so the next derivative uses the rule too.
    operands = [*cotangents, *build.ruled(rule), *arguments, *captured]
    new = substitute(rule.backward.nodes, dict(zip(rule.backward.inputs, operands, strict=True)))
    return [(x, new[part]) for x, part in zip(arguments, rule.backward.outputs, strict=True) if x in active]
