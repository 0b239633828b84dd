// Kernel values of dense rows. The file is compiled for one ARITHMETIC and one KIND of formula.
//
// A thread block owns TILE_ROWS rows of one job, and passes over its share of the job's columns a
// tile at a time. A tile's inner products become kernel values, and those are summed or stored,
// without leaving the registers.
#include "common.cuh"
#include "tensor_cores.cuh"

// The eight warps stand 4 by 2 over a tile. Each takes 32 rows, and STRIPS strips of 8 columns.
static_assert(TILE_ROWS == 128 && THREADS == 256, "the warps' layout is fixed");
constexpr int STRIPS = TILE_COLUMNS / 16;

// A stage holds this much of each row and column, and four neighbouring threads copy it.
constexpr int STAGE_WIDTH = 4 * sizeof(Piece);
constexpr int LINES_PER_COPY = THREADS / 4;  // The rows or columns that the block copies at once.
constexpr int ROW_COPIES = TILE_ROWS / LINES_PER_COPY;
constexpr int COLUMN_COPIES = TILE_COLUMNS / LINES_PER_COPY;

struct Operand {
    const char* values;
    Long pitch;
    const double* norms;
    const double* original;
    Long n_features;
};

// One step of the pipeline. Only a tile's last stage has its columns' norms and weights.
struct Stage {
    Piece rows[TILE_ROWS * 4];
    Piece columns[TILE_COLUMNS * 4];
    Real half_norms[TILE_COLUMNS];
    Real weights[TILE_COLUMNS];
};

// All of a thread block's shared memory. What is known of the rows is kept here and not in
// registers, because the inner products need nearly all of those.
struct Shared {
    Stage stages[STAGES];
    double totals[2][TILE_ROWS];  // Each row's sum over the left and the right halves of the tiles.
    Real half_norms[TILE_ROWS];
    int rows[TILE_ROWS];
    Span span;
};
static_assert(sizeof(Shared) == SHARED_BYTES, "TileLayout in launches.py must match this struct");
extern __shared__ Shared shared_memory[];

// The k-th entry of a list. Padding, and an index past the end, give row 0, which is ignored later.
__device__ inline int entry_of(const int* list, int k, int count) {
    return k < count ? max(list[k], 0) : 0;
}

// The data's row that is the block's k-th column.
__device__ inline int column_at(const Jobs& jobs, int k) {
    const Span& span = shared_memory->span;
    return entry_of(jobs.columns + span.first_column, k, span.n_columns);
}

// Fills the stages in order, ahead of the arithmetic. A thread copies one piece of a few rows and
// columns. Whatever it needs from global memory, it asks for at least one stage early.
struct Loader {
    const Operand& left;
    const Operand& right;
    const DeviceFormula& formula;
    const Jobs& jobs;
    int first_column;  // The first column of the tile that is being loaded.
    int offset;        // The bytes of each row that have been loaded for this tile.
    int columns[COLUMN_COPIES];
    int next_columns[COLUMN_COPIES];
    double norm;    // The squared norm of `own_column`.
    double weight;  // The weight of `own_column`.

    __device__ static int line(int copy) { return threadIdx.x / 4 + LINES_PER_COPY * copy; }
    __device__ static int piece() { return threadIdx.x % 4; }

    // The column whose norm and weight this thread loads, if it is below TILE_COLUMNS.
    __device__ static int own_column() { return line(piece()); }

    __device__ void look_up_columns(int first) {
        for (int copy = 0; copy < COLUMN_COPIES; copy++) {
            next_columns[copy] = column_at(jobs, first + line(copy));
        }
    }

    __device__ void begin_tile() {
        for (int copy = 0; copy < COLUMN_COPIES; copy++) columns[copy] = next_columns[copy];
        look_up_columns(first_column + TILE_COLUMNS);
        if (own_column() >= TILE_COLUMNS) return;
        const Span& span = shared_memory->span;
        int k = first_column + own_column();
        norm = right.norms[piece() == 0 ? columns[0] : columns[COLUMN_COPIES - 1]];
        weight = jobs.weights && k < span.n_columns ? jobs.weights[span.first_column + k] : 0;
    }

    __device__ void copy_pieces(Stage& stage) {
        int pitch = left.pitch;
        int start = offset + sizeof(Piece) * piece();
        bool exists = start < pitch;
        if (!exists) start = 0;  // Even a copy that reads nothing should have a valid address.
        for (int copy = 0; copy < ROW_COPIES; copy++) {
            Long row = shared_memory->rows[line(copy)];
            const char* source = left.values + row * pitch + start;
            start_copy(&stage.rows[threadIdx.x + THREADS * copy], source, exists);
        }
        for (int copy = 0; copy < COLUMN_COPIES; copy++) {
            const char* source = right.values + Long(columns[copy]) * pitch + start;
            start_copy(&stage.columns[threadIdx.x + THREADS * copy], source, exists);
        }
        offset += STAGE_WIDTH;
    }

