// Sliding windows. Backward kernels gather from the windows that cover a pixel, so no two threads write one value.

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

// Calls visit(position, tap) for each window that covers a pixel.
template <class Visit> __device__ inline void windows_over(const Window& w, int pixel, Visit visit) {
    for (int i = 0; i < w.down.taps; i++) {
        const int y = position_over(w.down, pixel / w.across.size, i);
        for (int j = 0; y >= 0 && j < w.across.taps; j++) {
            const int x = position_over(w.across, pixel % w.across.size, j);
            if (x >= 0) visit(y * w.across.out + x, i * w.across.taps + j);
        }
    }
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

// `shares` is (positions, N, taps, C). With one tap, that share goes to the whole window.
KERNEL col2im(int pixels, int columns, int channels, Window w, int taps, const real* shares, real* x) {
    MY_COLUMN(column, columns);
    const int samples = columns / channels, sample = column / channels, c = column % channels;
    MY_ROWS(pixel, pixels) {
        real sum = 0;
        windows_over(w, pixel, [&](int position, int tap) {
            sum += shares[at(at(at(position, samples, sample), taps, taps > 1 ? tap : 0), channels, c)];
        });
        x[at(pixel, columns, column)] = sum;
    }
}

KERNEL window_sums(int positions, int columns, Window w, const real* x, real* y) {
    MY_COLUMN(column, columns);
    MY_ROWS(position, positions) {
        real sum = 0;
        for (int tap = 0; tap < w.down.taps * w.across.taps; tap++) {
            const int pixel = pixel_under(w, position, tap);
            if (pixel >= 0) sum += x[at(pixel, columns, column)];
        }
        y[at(position, columns, column)] = sum;
    }
}

KERNEL max_pool(int positions, int columns, Window w, const real* x, real* y, int* winners) {
    MY_COLUMN(column, columns);
    MY_ROWS(position, positions) {
        real best = 0;
        int winner = -1;
        for (int tap = 0; tap < w.down.taps * w.across.taps; tap++) {
            const int pixel = pixel_under(w, position, tap);
            if (pixel < 0) continue;
            const real value = x[at(pixel, columns, column)];
            if (winner < 0 || value > best || value != value) best = value, winner = tap;  // NaN must spread
        }
        y[at(position, columns, column)] = best;
        if (winners) winners[at(position, columns, column)] = winner;
    }
}

KERNEL max_pool_backward(int pixels, int columns, Window w, const real* dy, const int* winners, real* dx) {
    MY_COLUMN(column, columns);
    MY_ROWS(pixel, pixels) {
        real sum = 0;
        windows_over(w, pixel, [&](int position, int tap) {
            const long long i = at(position, columns, column);
            if (winners[i] == tap) sum += dy[i];
        });
        dx[at(pixel, columns, column)] = sum;
    }
}
