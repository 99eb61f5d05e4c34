"""Matrix products straight through cuBLAS. CuPy refuses its own during graph capture, and copies strided stacks."""

import math
import threading
from typing import Any

import numpy as np

from scratchnet.backend.device import Array

WORKSPACE_BYTES = 32 << 20  # ours, since cuBLAS may not allocate during capture
CUDA_TYPES = {"float32": 0, "float64": 1}  # CUDA_R_32F and CUDA_R_64F

_handles = threading.local()  # each belongs to one thread and one card


class Cublas:
    def __init__(self, cupy: Any, tf32: bool) -> None:
        from nvmath.bindings import cublas

        self._cupy, self._cublas, self._tf32 = cupy, cublas, tf32
        self._workspace = cupy.empty(WORKSPACE_BYTES, dtype=np.uint8)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """cuBLAS reads memory by columns and so sees each matrix transposed: it is asked for bᵀ aᵀ = outᵀ.

        Stacks are never multiplied in TF32: they are a transform convolution's, which amplifies rounding.
        """
        cublas, kind, types = self._cublas, CUDA_TYPES[out.dtype.name], self._cublas.ComputeType
        compute = types.COMPUTE_32F_FAST_TF32 if self._tf32 and out.ndim == 2 else types.COMPUTE_32F
        (a, a_operation, *a_steps), (b, b_operation, *b_steps) = self._operand(a), self._operand(b)
        same, transposed, *out_steps = self._operand(out)
        if same is not out or transposed != cublas.Operation.N:
            raise ValueError(f"cuBLAS cannot write a result with strides {out.strides}.")
        if (card := self._cupy.cuda.Device().id) not in vars(_handles).setdefault("by_card", {}):
            _handles.by_card[card] = cublas.create()
        cublas.set_stream(handle := _handles.by_card[card], self._cupy.cuda.get_current_stream().ptr)
        cublas.set_workspace(handle, self._workspace.data.ptr, WORKSPACE_BYTES)  # set_stream resets it
        one, zero, stack = np.ones(1, out.dtype), np.zeros(1, out.dtype), [math.prod(out.shape[:-2])] * (out.ndim > 2)
        steps = 1 + len(stack)  # between rows and, in a stack, between matrices
        (cublas.gemm_strided_batched_ex if stack else cublas.gemm_ex)(
            *(handle, b_operation, a_operation, out.shape[-1], out.shape[-2], a.shape[-1]),
            *(one.ctypes.data, b.data.ptr, kind, *b_steps[:steps], a.data.ptr, kind, *a_steps[:steps]),
            *(zero.ctypes.data, out.data.ptr, kind, *out_steps[:steps], *stack),
            *(compute if out.dtype == np.float32 else types.COMPUTE_64F, cublas.GemmAlgo.DEFAULT),
        )

    def _operand(self, array: Array) -> tuple[Array, int, int, int]:
        """The array, whether cuBLAS must transpose what it sees, and the steps between its runs and its matrices."""
        *stack, (height, down), (width, across) = zip(
            array.shape, (s // array.itemsize for s in array.strides), strict=True
        )
        stack = [(size, step) for size, step in stack if size > 1]
        if all(outer[1] == size * step for outer, (size, step) in zip(stack, stack[1:], strict=False)):  # noqa: RUF007
            between = stack[-1][1] if stack else 0
            if (width == 1 or across == 1) and (height == 1 or down >= width):
                return array, self._cublas.Operation.N, max(down, width), between
            if (height == 1 or down == 1) and across >= height:
                return array, self._cublas.Operation.T, across, between
        return self._operand(self._cupy.ascontiguousarray(array))
