"""The intermediate form: nodes, scalar operations, and graphs of them."""
