"""nvmath.bindings.cublas, from the cuBLAS manual: bare pointers to matrices that are stored by columns."""

import ctypes
from types import SimpleNamespace

import numpy as np

from simulated_gpu import card

Operation = SimpleNamespace(N=0, T=1)
ComputeType = SimpleNamespace(COMPUTE_32F=68, COMPUTE_64F=70, COMPUTE_32F_FAST_TF32=77)
GemmAlgo = SimpleNamespace(DEFAULT=-1)
DTYPES = {0: np.dtype(np.float32), 1: np.dtype(np.float64)}
last = SimpleNamespace(stream=0, workspace=None, compute_type=None)


def create():
    assert card.now.captured is None, "creating a handle allocates"
    return 1 + card.spec.in_use


def set_stream(handle, stream_id):
    last.stream, last.workspace = stream_id, None


def set_workspace(handle, workspace, workspace_size_in_bytes):
    last.workspace = workspace


def gemm_strided_batched_ex(
    handle, transa, transb, m, n, k, alpha, a, atype, lda, stride_a, b, btype, ldb, stride_b, beta, c, ctype, ldc,
    stride_c, batch_count, compute_type, algo,
):  # fmt: skip
    size, products = DTYPES[ctype].itemsize, []
    for item in range(batch_count):
        at_a, at_b, at_c = a + item * stride_a * size, b + item * stride_b * size, c + item * stride_c * size
        arguments = m, n, k, alpha, at_a, atype, lda, at_b, btype, ldb, beta, at_c, ctype, ldc, compute_type
        products.append(_product(handle, transa, transb, *arguments))
    last.stacked_compute_type = compute_type
    card.launch(lambda: [product() for product in products])


def gemm_ex(
    handle, transa, transb, m, n, k, alpha, a, atype, lda, b, btype, ldb, beta, c, ctype, ldc, compute_type, algo
):
    arguments = m, n, k, alpha, a, atype, lda, b, btype, ldb, beta, c, ctype, ldc, compute_type
    card.launch(_product(handle, transa, transb, *arguments))


def _product(handle, transa, transb, m, n, k, alpha, a, atype, lda, b, btype, ldb, beta, c, ctype, ldc, compute_type):
    assert handle == 1 + card.spec.in_use, "a handle belongs to one card"
    assert last.stream == card.get_current_stream().ptr
    assert last.workspace or card.now.captured is None
    assert atype == btype == ctype
    assert (compute_type == ComputeType.COMPUTE_64F) == (DTYPES[ctype] == np.float64)
    assert compute_type != ComputeType.COMPUTE_32F_FAST_TF32 or int(card.spec.compute_capability) >= 80
    last.compute_type = compute_type

    def matrix(pointer, rows, columns, leading, transposed=False):
        if transposed:
            return matrix(pointer, columns, rows, leading).T
        assert leading >= rows, "CUBLAS_STATUS_INVALID_VALUE"
        size = DTYPES[ctype].itemsize
        memory = (ctypes.c_char * (((columns - 1) * leading + rows) * size)).from_address(pointer)
        return np.ndarray((rows, columns), DTYPES[ctype], memory, strides=(size, leading * size))

    alpha, beta = (matrix(pointer, 1, 1, 1).item() for pointer in (alpha, beta))  # read from the host at once
    a, b, c = matrix(a, m, k, lda, transa), matrix(b, k, n, ldb, transb), matrix(c, m, n, ldc)
    return lambda: np.copyto(c, alpha * (a @ b) + (beta * c if beta else 0))
