/* The elementary functions of vectors, without branches, for float or double.

   Each reduces its argument to a short interval, on which a polynomial is accurate. It need only
   serve ordinary arguments: wherever it gives NaN, the C library is asked instead (see vectors.h).
   All of this holds whether or not the compiler fuses a product with a sum. */

/* ----- Exponentials: exp x = 2^k exp r, where x = k ln 2 + r ----- */

INLINE vector small_expm1(vector r) { return r + r * r * EXP_SERIES(r); }
INLINE vector minus_ln2s(vector x, vector k) { return x - k * LN2_HIGH - k * LN2_LOW; }

/* In two steps, so that the result may overflow or be subnormal. For k up to twice the BIAS. */
INLINE vector times_two_to(vector y, vector k) {
  const bits both = (bits)(k + (ROUNDER + 2 * BIAS)), half = both >> 1 << FRACTION_BITS;
  return y * (vector)half * (vector)((both << FRACTION_BITS) - half);
}

INLINE vector exp_of(vector x) {
  const vector k = rounded(x * LOG2_E), y = times_two_to(1 + small_expm1(minus_ln2s(x, k)), k);
  return only_if(x < BIAS, zero_if(x < -BIAS, y));
}

INLINE vector exp2_of(vector x) {
  const vector k = rounded(x), y = times_two_to(1 + small_expm1((x - k) * LN2), k);
  return only_if(x < 1.5f * BIAS, zero_if(x < -1.5f * BIAS, y));
}

INLINE vector moderate_expm1(vector x) {
  const vector k = rounded(x * LOG2_E), scale = two_to(k);
  return scale * small_expm1(minus_ln2s(x, k)) + (scale - 1);
}

INLINE vector expm1_of(vector x) {
  return only_if(x < LARGEST_EXPONENT, with_sign(moderate_expm1(at_least(x, -40)), x));
}

INLINE vector sinh_of(vector x) {
  const vector a = magnitude(x), e = moderate_expm1(a);
  return only_if(a < LARGEST_EXPONENT, times_sign(0.5f * (e + e / (e + 1)), x));
}

INLINE vector cosh_of(vector x) {
  const vector a = magnitude(x), e = moderate_expm1(a) + 1;
  return only_if(a < LARGEST_EXPONENT, 0.5f * e + 0.5f / e);
}

INLINE vector tanh_of(vector x) {
  const vector e = moderate_expm1(2 * at_most(magnitude(x), 20));
  return times_sign(e / (e + 2), x);
}

/* ----- Logarithms: log x = k ln 2 + log(1 + f), where x = 2^k (1 + f) ----- */

#define IS_NORMAL(x) ((x >= SMALLEST) & (x <= LARGEST))

/* Returns k, and puts 1 + f between the roots of 1/2 and 2. */
INLINE vector decompose(vector x, vector *f) {
  const bits one = (bits)all(1), biased = ((bits)x + (one - (bits)all(ROOT_HALF))) >> FRACTION_BITS;
  *f = (vector)((bits)x + one - (biased << FRACTION_BITS)) - 1;
  return (vector)(biased | (bits)all(ROUNDER)) - (ROUNDER + BIAS);
}

/* log(1 + f) = 2 atanh s. The first term of that, 2 s, is f - s f, of which the larger part is exact. */
INLINE vector small_log1p(vector f) {
  const vector s = f / (2 + f), z = s * s;
  return f - s * (f - z * LOG_SERIES(z));
}

INLINE vector log_of(vector x) {
  vector f, k = decompose(x, &f);
  return only_if(IS_NORMAL(x), k * LN2_HIGH + (k * LN2_LOW + small_log1p(f)));
}

INLINE vector log2_of(vector x) {
  vector f, k = decompose(x, &f);
  return only_if(IS_NORMAL(x), k + small_log1p(f) * LOG2_E);
}

INLINE vector log10_of(vector x) {
  vector f, k = decompose(x, &f);
  return only_if(IS_NORMAL(x), k * LOG10_2_HIGH + (k * LOG10_2_LOW + small_log1p(f) * LOG10_E));
}

INLINE vector log1p_of(vector x) {
  vector f, k = decompose(1 + x, &f), scale = two_to(-k);
  f = x * scale + (scale - 1); /* again, with the digits that 1 + x has lost */
  const vector y = k * LN2_HIGH + (k * LN2_LOW + small_log1p(f));
  return only_if((x > -1) & (x < LARGEST / 8), with_sign(y, x));
}

INLINE vector asinh_of(vector x) { /* NaN if the square overflows */
  return times_sign(log1p_of(magnitude(x) + x * x / (1 + root(1 + x * x))), x);
}

INLINE vector acosh_of(vector x) {
  return only_if(x >= 1, log1p_of(x - 1 + root((x - 1) * (x + 1))));
}

INLINE vector atanh_of(vector x) {
  const vector a = magnitude(x);
  return only_if(a < 1, times_sign(0.5f * log1p_of(2 * a / (1 - a)), x));
}

/* ----- Powers and roots ----- */

/* log x as the sum of a shortened number and *low, with some ten bits more than a real holds.
   Of 2 atanh s = 2 s + 2 s^3 / 3 + ..., two terms are split into an exact part and a small rest. */
