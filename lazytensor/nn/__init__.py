"""Neural-network functions, named as in `torch.nn.functional`."""

from lazytensor.nn.activations import relu, sigmoid

__all__ = ["relu", "sigmoid"]
