// Just enough CUDA to run kernels on a CPU. Blocks run one after another. The C++ library is slow to compile, so this
// uses none of it.
#include <pthread.h>

#define __global__
#define __device__
#define __shared__ static
#define MATH(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
namespace cuda_math {
MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(tanh) MATH(sinh) MATH(cosh) MATH(sin) MATH(cos)
MATH(floor) MATH(ceil) MATH(fabs)
inline float pow(float x, float y) { return __builtin_powf(x, y); }
inline double pow(double x, double y) { return __builtin_pow(x, y); }
}
using namespace cuda_math;

struct Dim { unsigned x, y; };
static Dim gridDim, blockDim;
static thread_local Dim blockIdx, threadIdx;
static pthread_barrier_t barrier;
static void (*launched)(void**);
static void** arguments;
static bool threaded;

static void __syncthreads() { pthread_barrier_wait(&barrier); }

static void* one_thread_of_every_block(void* number) {
    const unsigned thread = (unsigned long)number;
    threadIdx = {thread % blockDim.x, thread / blockDim.x};
    for (unsigned block = 0; block < gridDim.x * gridDim.y; block++) {
        blockIdx = {block % gridDim.x, block / gridDim.x};
        launched(arguments);
        if (threaded) __syncthreads();  // the next block gets the same shared memory
    }
    return nullptr;
}

static void simulate(void (*kernel)(void**), Dim* dims, void** args, bool has_barrier) {
    gridDim = dims[0], blockDim = dims[1], launched = kernel, arguments = args, threaded = has_barrier;
    const unsigned long count = blockDim.x * blockDim.y;
    pthread_t threads[1024];
    pthread_barrier_init(&barrier, nullptr, count);
    for (unsigned long thread = 0; thread < count; thread++) {
        if (threaded) pthread_create(threads + thread, nullptr, one_thread_of_every_block, (void*)thread);
        else one_thread_of_every_block((void*)thread);
    }
    for (unsigned long thread = 0; threaded && thread < count; thread++) pthread_join(threads[thread], nullptr);
    pthread_barrier_destroy(&barrier);
}
