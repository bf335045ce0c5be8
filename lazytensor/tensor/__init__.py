"""The Tensor, with its history, views and lazy evaluation, and the state of a trace."""
