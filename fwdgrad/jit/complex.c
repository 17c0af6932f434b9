/* Complex arithmetic as NumPy does it. C's own product and quotient treat infinities otherwise. */
typedef double _Complex complex;
#define INLINE static inline __attribute__((always_inline))
#define re __real__
#define im __imag__

INLINE complex from_parts(double x, double y) {
  complex z;
  re z = x, im z = y;
  return z;
}

INLINE complex times(complex a, complex b) {
  return from_parts(re a * re b - im a * im b, re a * im b + im a * re b);
}

/* Smith's method, which overflows only if the quotient does. */
static inline complex over(complex a, complex b) {
  const double x = __builtin_fabs(re b), y = __builtin_fabs(im b);
  if (x == 0 && y == 0) return from_parts(re a / x, im a / y);
  if (x >= y) {
    const double ratio = im b / re b, scale = 1 / (re b + im b * ratio);
    return from_parts((re a + im a * ratio) * scale, (im a - re a * ratio) * scale);
  }
  const double ratio = re b / im b, scale = 1 / (im b + re b * ratio);
  return from_parts((re a * ratio + im a) * scale, (im a * ratio - re a) * scale);
}

/* The sine and the cosine of one number share all their calls, which the compiler makes once.
   The C library is left the arguments at which these formulas would overflow. */
#define IS_TAME(angle, growth) (__builtin_fabs(angle) < __builtin_inf() && __builtin_fabs(growth) < 700)

INLINE complex hyperbolic(double y) { /* cosh y + i sinh y */
  const double grown = __builtin_expm1(__builtin_fabs(y)), shrunk = 1 / (1 + grown);
  return from_parts(0.5 * (1 + grown + shrunk), __builtin_copysign(0.5 * (grown + grown * shrunk), y));
}

INLINE complex complex_sin(complex z) {
  const complex h = hyperbolic(im z);
  const complex found = from_parts(__builtin_sin(re z) * re h, __builtin_cos(re z) * im h);
  return IS_TAME(re z, im z) ? found : __builtin_csin(z);
}

INLINE complex complex_cos(complex z) {
  const complex h = hyperbolic(im z);
  const complex found = from_parts(__builtin_cos(re z) * re h, -__builtin_sin(re z) * im h);
  return IS_TAME(re z, im z) ? found : __builtin_ccos(z);
}
