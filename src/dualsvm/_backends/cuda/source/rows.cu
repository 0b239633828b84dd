// Preparing dense rows for tiles.cu. Each warp takes one row of X, which is (n_rows, n_features).
#include "common.cuh"

// The bits of a float64 mantissa that float16 has no room for.
constexpr Long BEYOND_FLOAT16 = (1LL << 42) - 1;

__device__ inline Long own_row() {
    return (Long(blockIdx.x) * blockDim.x + threadIdx.x) / WARP_SIZE;
}

// Write each row's squared norm. Set `exceeds_float16` if any entry has more digits than float16.
extern "C" __global__ void measure_rows(
    const double* X, Long n_rows, Long n_features, double* norms, int* exceeds_float16
) {
    Long row = own_row();
    if (row >= n_rows) return;
    double norm = 0;
    bool has_more_digits = false;
    for (Long feature = lane_index(); feature < n_features; feature += WARP_SIZE) {
        double entry = X[row * n_features + feature];
        norm += entry * entry;
        if ((__double_as_longlong(entry) & BEYOND_FLOAT16) != 0) has_more_digits = true;
    }
    norm = warp_sum(norm);
    if (lane_index() == 0) norms[row] = norm;
    // Reading the flag first saves most threads a write to the same address.
    if (has_more_digits && *exceeds_float16 == 0) *exceeds_float16 = 1;
}

// Store `value` as float16, and return what was stored.
__device__ inline double store_half(unsigned short* target, double value) {
    unsigned short bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    *target = bits;
    asm("cvt.f64.f16 %0, %1;" : "=d"(value) : "h"(bits));
    return value;
}

// Write X × scale in float16 to `rounded`, which is (n_rows, width), and the squared norms of the
// rounded rows to `norms`. With two parts, every four entries are followed by the four remainders
// that their rounding left.
extern "C" __global__ void round_rows(
    const double* X, Long n_rows, Long n_features, double scale, Long n_parts,
    unsigned short* rounded, Long width, double* norms
) {
    Long row = own_row();
    if (row >= n_rows) return;
    double norm = 0;
    for (Long feature = lane_index(); feature < width / n_parts; feature += WARP_SIZE) {
        double entry = feature < n_features ? X[row * n_features + feature] * scale : 0;
        unsigned short* target = rounded + row * width + feature / 4 * 4 * n_parts + feature % 4;
        double stored = store_half(target, entry);
        if (n_parts == 2) stored += store_half(target + 4, entry - stored);
        norm += stored * stored;
    }
    norm = warp_sum(norm);
    if (lane_index() == 0) norms[row] = norm;
}
