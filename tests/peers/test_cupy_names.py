"""The CuPy double allows nothing that real CuPy lacks. This needs CuPy installed, but no GPU."""

import importlib
import inspect
import re

import cupy
import pytest
from simulated_gpu import card
from simulated_gpu import cublas as simulated_cublas
from simulated_gpu.arrays import FUNCTIONS, METHODS, UFUNCS


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_exist_with_their_keywords(name):
    function = getattr(cupy, name)
    if name in UFUNCS:
        assert isinstance(function, cupy.ufunc)
    elif name == "pad":  # it takes **kwargs, and lists those that it allows
        assert all(f"'{keyword}'" in inspect.getsource(function) for keyword in FUNCTIONS[name])
    elif name != "matmul":  # a gufunc, which shows no signature
        assert FUNCTIONS[name] <= inspect.signature(function).parameters.keys()


@pytest.mark.parametrize("name", METHODS)
def test_methods_exist_with_their_keywords(name):
    signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
    assert all(keyword in signature for keyword in METHODS[name])


def test_the_rest_exists():
    assert callable(cupy.add.at)
    assert re.match(r".*(ndarray|__init__)\(shape, dtype=\w+, memptr=None, strides=None", cupy.ndarray.__doc__.strip())
    assert hasattr(cupy.cuda.MemoryPointer, "__add__")
    assert callable(cupy.cuda.runtime.getDeviceProperties)
    assert callable(cupy.RawModule.get_function)
    assert callable(cupy.get_default_memory_pool)


def test_memory_streams_and_graphs_exist_with_their_methods():
    for name, simulated in (card.CUDA_NAMESPACE | {"Graph": card.Graph}).items():
        real = getattr(cupy.cuda, name)
        if name not in ("get_current_stream", "using_allocator"):
            assert all(hasattr(real, method) for method in vars(simulated) if not method.startswith("_"))
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


@pytest.fixture
def cublas():
    """CuPy depends on nvmath from 14.3. The other tests also serve for 14.0, which Kaggle and Colab have."""
    if cupy.__version__.startswith("14.0."):
        return pytest.importorskip("nvmath.bindings.cublas")
    return importlib.import_module("nvmath.bindings.cublas")


@pytest.mark.parametrize(
    "name", [name for name, _ in inspect.getmembers(simulated_cublas, inspect.isfunction) if name[0] != "_"]
)
def test_cublas_functions_take_the_same_arguments_in_the_same_order(cublas, name):
    declared = getattr(cublas, name).__doc__.split("(")[1].split(")")[0]
    assert re.findall(r"\w+(?=,|$)", declared) == list(inspect.signature(getattr(simulated_cublas, name)).parameters)


def test_cublas_constants_have_their_real_values(cublas):
    from nvmath import CudaDataType

    for kind in ("Operation", "ComputeType", "GemmAlgo"):
        assert all(
            getattr(cublas, kind)[name] == value for name, value in vars(getattr(simulated_cublas, kind)).items()
        )
    assert simulated_cublas.DTYPES == {CudaDataType.CUDA_R_32F: "float32", CudaDataType.CUDA_R_64F: "float64"}
