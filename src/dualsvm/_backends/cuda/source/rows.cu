// Preparing dense rows, a warp for each.
#include "common.cuh"

__device__ inline Long own_row() { return (Long(blockIdx.x) * blockDim.x + threadIdx.x) / 32; }

// Each row's squared norm, and whether any entry has more digits than float16 holds.
extern "C" __global__ void measure_rows(
    const double* X, Long n_rows, Long n_features, double* norms, int* is_long
) {
    Long row = own_row();
    if (row >= n_rows) return;
    double norm = 0;
    bool has_digits = false;
    for (Long k = threadIdx.x % 32; k < n_features; k += 32) {
        double entry = X[row * n_features + k];
        norm += entry * entry;
        has_digits |= (__double_as_longlong(entry) & ((1LL << 42) - 1)) != 0;
    }
    norm = warp_sum(norm);
    if (threadIdx.x % 32 == 0) norms[row] = norm;
    if (has_digits && !*is_long) *is_long = 1;
}

// Store `value` as float16, and return what was stored.
__device__ inline double store_half(unsigned short* at, double value) {
    unsigned short bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    *at = bits;
    asm("cvt.f64.f16 %0, %1;" : "=d"(value) : "h"(bits));
    return value;
}

// Round the scaled rows to float16. With two parts, every four entries are followed by what their
// rounding left over. The norms are those of the rounded rows.
extern "C" __global__ void round_rows(
    const double* X, Long n_rows, Long n_features, double scale, Long parts,
    unsigned short* rounded, Long width, double* norms
) {
    Long row = own_row();
    if (row >= n_rows) return;
    double norm = 0;
    for (Long k = threadIdx.x % 32; k < width / parts; k += 32) {
        double entry = k < n_features ? X[row * n_features + k] * scale : 0;
        unsigned short* at = rounded + row * width + k / 4 * 4 * parts + k % 4;
        double stored = store_half(at, entry);
        if (parts == 2) stored += store_half(at + 4, entry - stored);
        norm += stored * stored;
    }
    norm = warp_sum(norm);
    if (threadIdx.x % 32 == 0) norms[row] = norm;
}