    __device__ void end_tile(Stage& stage) {
        if (own_column() < TILE_COLUMNS) {
            stage.half_norms[own_column()] = norm * (formula.scale / 2);
            stage.weights[own_column()] = weight;
        }
        offset = 0;
        first_column += TILE_COLUMNS;
    }

    // After the last tile this commits an empty group, so that `await_copies` counts the same way.
    __device__ void load(Stage& stage) {
        if (first_column < int(shared_memory->span.n_columns)) {
            if (offset == 0) begin_tile();
            copy_pieces(stage);
            if (offset >= int(left.pitch)) end_tile(stage);
        }
        commit_copies();
    }
};

// The RBF kernel's value from the differences of two rows. It is rarely needed, so it is a call.
__device__ __noinline__ double rbf_by_differences(
    const double* x, const double* z, Long n_features, double gamma
) {
    double distance = 0;
    for (Long k = 0; k < n_features; k++) distance += (x[k] - z[k]) * (x[k] - z[k]);
    return exp(-gamma * distance);
}

__device__ inline int warp_first_row() { return warp_index() % 4 * 32; }
__device__ inline int warp_half() { return warp_index() / 4; }
__device__ inline int warp_first_column() { return warp_half() * (TILE_COLUMNS / 2); }

// The k-th of this thread's four rows, counted from the thread block's first.
__device__ inline int own_row(int k) { return warp_first_row() + 8 * k + lane_index() / 4; }

// A thread's inner products in one tile, for two bands of 16 rows and for each strip.
struct Products {
    Real sums[2][STRIPS][4];

    __device__ void add(const Stage& stage) {
        Piece rows[4];
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            rows[k] = stage.rows[(warp_first_row() + 8 * k) * 4 + lane_index()];
        }
        #pragma unroll
        for (int strip = 0; strip < STRIPS; strip++) {
            Piece column = stage.columns[(warp_first_column() + 8 * strip) * 4 + lane_index()];
            multiply(sums[0][strip], rows[0], rows[1], column);
            multiply(sums[1][strip], rows[2], rows[3], column);
        }
    }

    // The product of this thread's k-th row with its j-th column.
    __device__ Real at(int k, int j) const { return sums[k / 2][j / 2][k % 2 * 2 + j % 2]; }

    // This thread's j-th column, counted from the tile's first.
    __device__ static int column(int j) {
        return warp_first_column() + j / 2 * 8 + lane_index() % 4 * 2 + j % 2;
    }
};

// Turn a tile's products into kernel values, and hand each to `sink.take`.
template <typename Sink>
__device__ inline void finish_tile(
    const Operand& left, const Operand& right, const DeviceFormula& formula, const Jobs& jobs,
    const Products& products, const Stage& last_stage, int first_column, Sink& sink
) {
    Real scale = formula.scale;
    Real shift = formula.shift;
    #pragma unroll
    for (int j = 0; j < 2 * STRIPS; j++) {
        int column = Products::column(j);
        Real column_half_norm = last_stage.half_norms[column];
        Real weight = last_stage.weights[column];
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            Real half_norms = shared_memory->half_norms[own_row(k)] + column_half_norm;
            Real product = products.at(k, j);
            Real value = kernel_value(KIND, product, half_norms, scale, shift, formula.degree);
            if (KIND == RECOMPUTED_RBF && needs_recomputing(value, half_norms, left.n_features)) {
                Long width = left.n_features;
                const double* x = left.original + shared_memory->rows[own_row(k)] * width;
                const double* z = right.original + column_at(jobs, first_column + column) * width;
                value = rbf_by_differences(x, z, width, formula.gamma);
            }
            sink.take(k, first_column + column, value, weight);
        }
    }
    sink.end_tile();
}

// Put the thread block's span and rows in shared memory. Returns false if it has no work.
__device__ inline bool begin_block(
    const Portion& portion, const Operand& left, const DeviceFormula& formula, const Jobs& jobs
) {
    Span span = portion.own_span(jobs, TILE_ROWS);
    if (span.n_rows <= 0 || span.n_columns <= 0) return false;
    if (threadIdx.x == 0) shared_memory->span = span;
    if (threadIdx.x < TILE_ROWS) {
        int row = entry_of(jobs.rows + span.first_row, threadIdx.x, span.n_rows);
        shared_memory->rows[threadIdx.x] = row;
        shared_memory->half_norms[threadIdx.x] = left.norms[row] * (formula.scale / 2);
        shared_memory->totals[0][threadIdx.x] = 0;
        shared_memory->totals[1][threadIdx.x] = 0;
    }
    __syncthreads();
    return true;
}

