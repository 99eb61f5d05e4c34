"""The CuPy double allows nothing that real CuPy lacks. This needs CuPy installed, but no GPU."""

import inspect

import cupy
import pytest
from cupy_double import FUNCTIONS, METHODS, UFUNCS


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_exist_with_their_keywords(name):
    function = getattr(cupy, name)
    if name in UFUNCS:
        assert isinstance(function, cupy.ufunc)
    elif name != "matmul":  # a gufunc, which shows no signature
        assert FUNCTIONS[name] <= inspect.signature(function).parameters.keys()


@pytest.mark.parametrize("name", METHODS)
def test_methods_exist_with_their_keywords(name):
    signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
    assert all(keyword in signature for keyword in METHODS[name])


def test_the_rest_exists():
    assert callable(cupy.add.at)
    assert {"shape", "strides"} <= inspect.signature(cupy.lib.stride_tricks.as_strided).parameters.keys()
