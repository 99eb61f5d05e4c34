// The kernels that are not generated. They see a batch as a matrix with a row for each pixel. A thread keeps to one
// column, so neighbouring threads touch neighbouring memory. `real` is float or double.

#define MY_COLUMN(column, columns) \
    const int column = blockIdx.x * blockDim.x + threadIdx.x; \
    if (column >= (columns)) return
#define MY_ROWS(row, rows) for (int row = blockIdx.y; row < (rows); row += gridDim.y)

// Rows and columns each fit 32 bits, which divide quickly. Their product may not.
__device__ inline long long at(long long row, int columns, int column) { return row * columns + column; }

struct Slide { int size, taps, stride, dilation, before, out; };  // as in windows.py
struct Window { Slide down, across; };

// The input pixel under a tap of the window at `position`, or -1 on the padding.
__device__ inline int pixel_under(const Window& w, int position, int tap) {
    const int y = position / w.across.out * w.down.stride + tap / w.across.taps * w.down.dilation - w.down.before;
    const int x = position % w.across.out * w.across.stride + tap % w.across.taps * w.across.dilation - w.across.before;
    return y < 0 || y >= w.down.size || x < 0 || x >= w.across.size ? -1 : y * w.across.size + x;
}

// Along one axis, the position at which `tap` meets `input`, or -1 if it never does.
__device__ inline int position_over(const Slide& s, int input, int tap) {
    const int start = input + s.before - tap * s.dilation;
    return start < 0 || start % s.stride || start / s.stride >= s.out ? -1 : start / s.stride;
}

KERNEL im2col(int positions, int columns, int channels, Window w, const real* x, real* patches) {
    MY_COLUMN(column, columns);  // (sample, tap, channel)
    const int taps = w.down.taps * w.across.taps, tap = column / channels % taps;
    const int source = column / channels / taps * channels + column % channels;
    MY_ROWS(position, positions) {
        const int pixel = pixel_under(w, position, tap);
        patches[at(position, columns, column)] = pixel < 0 ? 0 : x[at(pixel, columns / taps, source)];
    }
}

// A pixel gathers from the windows that cover it, so no two threads write one value.
KERNEL col2im(int pixels, int columns, int channels, Window w, const real* dpatches, real* dx) {
    MY_COLUMN(column, columns);  // (sample, channel)
    const int taps = w.down.taps * w.across.taps, first = column / channels * taps * channels + column % channels;
    MY_ROWS(pixel, pixels) {
        real sum = 0;
        for (int i = 0; i < w.down.taps; i++) {
            const int y = position_over(w.down, pixel / w.across.size, i);
            for (int j = 0; y >= 0 && j < w.across.taps; j++) {
                const int x = position_over(w.across, pixel % w.across.size, j), tap = i * w.across.taps + j;
                if (x >= 0) sum += dpatches[at(y * w.across.out + x, columns * taps, first + tap * channels)];
            }
        }
        dx[at(pixel, columns, column)] = sum;
    }
}
