// Just enough CUDA to run kernels on a CPU. Blocks run one after another.
#include <math.h>
#include <pthread.h>

#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

struct Dim { unsigned x, y; };
static Dim gridDim, blockDim;
static thread_local Dim blockIdx, threadIdx;
static pthread_barrier_t barrier;

static void __syncthreads() { pthread_barrier_wait(&barrier); }

// Returns 0, or 1 + the place of an argument whose size is not its parameter's.
template <class... P, size_t... I>
int simulate(void (*kernel)(P...), std::index_sequence<I...>, Dim* dims, void** args, size_t* sizes, bool threaded) {
    const size_t wanted[] = {sizeof(P)...};
    for (size_t i = 0; i < sizeof...(P); i++)
        if (sizes[i] != wanted[i]) return 1 + i;
    gridDim = dims[0], blockDim = dims[1];
    const auto one_thread_of_every_block = [&](unsigned thread) {
        threadIdx = {thread % blockDim.x, thread / blockDim.x};
        for (unsigned block = 0; block < gridDim.x * gridDim.y; block++) {
            blockIdx = {block % gridDim.x, block / gridDim.x};
            kernel(*static_cast<P*>(args[I])...);
            if (threaded) __syncthreads();  // the next block gets the same shared memory
        }
    };
    std::vector<std::thread> threads;
    pthread_barrier_init(&barrier, nullptr, blockDim.x * blockDim.y);
    for (unsigned thread = 0; thread < blockDim.x * blockDim.y; thread++) {
        if (threaded) threads.emplace_back(one_thread_of_every_block, thread);
        else one_thread_of_every_block(thread);
    }
    for (auto& thread : threads) thread.join();
    pthread_barrier_destroy(&barrier);
    return 0;
}
