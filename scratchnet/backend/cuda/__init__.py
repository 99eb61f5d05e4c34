"""What only a GPU needs: CUDA kernels that twin the plain primitives, direct cuBLAS calls, and graph capture."""
