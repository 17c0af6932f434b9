// Runs CUDA C on the CPU, one block at a time. Not modelled: warps, most atomics, dynamic shared
// memory, races between blocks, and the rounding of the device's math functions.
#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;

inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }
template <class T> T __ldg(const T* p) { return *p; }
template <class T> T atomicAdd(T* p, T x) { T old = *p; *p += x; return old; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T normcdf(T x) { return erfc(-x * M_SQRT1_2) / 2; }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float normcdff(float x) { return normcdf(x); }

namespace stand_in {
// Each thread is a coroutine, which runs until it reaches a barrier or returns.
const int STACK = 1 << 16;
static ucontext_t scheduler, threads[1024];
static unsigned current, waiting;
static void (*body)();
static void** arguments;

template <class T> void place(T& index, T size, unsigned n) {
  index = {n % size.x, n / size.x % size.y, n / size.x / size.y};
}

// Returns false if only some of the threads reach a barrier.
inline bool run_with_barriers(unsigned count) {
  static char* stacks = (char*)malloc(1024L * STACK);
  for (unsigned t = 0; t < count; t++) {
    getcontext(&threads[t]);
    threads[t].uc_stack.ss_sp = stacks + 1L * t * STACK;
    threads[t].uc_stack.ss_size = STACK;
    threads[t].uc_link = &scheduler;
    makecontext(&threads[t], body, 0);
  }
  do {
    for (waiting = current = 0; current < count; current++) {
      place(threadIdx, blockDim, current);
      swapcontext(&scheduler, &threads[current]);
    }
  } while (waiting == count);
  return !waiting;
}

inline bool launch(const unsigned* sizes, bool has_barriers) {
  gridDim = {sizes[0], sizes[1], sizes[2]};
  blockDim = {sizes[3], sizes[4], sizes[5]};
  unsigned count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned b = 0; b < gridDim.x * gridDim.y * gridDim.z; b++) {
    place(blockIdx, gridDim, b);
    if (has_barriers && !run_with_barriers(count)) return false;
    for (unsigned t = 0; t < count && !has_barriers; t++) place(threadIdx, blockDim, t), body();
  }
  return true;
}

// Takes the arguments from their addresses, one at a time.
template <class F, class... Done> void call(F kernel, void (*)(), void**, Done... done) {
  kernel(done...);
}
template <class F, class T, class... Rest, class... Done>
void call(F kernel, void (*)(T, Rest...), void** next, Done... done) {
  call(kernel, (void (*)(Rest...))0, next + 1, done..., *(T*)*next);
}

// The compiler spells out the parameters' types, with every typedef resolved.
template <class F> const char* spelled(F) { return __PRETTY_FUNCTION__; }
}  // namespace stand_in

inline void __syncthreads() {
  stand_in::waiting++;
  swapcontext(&stand_in::threads[stand_in::current], &stand_in::scheduler);
}

#define ENTRY_POINTS(kernel)                                                                     \
  extern "C" const char* types_of_##kernel() { return stand_in::spelled(kernel); }               \
  extern "C" int launch_##kernel(const unsigned* sizes, void** arguments, int has_barriers) {    \
    stand_in::arguments = arguments;                                                             \
    stand_in::body = [] { stand_in::call(kernel, kernel, stand_in::arguments); };                \
    return stand_in::launch(sizes, has_barriers);                                                \
  }
