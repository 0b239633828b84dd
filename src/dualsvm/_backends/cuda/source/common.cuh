// What every CUDA source shares.
//
// A struct that is a kernel's argument mirrors the NamedTuple of the same name, where its fields
// are described. Every such field is 8 bytes wide. Names in capitals that no source file defines
// come from launches.py.

typedef long long Long;
typedef unsigned long long Key;

constexpr int WARP_SIZE = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr unsigned SIGN_BIT = 0x80000000u;
#define PADDING (-1)  // An unused entry in a list of rows or variables.
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)

__device__ inline int lane_index() { return threadIdx.x % WARP_SIZE; }
__device__ inline int warp_index() { return threadIdx.x / WARP_SIZE; }

// The entries of `Jobs::rows` and `Jobs::columns` that belong to one job.
struct Span {
    Long first_row;
    Long n_rows;
    Long first_column;
    Long n_columns;
};

struct Jobs {
    const int* rows;
    const int* columns;
    const double* weights;
    const Span* spans;
    Long max_rows;
    Long max_columns;
    const int* destinations;
    Long stride;

    // The index in the output of the sum for a job's k-th row.
    __device__ Long destination(Long job, Long k) const {
        Long index = spans[job].first_row + k;
        return destinations ? destinations[index] : index + job * stride;
    }
};

// The part of a grid that one launch covers. A launch's own grid is flat, so these methods stand
// in for blockIdx.
struct Portion {
    Long first_block;
    Long row_blocks;
    Long column_blocks;
    Long first_column;
    Long block_columns;

    __device__ Long block() const { return first_block + blockIdx.x; }
    __device__ Long job() const { return block() / (row_blocks * column_blocks); }
    __device__ Long row_block() const { return block() % row_blocks; }

    // This thread block's first column, counted from its job's first.
    __device__ Long column_offset() const {
        return first_column + block() / row_blocks % column_blocks * block_columns;
    }

    // This thread block's share of its job. A count is 0 or less if the job ends before the share.
    __device__ Span own_span(const Jobs& jobs, Long block_rows) const {
        Span span = jobs.spans[job()];
        Long row_offset = row_block() * block_rows;
        span.first_row += row_offset;
        span.n_rows = min(span.n_rows - row_offset, block_rows);
        span.first_column += column_offset();
        span.n_columns = min(span.n_columns - column_offset(), block_columns);
        return span;
    }
};

struct DeviceFormula {
    Long kind;
    double scale;
    double shift;
    Long degree;
    double gamma;
};

__device__ inline float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline double power_of_two(double x) { return exp2(x); }

// The kernel value of two rows with this inner product. Only the RBF kernel uses `half_norms`,
// which is `scale` times half the sum of the two squared norms.
template <typename Real>
__device__ inline Real kernel_value(
    int kind, Real product, Real half_norms, Real scale, Real shift, Long degree
) {
    if (kind == RBF || kind == RECOMPUTED_RBF) return power_of_two(product * scale - half_norms);
    Real base = product * scale + shift;
    if (kind == SIGMOID) return tanh(base);
    if (degree == 1) return base;

    // Raise the base to the degree by repeated squaring.
    Real value = 1;
    for (; degree != 0; degree >>= 1) {
        if ((degree & 1) != 0) value *= base;
        base *= base;
    }
    return value;
}

// Whether an RBF value must be computed again from the rows' differences. Large norms cancel in
// the exponent. That is harmless only if the value is negligible even with the worst rounding.
__device__ inline bool needs_recomputing(double value, double half_norms, Long n_entries) {
    double exponent_error = half_norms * 2.3e-16 * (n_entries + 8);
    bool is_negligible = value < 1e-18 && exponent_error < 1;
    return !(half_norms < LARGEST_EXPANSION || is_negligible);
}

// Give every lane of the warp the merger of all their values.
template <typename Value, typename Merge>
__device__ inline Value warp_reduce(Value value, Merge merge) {
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
        value = merge(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

__device__ inline double warp_sum(double value) {
    return warp_reduce(value, [](double a, double b) { return a + b; });
}

__device__ inline double warp_max(double value) {
    return warp_reduce(value, [](double a, double b) { return fmax(a, b); });
}

__device__ inline unsigned warp_max(unsigned value) {
#if ARCH >= 80
    return __reduce_max_sync(WHOLE_WARP, value);
#else
    return warp_reduce(value, [](unsigned a, unsigned b) { return max(a, b); });
#endif
}

// An integer that sorts as the float does. It is never 0, so 0 can stand for "none".
__device__ inline unsigned sortable(float value) {
    int bits = __float_as_int(value);
    return bits ^ ((bits >> 31) | SIGN_BIT);
}
