// Kernel values that are held in memory. A line has one term's values against every row.
#include "common.cuh"

struct Lines {
    const double* values;
    Long n_rows;
    const int* line_of;

    // Null if the term's line is not held.
    __device__ const double* of(int term) const {
        int line = term < 0 ? -1 : line_of ? line_of[term] : term;
        return line < 0 ? nullptr : values + line * n_rows;
    }
};

// As add_tiles. A thread block takes 32 rows, and its warps share the terms.
extern "C" __global__ void add_lines(Lines lines, Jobs jobs, double* out) {
    constexpr int WARPS = THREADS / 32;
    Span span = jobs.spans[blockIdx.z];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Long first = Long(blockIdx.x) * 32, k = first + lane;
    if (first >= span.n_rows) return;
    int row = k < span.n_rows ? jobs.rows[span.first_row + k] : 0;
    double total = 0;
    #pragma unroll 4
    for (Long j = span.first_term + warp; j < span.first_term + span.n_terms; j += WARPS) {
        const double* line = lines.of(jobs.terms[j]);
        total += line ? jobs.weights[j] * line[row] : 0;
    }
    __shared__ double totals[WARPS][32];
    totals[warp][lane] = total;
    __syncthreads();
    if (warp || k >= span.n_rows) return;
    for (int other = 1; other < WARPS; other++) total += totals[other][lane];
    out[jobs.place(blockIdx.z, k)] += total;
}

// As fill_tiles. A thread block takes one term.
template <typename Stored>
__device__ inline void fill(const Lines& lines, const Jobs& jobs, Stored* out) {
    Span span = jobs.spans[blockIdx.z];
    if (blockIdx.x >= span.n_terms) return;
    const double* line = lines.of(jobs.terms[span.first_term + blockIdx.x]);
    out += (blockIdx.z * jobs.most_terms + blockIdx.x) * jobs.most_rows;
    for (Long k = threadIdx.x; line && k < span.n_rows; k += THREADS)
        out[k] = line[max(jobs.rows[span.first_row + k], 0)];
}

extern "C" __global__ void fill_lines_float32(Lines lines, Jobs jobs, float* out) {
    fill(lines, jobs, out);
}

extern "C" __global__ void fill_lines_float64(Lines lines, Jobs jobs, double* out) {
    fill(lines, jobs, out);
}

struct SparseRows {
    const double* values;
    const int* columns;
    const Long* starts;
    const double* norms;
};

struct Overlaps {
    const double* values;
    const int* rows;
    const Long *starts, *ends;
};

__device__ double squared_distance(const SparseRows& left, Long i, const SparseRows& right, Long j) {
    Long a = left.starts[i], a_end = left.starts[i + 1];
    Long b = right.starts[j], b_end = right.starts[j + 1];
    double distance = 0;
    while (a < a_end || b < b_end) {
        bool in_left = b == b_end || (a < a_end && left.columns[a] <= right.columns[b]);
        bool in_right = a == a_end || (b < b_end && right.columns[b] <= left.columns[a]);
        double difference = (in_left ? left.values[a] : 0) - (in_right ? right.values[b] : 0);
        distance += difference * difference;
        a += in_left, b += in_right;
    }
    return distance;
}

// A thread block computes one term's line. It adds the term's columns one after another, so the
// cost follows the entries that rows have in common, and the order of each sum is fixed.
extern "C" __global__ void sparse_lines(
    SparseRows left, SparseRows right, Overlaps overlaps, Formula formula, const int* terms,
    Long n_rows, double* out
) {
    Long term = terms[blockIdx.x], first = right.starts[term], last = right.starts[term + 1];
    double* line = out + blockIdx.x * n_rows;
    for (Long row = threadIdx.x; row < n_rows; row += THREADS) line[row] = 0;
    __syncthreads();
    for (Long entry = first; entry < last; entry++) {
        double factor = right.values[entry];
        for (Long k = overlaps.starts[entry] + threadIdx.x; k < overlaps.ends[entry]; k += THREADS)
            line[overlaps.rows[k]] += factor * overlaps.values[k];
        __syncthreads();
    }
    for (Long row = threadIdx.x; row < n_rows; row += THREADS) {
        double size = (left.norms[row] + right.norms[term]) * (formula.scale / 2);
        double value =
            kernel_value(formula.kind, line[row], size, formula.scale, formula.shift, formula.degree);
        if (formula.kind == RBF && needs_mending(value, size, last - first))
            value = exp(-formula.gamma * squared_distance(left, row, right, term));
        line[row] = value;
    }
}
