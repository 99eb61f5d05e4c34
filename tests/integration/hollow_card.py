"""A card that accepts work and does none, so that the real CuPy and nvmath run without a GPU.

Both reach CUDA through Cython modules that export tables of C functions. `plug_in` points those tables at a
HollowCard. All that CuPy itself does is then real: dispatch, copies, memory pools and its guards on capture.
Whatever is read back from the card is zero.
"""

import ctypes
import mmap
import os
from collections import Counter
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader
from itertools import count
from math import prod

TABLES = {"cyruntime", "cydriver", "cynvrtc", "cycublas"}
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 23)  # the longest has 23 arguments; none is a float
TO_DEVICE, TO_HOST = 1, 2  # of cudaMemcpyKind
MAJOR, MINOR = 75, 76  # of cudaDeviceAttr
OTHER_ATTRIBUTES = dict.fromkeys((1, 2, 3, 4, 5, 6, 7, 39), 1024) | {8: 48 << 10, 10: 32, 16: 40}  # sizes, warp, cores


@dataclass
class Account:
    launches: Counter = field(default_factory=Counter)  # by name
    stalls: Counter = field(default_factory=Counter)  # whatever ties the host to the card
    flop: int = 0  # in products


def integer(register):
    return ctypes.c_int(register).value  # the upper half is rubbish


def answer(address, value, kind=ctypes.c_int):
    kind.from_address(address).value = value


