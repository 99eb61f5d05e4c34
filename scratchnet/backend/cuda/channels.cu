// Arithmetic with one number for each channel. A null pointer leaves its term out.

KERNEL rectify(int pixels, int columns, int channels, const real* x, const real* scale, const real* shift,
               real slope, real* y, bool* positive) {
    MY_COLUMN(column, columns);
    const real a = scale ? scale[column % channels] : 1, b = shift ? shift[column % channels] : 0;
    MY_ROWS(pixel, pixels) {
        const long long i = at(pixel, columns, column);
        const real z = x[i] * a + b;
        y[i] = z > 0 ? z : slope * z;
        if (positive) positive[i] = z > 0;
    }
}

KERNEL masked(int pixels, int columns, const real* x, const bool* mask, int mask_per_pixel, real inside,
              real outside, real* y) {
    MY_COLUMN(column, columns);
    MY_ROWS(pixel, pixels) {
        const long long i = at(pixel, columns, column);
        y[i] = x[i] * (mask[mask_per_pixel ? i : column] ? inside : outside);
    }
}

KERNEL channel_mix(int pixels, int columns, int channels, const real* a, const real* a_scale, const real* b,
                   const real* b_scale, const real* shift, real* y) {
    MY_COLUMN(column, columns);
    const int c = column % channels;
    MY_ROWS(pixel, pixels) {
        const long long i = at(pixel, columns, column);
        y[i] = a[i] * a_scale[c] + b[i] * b_scale[c] + shift[c];
    }
}

// Sums a, or a * b, over the rows of a (rows, channels) matrix, into one row for each blockIdx.y. A block is
// channels wide and lanes high. There are no atomics, so the order and the rounding never vary.
KERNEL channel_sums(long long rows, int channels, const real* a, const real* b, real* sums) {
    __shared__ real partial[THREADS];
    const int c = blockIdx.x * blockDim.x + threadIdx.x;
    const long long first = blockIdx.y * blockDim.y + threadIdx.y;
    real sum = 0;
    for (long long row = first; c < channels && row < rows; row += gridDim.y * blockDim.y) {
        const long long i = at(row, channels, c);
        sum += b ? a[i] * b[i] : a[i];
    }
    partial[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || c >= channels) return;
    for (unsigned lane = 1; lane < blockDim.y; lane++) sum += partial[lane * blockDim.x + threadIdx.x];
    sums[at(blockIdx.y, channels, c)] = sum;
}