// Compute all of the thread block's kernel values. The stages form a ring: while the warps multiply
// one, the loader refills the one before it.
template <typename Sink>
__device__ inline void sweep(
    const Operand& left, const Operand& right, const DeviceFormula& formula, const Jobs& jobs,
    Sink& sink
) {
    Stage* stages = shared_memory->stages;
    Loader loader{left, right, formula, jobs};
    loader.look_up_columns(0);
    for (int k = 0; k < STAGES - 1; k++) loader.load(stages[k]);

    int current = STAGES - 1;
    for (int first = 0; first < int(shared_memory->span.n_columns); first += TILE_COLUMNS) {
        Products products{};
        for (int offset = 0; offset < int(left.pitch); offset += STAGE_WIDTH) {
            await_copies<STAGES - 2>();
            loader.load(stages[current]);
            current = current == STAGES - 1 ? 0 : current + 1;
            products.add(stages[current]);
        }
        finish_tile(left, right, formula, jobs, products, stages[current], first, sink);
    }
}

// A sink that adds up weight × value, in `Real` within a tile and in float64 across the tiles.
struct Summing {
    Real sums[4];

    __device__ void take(int k, int, Real value, Real weight) { sums[k] += value * weight; }

    // Four neighbouring lanes have the same four rows. In two exchanges, the k-th of those lanes
    // collects all their sums for the k-th row.
    __device__ void end_tile() {
        int k = lane_index() % 4;
        Real early = exchange(sums[0], sums[1], 1);
        Real late = exchange(sums[2], sums[3], 1);
        shared_memory->totals[warp_half()][own_row(k)] += exchange(early, late, 2);
        for (int row = 0; row < 4; row++) sums[row] = 0;
    }

    // Of two lanes `distance` apart, the lower gets the sum of `first` and the upper of `second`.
    __device__ static Real exchange(Real first, Real second, int distance) {
        bool is_lower = (lane_index() & distance) == 0;
        Real kept = is_lower ? first : second;
        Real given = is_lower ? second : first;
        return kept + __shfl_xor_sync(WHOLE_WARP, given, distance);
    }
};

// For each row of each job, add the sum of weight × k(row, column) over the portion's columns to
// the row's destination in `out`. The portion must have one block of columns.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
add_tiles(
    Portion portion, Operand left, Operand right, DeviceFormula formula, Jobs jobs, double* out
) {
    if (!begin_block(portion, left, formula, jobs)) return;
    Summing sink{};
    sweep(left, right, formula, jobs, sink);
    __syncthreads();
    int row = threadIdx.x;
    if (row >= shared_memory->span.n_rows) return;
    double total = shared_memory->totals[0][row] + shared_memory->totals[1][row];
    out[jobs.destination(portion.job(), portion.row_block() * TILE_ROWS + row)] += total;
}

// A sink that writes each value to out[column × pitch + row].
template <typename Stored>
struct Storing {
    Stored* out;
    Long pitch;
    int n_rows;
    int n_columns;

    __device__ void take(int k, int column, Real value, Real) {
        if (own_row(k) < n_rows && column < n_columns) out[column * pitch + own_row(k)] = value;
    }

    __device__ void end_tile() {}
};

// Write out[job, column, row] = k(row, column). `out` is (jobs, max_columns, max_rows).
template <typename Stored>
__device__ inline void fill(
    const Portion& portion, const Operand& left, const Operand& right, const DeviceFormula& formula,
    const Jobs& jobs, Stored* out
) {
    if (!begin_block(portion, left, formula, jobs)) return;
    const Span& span = shared_memory->span;
    Long first_column = portion.job() * jobs.max_columns + portion.column_offset();
    out += first_column * jobs.max_rows + portion.row_block() * TILE_ROWS;
    Storing<Stored> sink{out, jobs.max_rows, int(span.n_rows), int(span.n_columns)};
    sweep(left, right, formula, jobs, sink);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
fill_tiles_float32(
    Portion portion, Operand left, Operand right, DeviceFormula formula, Jobs jobs, float* out
) {
    fill(portion, left, right, formula, jobs, out);
}

#if ARITHMETIC == DOUBLE
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
fill_tiles_float64(
    Portion portion, Operand left, Operand right, DeviceFormula formula, Jobs jobs, double* out
) {
    fill(portion, left, right, formula, jobs, out);
}
#endif
