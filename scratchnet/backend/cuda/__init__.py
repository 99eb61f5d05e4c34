"""What only a GPU needs: generated kernels, direct cuBLAS calls, and graph capture."""
