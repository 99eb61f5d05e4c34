"""Matrix products straight through cuBLAS. CuPy refuses its own during graph capture."""

import threading
from typing import Any

import numpy as np

from scratchnet.backend.device import Array

WORKSPACE_BYTES = 32 << 20  # ours, since cuBLAS may not allocate during capture
CUDA_TYPES = {"float32": 0, "float64": 1}  # CUDA_R_32F and CUDA_R_64F
FIRST_WITH_TF32 = 80

_of_thread = threading.local()


class Cublas:
    def __init__(self, cupy: Any) -> None:
        from nvmath.bindings import cublas  # CuPy depends on it

        self._cupy, self._cublas = cupy, cublas
        self._workspace = cupy.empty(WORKSPACE_BYTES, dtype=np.uint8)
        has_tf32, types = int(cupy.cuda.Device().compute_capability) >= FIRST_WITH_TF32, cublas.ComputeType
        self._compute_types = {
            "float32": types.COMPUTE_32F_FAST_TF32 if has_tf32 else types.COMPUTE_32F,
            "float64": types.COMPUTE_64F,
        }

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """For matrices. cuBLAS reads memory by columns and so sees each transposed: it is asked for bᵀ aᵀ = outᵀ."""
        if a.shape[1] != b.shape[0] or out.shape != (a.shape[0], b.shape[1]):
            raise ValueError(f"Cannot multiply {a.shape} by {b.shape} into {out.shape}.")
        cublas, kind = self._cublas, CUDA_TYPES[out.dtype.name]
        (a, a_operation, a_stride), (b, b_operation, b_stride) = (self._operand(m, out.dtype) for m in (a, b))
        if not hasattr(_of_thread, "handle"):
            _of_thread.handle = cublas.create()
        cublas.set_stream(_of_thread.handle, self._cupy.cuda.get_current_stream().ptr)
        cublas.set_workspace(_of_thread.handle, self._workspace.data.ptr, WORKSPACE_BYTES)  # set_stream resets it
        one, zero = np.ones(1, out.dtype), np.zeros(1, out.dtype)
        cublas.gemm_ex(
            *(_of_thread.handle, b_operation, a_operation, out.shape[1], out.shape[0], a.shape[1]),
            *(one.ctypes.data, b.data.ptr, kind, b_stride, a.data.ptr, kind, a_stride),
            *(zero.ctypes.data, out.data.ptr, kind, out.shape[1]),
            *(self._compute_types[out.dtype.name], cublas.GemmAlgo.DEFAULT),
        )

    def _operand(self, matrix: Array, dtype: np.dtype) -> tuple[Array, int, int]:
        """The matrix, whether cuBLAS must transpose what it sees, and the length of a run in memory."""
        if matrix.flags.f_contiguous and matrix.dtype == dtype:
            return matrix, self._cublas.Operation.T, matrix.shape[0]
        return self._cupy.ascontiguousarray(matrix, dtype=dtype), self._cublas.Operation.N, matrix.shape[1]
