/* The hardware's limit for one Gaussian Gram row and its products, in AVX-512 or AVX2.
 * Compile with -DDOUBLE for float64. The support index is the contiguous axis, every row of a
 * matrix is aligned to 64 bytes, and the number of points is a multiple of 128. */

#include <immintrin.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define BITS 512
#elif defined(__AVX2__) && defined(__FMA__)
#define BITS 256
#else
#error "this kernel needs AVX-512, or AVX2 with FMA"
#endif

/* The series of exp is as long as the package's, so both sides are equally accurate. */
#ifdef DOUBLE
typedef double real;
#define SUFFIX pd
#define DEGREE 13
#define MANTISSA 52
#define ROUNDER (0x1.8p52 + 1023)
#define LOWEST -340.0
#define SHIFT_LEFT slli_epi64
#else
typedef float real;
#define SUFFIX ps
#define DEGREE 6
#define MANTISSA 23
#define ROUNDER (0x1.8p23f + 127)
#define LOWEST -40.0f
#define SHIFT_LEFT slli_epi32
#endif

#define JOIN_(a, b, c, d, e, f) a##b##c##d##e##f
#define JOIN(...) JOIN_(__VA_ARGS__)
#define V(name) JOIN(_mm, BITS, _, name, _, SUFFIX) /* V(add) is _mm256_add_ps, say */
#define LANES (BITS / 8 / (int)sizeof(real))
#define SWEEP 8 /* independent sums: two multiply-adds a cycle, for four cycles */
#define INLINE static inline __attribute__((always_inline))

typedef __typeof__(V(setzero)()) vector;
typedef JOIN(__m, BITS, i, , , ) integers;

/* 2 to the power of x times a slope, by Estrin's scheme. */
INLINE vector exponential(vector x, real slope) {
    vector terms[DEGREE], factor = V(set1)(slope);
    x = V(min)(x, V(set1)((real)(LOWEST * 1.4426950408889634) / slope));
    vector rounded = V(fmadd)(x, factor, V(set1)(ROUNDER));
    vector r = V(fmadd)(x, factor, V(sub)(V(set1)(ROUNDER), rounded)), power = r;
    double coefficient = 1;
#pragma GCC unroll 16
    for (int k = 0; k < DEGREE; k++) terms[k] = V(set1)(coefficient *= 0.6931471805599453 / (k + 1));
#pragma GCC unroll 4
    for (int step = 1; step < DEGREE; step *= 2) {
#pragma GCC unroll 8
        for (int k = 0; k + step < DEGREE; k += 2 * step)
            terms[k] = V(fmadd)(terms[k + step], power, terms[k]);
        power = V(mul)(power, power);
    }
    vector sum = V(fmadd)(terms[0], r, V(set1)(1));
    return V(mul)(sum, (vector)JOIN(_mm, BITS, _, SHIFT_LEFT, , )((integers)rounded, MANTISSA));
}

INLINE real total(vector v) {
#if BITS == 512
    return V(reduce_add)(v);
#elif defined(DOUBLE)
    __m128d half = _mm_add_pd(_mm256_castpd256_pd128(v), _mm256_extractf128_pd(v, 1));
    return _mm_cvtsd_f64(_mm_add_sd(half, _mm_unpackhi_pd(half, half)));
#else
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
#endif
}

INLINE void gram_row(const real *points, const real *x, real *row, int64_t inputs, int64_t count,
                     int64_t stride, real gamma) {
    for (int64_t j = 0; j < count; j += SWEEP * LANES) {
        vector sums[SWEEP] = {0};
        for (int64_t i = 0; i < inputs; i++) {
            vector value = V(set1)(x[i]);
            for (int s = 0; s < SWEEP; s++) {
                vector difference = V(sub)(value, V(load)(points + i * stride + j + s * LANES));
                sums[s] = V(fmadd)(difference, difference, sums[s]);
            }
        }
#pragma GCC unroll 8
        for (int s = 0; s < SWEEP; s++)
            V(store)(row + j + s * LANES, exponential(sums[s], -1.4426950408889634 * gamma));
    }
}

/* `units` is a constant at each call, so the sums stay in registers. */
INLINE void products(const real *coefficients, const real *row, real *out, const int units,
                     int64_t count, int64_t stride) {
    const int chains = SWEEP / units;
    vector sums[SWEEP] = {0};
    for (int64_t j = 0; j < count; j += chains * LANES)
        for (int c = 0; c < chains; c++) {
            vector values = V(load)(row + j + c * LANES);
            for (int u = 0; u < units; u++) {
                vector entries = V(load)(coefficients + u * stride + j + c * LANES);
                sums[c * units + u] = V(fmadd)(entries, values, sums[c * units + u]);
            }
        }
    for (int u = 0; u < units; u++) {
        for (int c = 1; c < chains; c++) sums[u] = V(add)(sums[u], sums[c * units + u]);
        out[u] = total(sums[u]);
    }
}

void gram_rows(const real *points, const real *coefficients, const real *X, real *row, real *out,
               int64_t rows, int64_t inputs, int64_t units, int64_t count, int64_t stride,
               double gamma) {
    for (int64_t r = 0; r < rows; r++, X += inputs, out += units) {
        gram_row(points, X, row, inputs, count, stride, gamma);
        int64_t u = 0;
        for (; u + 4 <= units; u += 4)
            products(coefficients + u * stride, row, out + u, 4, count, stride);
        for (; u < units; u++) products(coefficients + u * stride, row, out + u, 1, count, stride);
    }
}
