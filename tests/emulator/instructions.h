// The CUDA functions and PTX instructions that the source uses, after NVIDIA's documentation.
#include <math.h>

#include "threads.h"

#define __device__
#define __global__
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) double2 { double x, y; };

template <typename Value> Value min(Value a, Value b) { return a < b ? a : b; }
template <typename Value> Value max(Value a, Value b) { return a > b ? a : b; }
inline float __fdividef(float a, float b) { return a / b; }

#define __float_as_int(value) __builtin_bit_cast(int, float(value))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, float(value))
#define __uint_as_float(value) __builtin_bit_cast(float, unsigned(value))
#define __double_as_longlong(value) __builtin_bit_cast(long long, double(value))
#define __longlong_as_double(value) __builtin_bit_cast(double, (long long)(value))

template <typename Value> Value __ldcg(const Value* at) { return *at; }
template <typename Value> void atomicAdd(Value* at, Value value) { *at += value; }
template <typename Value> void atomicMax(Value* at, Value value) { *at = max(*at, value); }

inline void __syncthreads() { emulator::pause(emulator::FOR_BLOCK); }

inline long __cvta_generic_to_shared(const void* at) {
    return static_cast<const char*>(at) - emulator::dynamic_shared;
}

template <typename Value>
Value __shfl_sync(unsigned mask, Value value, int source) {
    static Value offered[32], taken[32];
    emulator::require(mask == ~0u, "only whole warps are emulated");
    offered[threadIdx.x % 32] = value;
    emulator::pause(emulator::FOR_WARP, [] { memcpy(taken, offered, sizeof taken); });
    return taken[source % 32];
}

template <typename Value>
Value __shfl_xor_sync(unsigned mask, Value value, int distance) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}

