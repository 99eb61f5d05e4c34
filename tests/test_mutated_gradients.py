"""`scratchnet gradcheck` catches 1% planted in any term of any backward pass."""

import ast
import inspect
from contextlib import suppress

import numpy as np
import pytest
from mutation import install, tree_of

from scratchnet import layers, losses
from scratchnet.engine import convolution
from scratchnet.engine.convolution import depthwise, gathered, transformed
from scratchnet.gradient_check import samples

KINDS = [*layers.BUILT_IN.values(), layers.Graph]
MODULES = {inspect.getmodule(kind) for kind in KINDS} | {losses, convolution, depthwise, gathered, transformed}
OWNERS = [*MODULES, *(each for module in MODULES for each in vars(module).values() if isinstance(each, type))]
PASSES = {
    function.__qualname__: function
    for owner in OWNERS
    for name, function in vars(owner).items()
    if inspect.isfunction(function) and inspect.getmodule(function) in MODULES
    if name.endswith(("backward", "col2im", "value_and_gradient"))
    and "NotImplemented" not in inspect.getsource(function)
}


def terms(tree):
    """Each operand of a sum, each value that is added to an array, and each result: (parent, field, index)."""
    body = tree.body[0].body
    is_loss = tree.body[0].name == "value_and_gradient"  # whose earlier lines are the forward pass
    for node in (node for statement in (body[-1:] if is_loss else body) for node in ast.walk(statement)):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            yield from ((node, side, None) for side in ("left", "right"))
        elif isinstance(node, ast.AugAssign) or (
            isinstance(node, ast.Return) and not isinstance(node.value, ast.Tuple)
        ):
            yield node, "value", None
        elif isinstance(node, ast.Return | ast.Dict):
            parent, field = (node, "values") if isinstance(node, ast.Dict) else (node.value, "elts")
            yield from ((parent, field, index) for index in range(len(getattr(parent, field))))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ("where", "at"):
            yield from ((node, "args", index) for index in range(1, len(node.args)))


@pytest.mark.filterwarnings("ignore:The code of")
@pytest.mark.parametrize("name", sorted(PASSES))
def test_one_percent_in_any_term_is_caught(monkeypatch, name):
    function, planted, missed, reached = PASSES[name], 0, [], []

    def off(value):
        """Leaves shapes, indices and the zeros that sums start from as they are."""
        if isinstance(value, list):  # a merging layer's gradients
            return list(map(off, value))
        if getattr(value, "dtype", np.dtype(int)).kind != "f":
            return value
        reached.append(True)
        return value * 1.01

    monkeypatch.setitem(function.__globals__, "off", off)
    checks = sorted(samples.checks(), key=lambda check: not is_likely(check[0], function))
    for place in range(len(list(terms(tree_of(function))))):
        parent, field, index = list(terms(tree := tree_of(function)))[place]
        term = getattr(parent, field) if index is None else getattr(parent, field)[index]
        wrong = ast.Call(ast.Name("off", ast.Load()), [term], [])
        setattr(parent, field, wrong) if index is None else getattr(parent, field).__setitem__(index, wrong)
        with monkeypatch.context() as patch:
            install(patch, function, tree)
            reached.clear()
            if not isinstance(term, ast.Dict | ast.Constant) and not is_caught(checks, reached) and reached:
                missed.append(ast.unparse(term))
            planted += bool(reached)
    assert planted or "super()" in inspect.getsource(function)
    assert missed == []


def is_likely(check, function):
    """Whether the check is of something from the function's own file."""
    kind = getattr(layers, check, None) or getattr(losses, check, None)
    return kind.__module__ == function.__module__ if kind else "conv" in function.__module__


def is_caught(checks, reached):
    """A check that catches it moves to the front, which saves time on the next term."""
    for place, (_, check) in enumerate(checks):
        with suppress(AssertionError):
            assert check().ok
            continue
        checks.insert(0, checks.pop(place))
        return bool(reached)
    return False
