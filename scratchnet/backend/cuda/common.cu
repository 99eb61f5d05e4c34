// Most kernels see a batch as a matrix with a row for each pixel and N*C columns. A thread keeps to one column, so
// neighbouring threads touch neighbouring memory. `real` is float or double.

#define KERNEL extern "C" __global__ void
#define MY_COLUMN(column, columns) \
    const int column = blockIdx.x * blockDim.x + threadIdx.x; \
    if (column >= (columns)) return
#define MY_ROWS(row, rows) for (int row = blockIdx.y; row < (rows); row += gridDim.y)

// Rows and columns each fit 32 bits, which divide quickly. Their product may not.
__device__ inline long long at(long long row, int columns, int column) { return row * columns + column; }