template <typename Value>
Value __shfl_up_sync(unsigned mask, Value value, int distance) {
    int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline unsigned __reduce_max_sync(unsigned mask, unsigned value) {
    static unsigned gathered, largest;
    emulator::require(mask == ~0u, "only whole warps are emulated");
    gathered = max(gathered, value);
    emulator::pause(emulator::FOR_WARP, [] { largest = gathered, gathered = 0; });
    return largest;
}

// An instruction is a function named after its opcode. Its operands are in the order of the PTX.
namespace ptx {

inline void ex2_approx_ftz_f32(float& result, float x) { result = x < -126 ? 0 : exp2f(x); }

inline void cvt_rn_f16_f64(unsigned short& bits, double value) {
    bits = __builtin_bit_cast(unsigned short, _Float16(value));
}

inline void cvt_f64_f16(double& value, unsigned short bits) {
    value = __builtin_bit_cast(_Float16, bits);
}

// A copy spoils its target at once, and arrives as late as it may.
inline void cp_async_cg_shared_global(unsigned to, const char* from, int size, int n_read) {
    emulator::Thread& own = emulator::threads[threadIdx.x];
    emulator::require(size == 16 && (to | size_t(from)) % 16 == 0, "a copy is not aligned");
    emulator::require(to + size <= emulator::n_shared_bytes, "a copy is outside shared memory");
    emulator::require(own.n_copies < 16, "copies are never awaited");
    if (emulator::fault) return;
    emulator::Copy& copy = own.copies[own.n_copies++];
    copy = {memset(emulator::dynamic_shared + to, emulator::UNWRITTEN, 16), {}, own.n_groups};
    memcpy(copy.bytes, from, n_read);
}

inline void cp_async_commit_group() { emulator::threads[threadIdx.x].n_groups++; }

inline void cp_async_wait_group(int n_pending) {
    emulator::Thread& own = emulator::threads[threadIdx.x];
    int n_left = 0;
    for (emulator::Copy* copy = own.copies; copy < own.copies + own.n_copies; copy++) {
        if (copy->group < own.n_groups - n_pending) memcpy(copy->to, copy->bytes, 16);
        else own.copies[n_left++] = *copy;
    }
    own.n_copies = n_left;
}

inline void unpack(double entry, double* to, int) { *to = entry; }

inline void unpack(unsigned pair, float* to, int step) {
    to[0] = __builtin_bit_cast(_Float16, (unsigned short)pair);
    to[step] = __builtin_bit_cast(_Float16, (unsigned short)(pair >> 16));
}

typedef double Doubles __attribute__((vector_size(64)));
typedef float Floats __attribute__((vector_size(32)));
typedef int Ints __attribute__((vector_size(32)));

// One row of A B + C. In float64, tensor cores round as ordinary arithmetic does.
template <int K>
Doubles row_product(const double (&a)[K], const Doubles (&B)[K], Doubles sum) {
    for (int k = 0; k < K; k++) sum += a[k] * B[k];
    return sum;
}

// In float32 they are reported to truncate. The products are exact. Each term is cut toward 0 at
// one bit below the largest term's last place, and the exact sum of those is cut to float32.
template <int K>
Floats row_product(const float (&a)[K], const Floats (&B)[K], Floats c) {
    Floats terms[K + 1];
    for (int k = 0; k < K; k++) terms[k] = a[k] * B[k];
    terms[K] = c;

    Ints exponent = Ints{} + __builtin_bit_cast(int, 0x1p-60f);
    Floats not_a_number = {};  // A NaN from unwritten memory must survive the integer arithmetic.
    for (Floats term : terms) {
        Ints own_exponent = __builtin_bit_cast(Ints, term) & 0x7f800000;
        exponent = own_exponent > exponent ? own_exponent : exponent;
        not_a_number += 0 * term;
    }
    Floats unit = __builtin_bit_cast(Floats, exponent) * 0x1p-24f;
    Floats per_unit = 1 / unit;
    Ints units = {};
    for (Floats term : terms) units += __builtin_convertvector(term * per_unit, Ints);

    Floats nearest = __builtin_convertvector(units, Floats);
    Ints excess = __builtin_convertvector(nearest, Ints) - units;
    Ints went_outward = units < 0 ? excess < 0 : excess > 0;
    Ints bits = __builtin_bit_cast(Ints, nearest);
    return __builtin_bit_cast(Floats, went_outward ? bits - 1 : bits) * unit + not_a_number;
}

// D = A B + C by a warp, where A is M by K and B is K by 8. Lane 4g + t holds parts of rows g and
// g + 8 of A and C, in turn, and of column g of B. Its part of each four registers' worth is the t-th.
template <int M, int K, typename Real, typename Register>
void mma(Real* const (&d)[M / 4], const Register* a, const Register* b, const Real (&c)[M / 4]) {
    constexpr int PACKED = sizeof(Real) == 8 ? 1 : 2, BANDS = M / 8;
    typedef Real Row __attribute__((vector_size(8 * sizeof(Real))));
    static Real A[M][K];
    static Row B[K], C[M], D[M];
    int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int part = 0; part < K / 4 / PACKED; part++) {
        int k = (4 * part + t) * PACKED;
        for (int band = 0; band < BANDS; band++) unpack(a[BANDS * part + band], &A[8 * band + g][k], 1);
        unpack(b[part], &B[k][g], 8);
    }
    for (int r = 0; r < M / 4; r++) C[r / 2 * 8 + g][2 * t + r % 2] = c[r];
    emulator::pause(emulator::FOR_WARP, [] {
        for (int row = 0; row < M; row++) D[row] = row_product(A[row], B, C[row]);
    });
    for (int r = 0; r < M / 4; r++) *d[r] = D[r / 2 * 8 + g][2 * t + r % 2];
}

#define DEFINE_MMA(M, K, types, Real, Register)                                               \
    template <int A, int B>                                                                   \
    void mma_sync_aligned_m##M##n8k##K##_row_col_##types(                                     \
        Real* const (&d)[M / 4], const Register (&a)[A], const Register (&b)[B],              \
        const Real (&c)[M / 4]                                                                \
    ) { mma<M, K>(d, a, b, c); }

DEFINE_MMA(8, 4, f64_f64_f64_f64, double, double)
DEFINE_MMA(16, 8, f64_f64_f64_f64, double, double)
DEFINE_MMA(16, 8, f32_f16_f16_f32, float, unsigned)
DEFINE_MMA(16, 16, f32_f16_f16_f32, float, unsigned)

}  // namespace ptx
