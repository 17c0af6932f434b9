/* Vectors of the processor's own width, and how a function of them is applied to a block of numbers.
   Operators act on each lane. A comparison gives a mask, whose lanes have all bits set or none. */
#ifdef SINGLE
typedef float real;
typedef unsigned word;
#define LIBM(name) __builtin_##name##f
#else
typedef double real;
typedef unsigned long long word;
#define LIBM(name) __builtin_##name
#endif

#if defined __AVX512F__
#define WIDTH 64
#elif defined __AVX2__
#define WIDTH 32
#else
#define WIDTH 16
#endif
#define LANES (int)(WIDTH / sizeof(real))

typedef real vector __attribute__((vector_size(WIDTH), aligned(sizeof(real)), may_alias));
typedef word bits __attribute__((vector_size(WIDTH))); /* a cast between the two changes no bit */

#define INLINE static inline __attribute__((always_inline))
#define SIGN ((word)1 << (8 * sizeof(word) - 1))
#define all(number) ((vector){0} + (real)(number))
#define choose(mask, a, b) ((vector)(((bits)(mask) & (bits)(a)) | (~(bits)(mask) & (bits)(b))))

/* NaN in the other lanes, which leaves them to the C library. */
#define only_if(mask, y) ((vector)(~(bits)(mask) | (bits)(y)))
#define zero_if(mask, y) ((vector)(~(bits)(mask) & (bits)(y)))

INLINE vector magnitude(vector x) { return (vector)((bits)x & ~SIGN); }
INLINE vector times_sign(vector y, vector x) { return (vector)((bits)y ^ ((bits)x & SIGN)); }
INLINE vector with_sign(vector y, vector x) { return times_sign(magnitude(y), x); }
INLINE vector at_most(vector x, real limit) { return choose(x > limit, all(limit), x); }
INLINE vector at_least(vector x, real limit) { return choose(x < limit, all(limit), x); }

INLINE vector root(vector x) {
  vector y;
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++) y[i] = LIBM(sqrt)(x[i]);
  return y;
}

/* The leading half of the digits. The product of two such numbers is exact. */
INLINE vector shortened(vector x) { return (vector)((bits)x & (~(word)0 << (FRACTION_BITS / 2 + 1))); }

/* Adding this rounds a number to an integer, which then stands in the lowest bits of the sum. */
#define ROUNDER ((real)((word)3 << (FRACTION_BITS - 1)))
INLINE vector rounded(vector x) { return x + ROUNDER - ROUNDER; }
INLINE vector two_to(vector k) { return (vector)((bits)(k + (ROUNDER + BIAS)) << FRACTION_BITS); }

/* ----- Blocks: arrays of n numbers, with room for whole vectors ----- */

#define AT(array) (*(vector *)(array + i))
#define FOR_VECTORS for (long long i = 0; i < n; i += LANES)

/* What happens to lie beyond the last number could be slow to compute with. */
INLINE void pad(long long n, real *x) {
  static const real lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const long long i = n & -LANES;
  if (i < n) AT(x) = choose(*(vector *)lanes < (real)(n - i), AT(x), all(0.75));
}

INLINE int has_nan(vector x) {
  const bits is_nan = (bits)(x != x);
  word found = 0;
  for (int i = 0; i < LANES; i++) found |= is_nan[i];
  return found != 0;
}

/* A NaN among the results shows in their total. */
#define MEND(total, result, call) \
  if (has_nan(total)) \
    for (long long i = 0; i < n; i++) \
      if (result[i] != result[i]) result[i] = call;

#define DEFINE1(name) \
  EXPORT void vector_##name(long long n, real *result, real *x) { \
    vector total = {0}; \
    pad(n, x); \
    FOR_VECTORS total += AT(result) = name##_of(AT(x)); \
    MEND(total, result, LIBM(name)(x[i])) \
  }

#define DEFINE2(name) \
  EXPORT void vector_##name(long long n, real *result, real *x, real *y) { \
    vector total = {0}; \
    pad(n, x), pad(n, y); \
    FOR_VECTORS total += AT(result) = name##_of(AT(x), AT(y)); \
    MEND(total, result, LIBM(name)(x[i], y[i])) \
  }

/* Two functions of one argument. The compiler does the work that they share only once. */
#define DEFINE_PAIR(first, second) \
  EXPORT void vector_##first##_##second(long long n, real *one, real *other, real *x) { \
    vector total = {0}; \
    pad(n, x); \
    FOR_VECTORS { \
      const vector a = first##_of(AT(x)), b = second##_of(AT(x)); \
      AT(one) = a, AT(other) = b, total += a + b; \
    } \
    MEND(total, one, LIBM(first)(x[i])) \
    MEND(total, other, LIBM(second)(x[i])) \
  }
