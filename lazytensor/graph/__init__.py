"""The intermediate form: nodes, scalar operations, and graphs of them."""

from lazytensor.graph import special_ops  # noqa: F401  (it adds rows to the op table)