class HollowCard:
    """A method that is named after a C function stands for it. Any other C function succeeds and does nothing."""

    def __init__(self, capability):
        self.account, self.faults = Account(), []
        self._attributes = OTHER_ATTRIBUTES | dict(zip((MAJOR, MINOR), capability, strict=True))
        self._handles, self._kernel_names, self._stream_of_handle = count(1 << 12, 8), {}, {}
        self._device_memory, self._alive, self._capturing = [], [], None

    def c_function(self, name):
        def call(*registers):
            try:
                getattr(self, name, lambda *_: None)(*registers)
            except Exception as error:  # it cannot pass through C
                self.faults.append(f"{name}: {error!r}")
            return 0

        self._alive.append(C_FUNCTION(call))
        return ctypes.cast(self._alive[-1], ctypes.c_void_p)

    def _launch(self, name, stream):
        if self._capturing is None:
            self.account.launches[name] += 1
        elif stream != self._capturing:
            self.faults.append(f"{name} escaped a capture")

    def _stall(self, name):
        self.account.stalls[name] += 1
        if self._capturing is not None:
            self.faults.append(f"{name} in a capture")

    def _product(self, name, handle, *sizes):
        self._launch(name, self._stream_of_handle.get(handle, 0))
        self.account.flop += 2 * prod(map(integer, sizes))

    def _handle(self, out, *_):
        answer(out, handle := next(self._handles), ctypes.c_uint64)
        return handle

    cudaStreamCreate = cudaStreamCreateWithFlags = cudaStreamCreateWithPriority = cudaEventCreateWithFlags = _handle
    cudaGraphInstantiate = cudaGraphInstantiateWithFlags = cuCtxGetCurrent = _handle

    def cudaGetDevice(self, out, *_):
        answer(out, 0)

    def cudaGetDeviceCount(self, out, *_):
        answer(out, 1)

    def cudaDeviceGetAttribute(self, out, attribute, *_):
        answer(out, self._attributes.get(integer(attribute), 0))

    def cudaRuntimeGetVersion(self, out, *_):
        answer(out, 12090)

    cudaDriverGetVersion = cudaRuntimeGetVersion

    def nvrtcVersion(self, major, minor, *_):
        answer(major, 12)
        answer(minor, 9)

    def cudaMemGetInfo(self, free, total, *_):
        for out in (free, total):
            answer(out, 15 << 30, ctypes.c_size_t)

    def cudaHostAlloc(self, out, size, *_):
        self._alive.append(pages := mmap.mmap(-1, size or 1))  # they cost nothing until they are touched
        answer(out, start := ctypes.addressof(ctypes.c_char.from_buffer(pages)), ctypes.c_uint64)
        return range(start, start + size)

    def cudaMalloc(self, *registers):
        self._device_memory.append(self.cudaHostAlloc(*registers))

    def cudaFree(self, pointer, *_):
        if pointer:
            self._stall("free")

    def cudaPointerGetAttributes(self, out, pointer, *_):
        ctypes.memset(out, 0, 24)
        answer(out, 2 if any(pointer in block for block in self._device_memory) else 0)

    def cudaMemcpyAsync(self, target, source, size, kind, stream, *_):
        if integer(kind) == TO_HOST:
            ctypes.memset(target, 0, size)
        if integer(kind) in (TO_DEVICE, TO_HOST):
            self._stall("transfer")
        else:
            self._launch("memcpy", stream)

    def cudaMemcpy(self, target, source, size, kind, *_):
        self._stall("wait")
        self.cudaMemcpyAsync(target, source, size, kind, 0)

    def cudaMemsetAsync(self, target, value, size, stream, *_):
        self._launch("memset", stream)

    def cudaDeviceSynchronize(self, *_):
        self._stall("wait")

    cudaStreamSynchronize = cudaEventSynchronize = cudaDeviceSynchronize

    def cudaStreamBeginCapture(self, stream, *_):
        self._capturing = stream

    def cudaStreamIsCapturing(self, stream, out, *_):
        answer(out, stream == self._capturing)

    def cudaStreamEndCapture(self, stream, out, *_):
        self._capturing = None
        self._handle(out)

    def cudaGraphLaunch(self, graph, stream, *_):
        self._launch("graph", stream)

    def cuModuleLoadData(self, out, *_):
        self._stall("compilation")
        self._handle(out)

    def cuModuleGetFunction(self, out, module, name, *_):
        self._kernel_names[self._handle(out)] = ctypes.string_at(name).decode()

    def cuFuncGetAttribute(self, out, *_):
        answer(out, 1024)

    def cuLaunchKernel(self, kernel, *registers):
        name, sizes = self._kernel_names[kernel], list(map(integer, registers[:6]))  # of the grid, then of a block
        self._launch(name, registers[7])
        if min(sizes) < 1 or max(sizes[1:3]) >= 1 << 16 or prod(sizes[3:]) > 1024:
            self.faults.append(f"{name} cannot be launched with sizes {sizes}")

    def cublasCreate(self, out, *_):
        self._stall("cublasCreate")
        self._handle(out)

    def cublasSetStream(self, handle, stream, *_):
        self._stream_of_handle[handle] = stream

    def cublasGemmEx(self, handle, *registers):
        self._product("gemm", handle, *registers[2:5])

    cublasSgemm = cublasGemmEx

    def cublasGemmStridedBatchedEx(self, handle, *registers):
        self._product("batched gemm", handle, *registers[2:5], registers[19])

    def cublasSgemmStridedBatched(self, handle, *registers):
        self._product("batched gemm", handle, *registers[2:5], registers[16])

    def cublasSgemmBatched(self, handle, *registers):
        self._product("batched gemm", handle, *registers[2:5], registers[13])


def plug_in(capability):
    """Call it before CuPy is imported, and end the process with os._exit: destructors would outlive the card."""
    card, execute, originals = HollowCard(capability), ExtensionFileLoader.exec_module, []
    pointer, python = ctypes.c_void_p, ctypes.pythonapi
    signature_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(("PyCapsule_GetName", python))
    capsule = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, pointer, pointer)(("PyCapsule_New", python))

    def execute_and_redirect(loader, module):
        execute(loader, module)
        if module.__name__.rpartition(".bindings.")[2] in TABLES:
            originals.append(table := dict(module.__pyx_capi__))  # they own the signatures
            for name, original in table.items():
                module.__pyx_capi__[name] = capsule(card.c_function(name), signature_of(original), None)

    ExtensionFileLoader.exec_module = execute_and_redirect
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    from cuda import pathfinder

    pathfinder.load_nvidia_dynamic_lib = lambda *_, **__: None
    import cupy

    def empty_module(*_, **__):
        (module := cupy.cuda.function.Module()).load(b"nothing")
        return module

    cupy.cuda.compiler._compile_module_with_cache = empty_module
    cupy.cuda.compiler._nvrtc_version = (12, 9)
    return card