INLINE vector long_log(vector x, vector *low) {
  const real third = (real)1 / 3;
  vector f, k = decompose(x, &f);
  const vector inverse = 1 / (2 + f), s = f * inverse, s1 = shortened(s), f1 = shortened(f);
  const vector s2 = (f - 2 * s1 - s1 * f1 - s1 * (f - f1)) * inverse;
  const vector square = shortened(s1 * s1), cube = square * s1, term = shortened(cube * third);
  const vector whole = s1 + s2, z = whole * whole;
  const vector cube_rest = cube - 3 * term + (s1 * s1 - square) * s1 + s2 * (z + s1 * (whole + s1));
  const vector rest = k * LN2_LOW + 2 * (s2 + cube_rest * third) + whole * z * z * LONG_LOG_SERIES(z);
  const vector high = shortened(k * LN2_HIGH + 2 * s1 + 2 * term + rest);
  *low = k * LN2_HIGH - high + 2 * s1 + 2 * term + rest;
  return high;
}

/* exp(y log x), in which an error of the logarithm is multiplied by up to LARGEST_EXPONENT. */
INLINE vector pow_of(vector x, vector y) {
  vector low, high = long_log(x, &low);
  const vector y1 = shortened(y), exact = y1 * high, rest = (y - y1) * high + y * low;
  const vector k = rounded((exact + rest) * LOG2_E), r = exact - k * LN2_HIGH + (rest - k * LN2_LOW);
  const vector power = (1 + small_expm1(r)) * two_to(k);
  return only_if(IS_NORMAL(x) & (magnitude(exact) < LARGEST_EXPONENT), power);
}

/* A guess at the root of |x| / 8^thirds, and one step of Halley's method. */
INLINE vector cbrt_of(vector x) {
  vector f, a = magnitude(x), k = decompose(a, &f);
  const vector thirds = rounded(k * ((real)1 / 3)), rest = k - 3 * thirds;
  const vector factor = choose(rest > 0, all(CUBE_ROOT_2), all(1 / CUBE_ROOT_2));
  const vector y = shortened(CBRT_SERIES(f) * choose(rest == 0, all(1), factor)), square = y * y;
  const vector square1 = shortened(square), cube = (1 + f) * two_to(rest);
  const vector excess = square1 * y - cube + (square - square1) * y;
  const vector better = y - y * excess / (3 * cube + 2 * excess);
  return only_if(IS_NORMAL(a), times_sign(better * two_to(thirds), x));
}

INLINE vector hypot_of(vector x, vector y) {
  const vector square = x * x + y * y;
  return only_if((square > SMALLEST / EPSILON) & (square <= LARGEST), root(square));
}

/* ----- Angles: |x| = k pi / 2 + r ----- */

struct angle {
  vector sin, cos; /* of r */
  bits k;          /* in its lowest bits */
};

INLINE struct angle reduced(vector x) {
  const vector a = magnitude(x), sum = a * (1 / HALF_PI) + ROUNDER, k = sum - ROUNDER;
  const vector r = only_if(a < LARGEST_ANGLE, MINUS_QUARTER_TURNS(a, k)), z = r * r;
  return (struct angle){r + r * z * SIN_SERIES(z), 1 + z * (z * COS_SERIES(z) - 0.5f), (bits)sum};
}

INLINE vector turned_sin(struct angle r, bits k) {
  return times_sign(choose(-(k & 1), r.cos, r.sin), (vector)(k << (8 * sizeof(word) - 2)));
}

INLINE vector sin_of(vector x) {
  const struct angle r = reduced(x);
  return times_sign(turned_sin(r, r.k), x);
}

INLINE vector cos_of(vector x) {
  const struct angle r = reduced(x);
  return turned_sin(r, r.k + 1);
}

INLINE vector tan_of(vector x) {
  const struct angle r = reduced(x);
  return times_sign(turned_sin(r, r.k) / turned_sin(r, r.k + 1), x);
}

/* The angle of the point (x, y), for x and y without a sign. Mirror it and turn it by pi / 4 as
   needed to bring it within pi / 8 of the axis. */
INLINE vector first_quadrant_angle(vector y, vector x) {
  const bits is_steep = (bits)(y > x);
  const vector near = choose(is_steep, x, y), far = choose(is_steep, y, x);
  const bits is_turned = (bits)(near > far * TAN_EIGHTH_PI);
  const vector t = choose(is_turned, near - far, near) / choose(is_turned, near + far, far), z = t * t;
  const vector angle = choose(is_turned, all(HALF_PI / 2), all(0)) + (t + t * z * ATAN_SERIES(z));
  const vector mirrored = choose(is_steep, HALF_PI - angle, angle);
  return only_if((far > SMALLEST / EPSILON) & (far < LARGEST / 2), mirrored);
}

INLINE vector atan_of(vector x) { return times_sign(first_quadrant_angle(magnitude(x), all(1)), x); }

INLINE vector atan2_of(vector y, vector x) {
  const vector angle = first_quadrant_angle(magnitude(y), magnitude(x));
  return times_sign(choose(x < 0, 2 * HALF_PI - angle, angle), y);
}

/* asin a up to a = 1/2, and from there on half of acos a, which is asin sqrt((1 - a) / 2). */
INLINE vector small_asin(vector a) {
  const vector z = choose(a > 0.5f, 0.5f - 0.5f * a, a * a), s = choose(a > 0.5f, root(z), a);
  return s + s * z * ASIN_SERIES(z);
}

INLINE vector asin_of(vector x) {
  const vector a = magnitude(x), angle = small_asin(a);
  return times_sign(choose(a > 0.5f, HALF_PI - 2 * angle, angle), x);
}

INLINE vector acos_of(vector x) {
  const vector a = magnitude(x), angle = times_sign(small_asin(a), x);
  return choose(a > 0.5f, choose(x < 0, all(2 * HALF_PI), all(0)) + 2 * angle, HALF_PI - angle);
}
