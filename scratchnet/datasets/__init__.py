"""Well-known data sets, as in Keras. Each is downloaded once, checked against its SHA-256, and kept."""

from scratchnet.datasets import cifar10, fashion_mnist, mnist

__all__ = ["cifar10", "fashion_mnist", "mnist"]
