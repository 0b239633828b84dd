// Kernel values that are held in memory. A kernel row has one column's values against every row.
#include "common.cuh"

struct KernelRows {
    const double* values;
    Long n_rows;
    const int* slot_of;

    // The column's kernel row, or null if it is not held or the column is padding.
    __device__ const double* find(int column) const {
        if (column == PADDING) return nullptr;
        int slot = slot_of ? slot_of[column] : column;
        return slot < 0 ? nullptr : values + slot * n_rows;
    }
};

// Add the weighted sums of kernel values to `out`, as add_tiles does. A thread block takes one row
// for each lane, and its warps take the columns in turn.
extern "C" __global__ void add_kernel_rows(
    Portion portion, KernelRows kernel_rows, Jobs jobs, double* out
) {
    constexpr int WARPS = THREADS / WARP_SIZE;
    Span span = portion.own_span(jobs, WARP_SIZE);
    if (span.n_rows <= 0 || span.n_columns <= 0) return;
    int lane = lane_index();
    int warp = warp_index();
    int row = lane < span.n_rows ? jobs.rows[span.first_row + lane] : 0;

    double total = 0;
    Long end = span.first_column + span.n_columns;
    #pragma unroll 4
    for (Long j = span.first_column + warp; j < end; j += WARPS) {
        const double* kernel_row = kernel_rows.find(jobs.columns[j]);
        total += kernel_row ? jobs.weights[j] * kernel_row[row] : 0;
    }

    __shared__ double totals[WARPS][WARP_SIZE];
    totals[warp][lane] = total;
    __syncthreads();
    if (warp != 0 || lane >= span.n_rows) return;
    for (int other = 1; other < WARPS; other++) total += totals[other][lane];
    out[jobs.destination(portion.job(), portion.row_block() * WARP_SIZE + lane)] += total;
}

// Write out[job, column, row] = k(row, column). The grid is (columns, jobs).
template <typename Stored>
__device__ inline void fill(const KernelRows& kernel_rows, const Jobs& jobs, Stored* out) {
    Long column = blockIdx.x;
    Long job = blockIdx.y;
    Span span = jobs.spans[job];
    if (column >= span.n_columns) return;
    const double* kernel_row = kernel_rows.find(jobs.columns[span.first_column + column]);
    if (!kernel_row) return;
    out += (job * jobs.max_columns + column) * jobs.max_rows;
    for (Long k = threadIdx.x; k < span.n_rows; k += THREADS) {
        // Padding gets the value of row 0, which SMO never uses.
        out[k] = kernel_row[max(jobs.rows[span.first_row + k], 0)];
    }
}

extern "C" __global__ void fill_kernel_rows_float32(
    KernelRows kernel_rows, Jobs jobs, float* out
) {
    fill(kernel_rows, jobs, out);
}

extern "C" __global__ void fill_kernel_rows_float64(
    KernelRows kernel_rows, Jobs jobs, double* out
) {
    fill(kernel_rows, jobs, out);
}

struct DeviceCsr {
    const double* values;
    const int* indices;
    const Long* starts;
    const double* norms;
};

struct FeatureIndex {
    const double* values;
    const int* rows;
    const Long* starts;
    const Long* ends;
};

// The squared distance between row i of `left` and row j of `right`, by merging their entries.
__device__ double squared_distance(const DeviceCsr& left, Long i, const DeviceCsr& right, Long j) {
    Long a = left.starts[i];
    Long b = right.starts[j];
    Long a_end = left.starts[i + 1];
    Long b_end = right.starts[j + 1];
    double distance = 0;
    while (a < a_end || b < b_end) {
        bool in_left = b == b_end || (a < a_end && left.indices[a] <= right.indices[b]);
        bool in_right = a == a_end || (b < b_end && right.indices[b] <= left.indices[a]);
        double difference = (in_left ? left.values[a] : 0) - (in_right ? right.values[b] : 0);
        distance += difference * difference;
        if (in_left) a++;
        if (in_right) b++;
    }
    return distance;
}

// Write the kernel rows of `columns` to `out`, which is (columns, n_rows), one for each thread
// block. The block takes its column's features one after another. So the cost follows the entries
// that rows have in common, and the order of each sum is fixed.
extern "C" __global__ void sparse_kernel_rows(
    DeviceCsr left, DeviceCsr right, FeatureIndex index, DeviceFormula formula, const int* columns,
    Long n_rows, double* out
) {
    Long column = columns[blockIdx.x];
    Long first_entry = right.starts[column];
    Long n_entries = right.starts[column + 1] - first_entry;
    double* kernel_row = out + blockIdx.x * n_rows;
    for (Long row = threadIdx.x; row < n_rows; row += THREADS) kernel_row[row] = 0;
    __syncthreads();

    for (Long entry = first_entry; entry < first_entry + n_entries; entry++) {
        double factor = right.values[entry];
        for (Long k = index.starts[entry] + threadIdx.x; k < index.ends[entry]; k += THREADS) {
            kernel_row[index.rows[k]] += factor * index.values[k];
        }
        __syncthreads();
    }

    for (Long row = threadIdx.x; row < n_rows; row += THREADS) {
        double half_norms = (left.norms[row] + right.norms[column]) * (formula.scale / 2);
        double value = kernel_value(
            formula.kind, kernel_row[row], half_norms, formula.scale, formula.shift, formula.degree
        );
        if (formula.kind == RBF && needs_recomputing(value, half_norms, n_entries)) {
            value = exp(-formula.gamma * squared_distance(left, row, right, column));
        }
        kernel_row[row] = value;
    }
}
