/* Small dense matrices inside loops, for which a call of LAPACK would cost more than the work.
   Matrices are in C order. Each result ends in one more number, which is 0 where NumPy raises. */

/* Gaussian elimination with row pivoting, of a and of the m columns of x. Returns the sign of the
   permutation, or 0 for a singular matrix. */
static inline double eliminate(index n, index m, double *a, double *x) {
  double sign = 1;
  for (index k = 0; k < n; k++) {
    index best = k;
    for (index i = k + 1; i < n; i++)
      if (__builtin_fabs(a[i * n + k]) > __builtin_fabs(a[best * n + k])) best = i;
    if (a[best * n + k] == 0) return 0;
    if (best != k) {
      double t;
      for (index j = k; j < n; j++) t = a[k * n + j], a[k * n + j] = a[best * n + j], a[best * n + j] = t;
      for (index j = 0; j < m; j++) t = x[k * m + j], x[k * m + j] = x[best * m + j], x[best * m + j] = t;
      sign = -sign;
    }
    for (index i = k + 1; i < n; i++) {
      const double factor = a[i * n + k] / a[k * n + k];
      for (index j = k + 1; j < n; j++) a[i * n + j] -= factor * a[k * n + j];
      for (index j = 0; j < m; j++) x[i * m + j] -= factor * x[k * m + j];
    }
  }
  return sign;
}

/* Overwrites x with the solution for the lower or the upper triangle of a. */
static inline void substitute(index n, index m, index lower, const double *a, double *x) {
  for (index step = 0; step < n; step++) {
    const index i = lower ? step : n - 1 - step;
    for (index k = lower ? 0 : i + 1; k < (lower ? i : n); k++)
      for (index j = 0; j < m; j++) x[i * m + j] -= a[i * n + k] * x[k * m + j];
    for (index j = 0; j < m; j++) x[i * m + j] /= a[i * n + i];
  }
}

static inline void solve(index n, index m, const double *a, const double *b, double *x) {
  double work[n * n];
  __builtin_memcpy(work, a, sizeof work);
  __builtin_memcpy(x, b, n * m * sizeof *x);
  x[n * m] = eliminate(n, m, work, x);
  substitute(n, m, 0, work, x);
}

static inline void solve_triangular(index n, index m, index lower, const double *a, const double *b, double *x) {
  __builtin_memcpy(x, b, n * m * sizeof *x);
  substitute(n, m, lower, a, x);
  x[n * m] = 1;
  for (index i = 0; i < n; i++)
    if (a[i * n + i] == 0) x[n * m] = 0;
}

/* The pivots, and the sign of the permutation: their product is the determinant. */
static inline void pivots(index n, const double *a, double *found) {
  double work[n * n];
  __builtin_memcpy(work, a, sizeof work);
  found[n] = eliminate(n, 0, work, 0);
  for (index i = 0; i < n; i++) found[i] = work[i * n + i];
}

static inline void cholesky(index n, const double *a, double *lower) {
  lower[n * n] = 1;
  for (index i = 0; i < n; i++)
    for (index j = 0; j < n; j++) {
      double rest = a[i * n + j];
      for (index k = 0; k < j && j <= i; k++) rest -= lower[i * n + k] * lower[j * n + k];
      if (j == i && !(rest > 0)) lower[n * n] = 0;
      lower[i * n + j] = j > i ? 0 : j < i ? rest / lower[j * n + j] : __builtin_sqrt(rest);
    }
}
