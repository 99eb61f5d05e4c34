// Random numbers, the very same as random.py's, and reading images between their pixels.

typedef unsigned long long Bits;

// `key` mixes the seed with the step. The step may be in memory, where a replayed graph sees it change.
__device__ inline unsigned random_bits(Bits key, const Bits* step, int pixel, long long column) {
    const auto hash = [&](Bits place) {
        Bits z = place * 0x9E3779B97F4A7C15ull + key + (step ? *step * 0xDA942042E4DD58B5ull : 0);
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
        z = (z ^ z >> 27) * 0x94D049BB133111EBull;
        return unsigned(z >> 32);
    };
    return (hash((1ull << 48) + pixel) | 1) * hash(column);
}

KERNEL uniform(int pixels, int columns, Bits key, const Bits* step, long long first_column, real* out) {
    MY_COLUMN(column, columns);
    MY_ROWS(pixel, pixels) {
        out[at(pixel, columns, column)] = random_bits(key, step, pixel, first_column + column) / real(1ull << 32);
    }
}

KERNEL bernoulli(int pixels, int columns, Bits key, const Bits* step, long long first_column, unsigned limit,
                 bool* out) {
    MY_COLUMN(column, columns);
    MY_ROWS(pixel, pixels) {
        out[at(pixel, columns, column)] = random_bits(key, step, pixel, first_column + column) <= limit;
    }
}

KERNEL sample_bilinear(int pixels, int columns, int channels, int width, const real* image, const real* source_y,
                       const real* source_x, int repeat_edge, real* out) {
    MY_COLUMN(column, columns);
    const int height = pixels / width, beyond = !repeat_edge;
    const auto read = [&](int y, int x) -> real {
        return y < 0 || y >= height || x < 0 || x >= width ? 0 : image[at(y * width + x, columns, column)];
    };
    MY_ROWS(pixel, pixels) {
        const long long point = at(pixel, columns / channels, column / channels);
        const real y = fmin(fmax(source_y[point], real(-beyond)), real(height - 1 + beyond));
        const real x = fmin(fmax(source_x[point], real(-beyond)), real(width - 1 + beyond));
        const int top = floor(y), left = floor(x);
        const real upper = read(top, left) + (x - left) * (read(top, left + 1) - read(top, left));
        const real lower = read(top + 1, left) + (x - left) * (read(top + 1, left + 1) - read(top + 1, left));
        out[at(pixel, columns, column)] = upper + (y - top) * (lower - upper);
    }
}
