"""Layers in a row."""

from scratchnet.layers.graph import Graph


class Chain(Graph):
    """The simplest graph: each layer's output is the next one's input."""
