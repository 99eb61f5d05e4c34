"""A stand-in for CuPy and cuBLAS that runs the real kernel sources on the CPU, and refuses what they refuse."""

from types import ModuleType, SimpleNamespace

from simulated_gpu import arrays, card, cublas, kernels

counts = card.counts


class _Cupy(ModuleType):
    """Each test gets a new one, and all count as the same, so that a kernel is compiled only once."""

    __eq__, __hash__ = lambda self, other: type(other) is _Cupy, lambda self: 0


def modules():
    """To put into sys.modules."""
    cupy = _Cupy("cupy")
    vars(cupy).update(arrays.namespace(), RawModule=kernels.RawModule, get_default_memory_pool=card.MemoryPool)
    cupy.cuda = SimpleNamespace(**card.CUDA_NAMESPACE)
    return {"cupy": cupy, "nvmath": ModuleType("nvmath"), "nvmath.bindings": SimpleNamespace(cublas=cublas)}
