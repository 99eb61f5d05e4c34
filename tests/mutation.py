"""Changing the source of the package's functions, as a reader would."""

import ast
import inspect
import textwrap


def tree_of(function):
    return ast.parse(textwrap.dedent(inspect.getsource(function)))


def install(monkeypatch, function, tree):
    """Give `function` the code of `tree`, wherever it has been imported to."""
    closure = "".join(f"    {name} = None\n" for name in function.__code__.co_freevars)  # __class__, for super()
    outer = ast.parse(f"def outer():\n{closure}    return {function.__name__}")
    outer.body[0].body.insert(-1, tree.body[0])
    scope = dict(function.__globals__)
    exec(compile(ast.fix_missing_locations(outer), inspect.getfile(function), "exec"), scope)
    monkeypatch.setattr(function, "__code__", scope["outer"]().__code__)


def edit(monkeypatch, function, old, new):
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    install(monkeypatch, function, ast.parse(source.replace(old, new)))
