// Inner products on the tensor cores, and the copies into shared memory that feed them.
//
// One call of `multiply` takes 64 bytes of each of 16 rows and 8 columns, and a whole warp makes
// it together. A `Piece` is 16 of those bytes. Lane 4g + t brings the t-th piece of row g (`top`),
// of row g + 8 (`bottom`) and of column g. The order of the features inside a product does not
// matter, so no transposing load is needed. The lane's four `sums` are the products of its top row
// with columns 2t and 2t + 1, and then those of its bottom row.

#if ARITHMETIC == DOUBLE
typedef double Real;
typedef double2 Piece;

// Add the products of 8 rows with 8 columns, over 4 features.
__device__ inline void multiply_4(double& even_sum, double& odd_sum, double row, double column) {
#if ARCH >= 80
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(even_sum), "+d"(odd_sum) : "d"(row), "d"(column));
#else
    // These GPUs have no float64 tensor cores, so the lanes pass their entries to each other.
    int row_lane = lane_index() / 4 * 4;
    int column_lane = lane_index() % 4 * 8;
    for (int k = 0; k < 4; k++) {
        double entry = __shfl_sync(WHOLE_WARP, row, row_lane + k);
        even_sum += entry * __shfl_sync(WHOLE_WARP, column, column_lane + k);
        odd_sum += entry * __shfl_sync(WHOLE_WARP, column, column_lane + 4 + k);
    }
#endif
}

__device__ inline void multiply(double (&sums)[4], Piece top, Piece bottom, Piece column) {
#if ARCH >= 90
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(top.x), "d"(bottom.x), "d"(top.y), "d"(bottom.y), "d"(column.x), "d"(column.y));
#else
    multiply_4(sums[0], sums[1], top.x, column.x);
    multiply_4(sums[2], sums[3], bottom.x, column.x);
    multiply_4(sums[0], sums[1], top.y, column.y);
    multiply_4(sums[2], sums[3], bottom.y, column.y);
#endif
}

#else
typedef float Real;

// Eight float16 numbers. With SPLIT, `second` holds the remainders of the four in `first`.
struct __align__(16) Piece {
    uint2 first;
    uint2 second;
};

// Add the products over 8 features.
__device__ inline void multiply_8(
    float (&sums)[4], unsigned top, unsigned bottom, unsigned column
) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(top), "r"(bottom), "r"(column));
}

// Add the products over 16 features.
__device__ inline void multiply_16(float (&sums)[4], uint2 top, uint2 bottom, uint2 column) {
#if ARCH >= 80
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(top.x), "r"(bottom.x), "r"(top.y), "r"(bottom.y), "r"(column.x), "r"(column.y));
#else
    multiply_8(sums, top.x, bottom.x, column.x);
    multiply_8(sums, top.y, bottom.y, column.y);
#endif
}

// Tensor cores truncate their float32 sums, so a running sum kept there would lose a little at
// every step, always toward 0. They therefore start from 0 in each call, and ordinary additions,
// which round to nearest, keep the running sum.
__device__ inline void multiply(float (&sums)[4], Piece top, Piece bottom, Piece column) {
    float partial[4] = {};
    if (ARITHMETIC == SPLIT) {
        // The product of the two remainders is left out, since it is below float32's rounding.
        multiply_16(partial, top.second, bottom.second, column.first);
        multiply_16(partial, top.first, bottom.first, column.second);
    } else {
        multiply_16(partial, top.second, bottom.second, column.second);
    }
    multiply_16(partial, top.first, bottom.first, column.first);
    for (int k = 0; k < 4; k++) sums[k] += partial[k];
}
#endif

// Start copying a piece into shared memory. A piece that does not exist is filled with zeros.
__device__ inline void start_copy(Piece* target, const char* source, bool exists) {
#if ARCH >= 80
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
        :: "r"(unsigned(__cvta_generic_to_shared(target))), "l"(source), "r"(exists ? 16 : 0));
#else
    *target = exists ? *reinterpret_cast<const Piece*>(source) : Piece{};
#endif
}

// Make the copies that were started since the last call into one group.
__device__ inline void commit_copies() {
#if ARCH >= 80
    asm volatile("cp.async.commit_group;");
#endif
}

// Wait until the whole thread block has finished all but its latest `PENDING` groups of copies.
template <int PENDING>
__device__ inline void await_copies() {
#if ARCH >= 80
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
#endif
    __syncthreads();
}
