// The loss and the update.

KERNEL softmax_cross_entropy(int samples, int classes, const real* logits, const real* targets, real* losses,
                             real* dlogits) {
    MY_COLUMN(sample, samples);
    const real *z = logits + at(sample, classes, 0), *target = targets + at(sample, classes, 0);
    real largest = z[0], sum = 0, total = 0, loss = 0;
    for (int c = 1; c < classes; c++) largest = fmax(largest, z[c]);
    for (int c = 0; c < classes; c++) sum += exp(z[c] - largest), total += target[c];
    for (int c = 0; c < classes; c++) {
        const real log_p = z[c] - largest - log(sum);
        loss -= target[c] * log_p;
        dlogits[at(sample, classes, c)] = exp(log_p) * total - target[c];
    }
    losses[sample] = loss;
}

struct Tensor { real* w; const real* g; real* slots; long long size; };  // slots is (slot count, size)
struct Tensors { Tensor each[MOST_TENSORS]; };  // passed by value, so a launch copies nothing from the host
enum Rule { SGD, RMSPROP, ADAM };

// The formulas of optimizers.py, for one tensor at each blockIdx.y. `variant` is nesterov or amsgrad.
KERNEL update(Tensors tensors, int rule, real momentum, real rho, real one_minus_rho, real epsilon, int variant,
              const real* step_size, const real* shrink) {
    const Tensor t = tensors.each[blockIdx.y];
    const real rate = *step_size;
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < t.size; i += gridDim.x * blockDim.x) {
        const auto slot = [&](int index) -> real& { return t.slots[index * t.size + i]; };
        const real g = t.g[i];
        real change;
        if (rule == SGD) {
            change = rate * g;
            if (momentum != 0) {
                const real velocity = slot(0) = momentum * slot(0) - change;
                change = variant ? change - momentum * velocity : -velocity;
            }
        } else if (rule == RMSPROP) {
            const real v = slot(0) = rho * slot(0) + one_minus_rho * g * g;
            change = rate * g / sqrt(v + epsilon);
            if (momentum != 0) change = slot(1) = momentum * slot(1) + change;
        } else {
            const real m = slot(0) = momentum * slot(0) + (1 - momentum) * g;
            real v = slot(1) = rho * slot(1) + one_minus_rho * g * g;
            if (variant) v = slot(2) = fmax(slot(2), v);
            change = rate * m / (sqrt(v) + epsilon);
        }
        t.w[i] = t.w[i] * (shrink ? *shrink : 1) - change;
    }
}
