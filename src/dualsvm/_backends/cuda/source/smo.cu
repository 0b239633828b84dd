// SMO on many working sets at once. A thread block takes one set, and a thread four of its members.
//
// As on the CPU, the searches run in float32 on a gradient that is centred and scaled, and the
// multipliers move in float64. A search finds the largest key. A key is a score whose last bits
// are replaced by the member's position in the working set.
#include "common.cuh"
#include "state.cuh"

constexpr unsigned POSITION_BITS = LARGEST_WORKING_SET - 1;
constexpr int MAX_WARPS = LARGEST_WORKING_SET / 4 / WARP_SIZE;
constexpr float FLOAT32_EPSILON = 1.2e-7f;
constexpr double LARGEST_GRADIENT = 1e15;  // Its square must not overflow in float32.

// One value for each of a thread's members, aligned so that one instruction loads them all.
struct __align__(16) Four {
    float entries[4];
    __device__ float& operator[](int k) { return entries[k]; }
};

// The largest key in the thread block. All threads `offer` one, pass a barrier, and then `read`.
struct __align__(16) BlockMax {
    unsigned by_warp[MAX_WARPS];

    __device__ void offer(unsigned key) {
        key = warp_max(key);
        if (lane_index() == 0) by_warp[warp_index()] = key;
    }

    __device__ unsigned read() const {
        BlockMax copy = *this;  // Copying the whole struct lets the compiler use wide loads.
        unsigned key = 0;
        for (int warp = 0; warp < MAX_WARPS; warp++) key = max(key, copy.by_warp[warp]);
        return key;
    }
};

// The working set, in shared memory.
struct WorkingSet {
    double beta[LARGEST_WORKING_SET];
    double lower[LARGEST_WORKING_SET];
    double upper[LARGEST_WORKING_SET];
    // Steps use the two copies in turn, so quick warps do not overwrite what slow ones still read.
    Four gradient[2][LARGEST_WORKING_SET / 4];
    float diagonal[LARGEST_WORKING_SET];
    BlockMax rising;    // The member to raise.
    BlockMax falling;   // The member to lower.
    BlockMax steepest;  // The violation, as the bits of a float.
};

// A thread's own four members, in registers.
struct OwnMembers {
    Four gradient;
    Four diagonal;
    // Bit 4 × group + k is set if the k-th member is in that group and can move that way.
    unsigned rise_bits;
    unsigned fall_bits;

    __device__ bool can_rise(int group, int k) const { return is_set(rise_bits, group, k); }
    __device__ bool can_fall(int group, int k) const { return is_set(fall_bits, group, k); }

    __device__ static bool is_set(unsigned bits, int group, int k) {
        return ((bits >> (4 * group)) & (1 << k)) != 0;
    }

    // Record which ways a member can move. Only the thread that owns the member changes anything.
    __device__ void mark(int position, int group, bool rises, bool falls) {
        unsigned bit = position / 4 == threadIdx.x ? 1u << (4 * group + position % 4) : 0;
        rise_bits = rises ? rise_bits | bit : rise_bits & ~bit;
        fall_bits = falls ? fall_bits | bit : fall_bits & ~bit;
    }
};

__device__ inline int own_position(int k) { return 4 * threadIdx.x + k; }

// Fill `set` and `own`. Returns the working set's violation, which is the unit of `own.gradient`.
// Padding becomes a member whose two bounds are 0, so that it cannot move.
__device__ inline double load_working_set(
    const DeviceVariables& variables, const int* members, const float* gram, WorkingSet& set,
    OwnMembers& own
) {
    Extremes extremes;
    double gradients[4];
    int groups[4];
    #pragma unroll
    for (int k = 0; k < 4; k++) {
        int position = own_position(k);
        int v = members[position];
        bool is_padding = v == PADDING;
        double beta = is_padding ? 0 : variables.beta[v];
        double lower = is_padding ? 0 : variables.lower[v];
        double upper = is_padding ? 0 : variables.upper[v];
        gradients[k] = is_padding ? 0 : variables.gradient[v];
        groups[k] = is_padding ? 0 : variables.group[v];
        own.diagonal[k] = is_padding ? 0 : gram[position * (variables.set_size + 1)];

        set.beta[position] = beta;
        set.lower[position] = lower;
        set.upper[position] = upper;
        set.diagonal[position] = own.diagonal[k];
        own.mark(position, groups[k], beta < upper, beta > lower);
        extremes.include(groups[k], gradients[k], beta < upper, beta > lower);
    }
    // A small working set has fewer warps than MAX_WARPS, and the missing ones never offer a key.
    for (int warp = threadIdx.x; warp < MAX_WARPS; warp += blockDim.x) {
        set.rising.by_warp[warp] = 0;
        set.falling.by_warp[warp] = 0;
        set.steepest.by_warp[warp] = 0;
    }
    extremes.merge();

    double unit = extremes.violation() > 0 ? extremes.violation() : 1;
    for (int k = 0; k < 4; k++) {
        double scaled = (gradients[k] - extremes.centre(groups[k])) / unit;
        own.gradient[k] = fmax(-LARGEST_GRADIENT, fmin(scaled, LARGEST_GRADIENT));
    }
    return unit;
}

// Search for the member with the largest gradient among those that can rise. The position
// overwrites a key's last bits, so gradients are measured from a `level` near the answer.
__device__ inline void offer_rising(WorkingSet& set, OwnMembers& own, int group, float level) {
    unsigned best = 0;
    #pragma unroll
    for (int k = 0; k < 4; k++) {
        unsigned key = (sortable(own.gradient[k] - level) & ~POSITION_BITS) | own_position(k);
        best = max(best, own.can_rise(group, k) ? key : 0);
    }
    set.rising.offer(best);
}

// Search for the partner of the rising member i, by the second-order rule: the member that gains
// the most by falling. Also search for the steepest slope, which is the group's violation.
__device__ inline void offer_falling(
    WorkingSet& set, OwnMembers& own, int group, float gradient_i, float diagonal_i, Four row_i
) {
    unsigned best = 0;
    float steepest = 0;
    float least_curvature = FLOAT32_EPSILON * fabsf(diagonal_i) + 1e-25f;
    #pragma unroll
    for (int k = 0; k < 4; k++) {
        float slope = own.can_fall(group, k) ? gradient_i - own.gradient[k] : 0;
        float curvature = fmaxf(diagonal_i + own.diagonal[k] - 2 * row_i[k], least_curvature);
        // The gain is not negative, so setting the sign bit is a shorter form of `sortable`.
        unsigned gain = __float_as_uint(__fdividef(slope * slope, curvature)) | SIGN_BIT;
        unsigned key = (gain & ~POSITION_BITS) | own_position(k);
        best = max(best, slope > 0 ? key : 0);
        steepest = fmaxf(steepest, slope);
    }
    set.falling.offer(best);
    set.steepest.offer(__float_as_uint(steepest) & ~SIGN_BIT);
}

// The outcome of a step that raises member i and lowers member j by the same length.
struct Step {
    int i;
    int j;
    double beta_i;
    double beta_j;
    double length;
};

// The step of `ideal_length`, or as much of it as the bounds allow. A member that reaches its
// bound is put on it exactly. Every thread computes the same step, and updates `own`'s marks.
__device__ inline Step clipped_step(
    const WorkingSet& set, OwnMembers& own, int group, int i, int j, double ideal_length
) {
    double upper_i = set.upper[i];
    double lower_j = set.lower[j];
    double room_i = upper_i - set.beta[i];
    double room_j = set.beta[j] - lower_j;
    double room = room_i < room_j ? room_i : room_j;
    double length = ideal_length < room ? ideal_length : room;

    double beta_i = set.beta[i] + length;
    double beta_j = set.beta[j] - length;
    bool i_can_rise = length < room_i && beta_i < upper_i;
    bool j_can_fall = length < room_j && beta_j > lower_j;
    if (!i_can_rise) beta_i = upper_i;
    if (!j_can_fall) beta_j = lower_j;
    own.mark(i, group, i_can_rise, beta_i > set.lower[i]);
    own.mark(j, group, beta_j < set.upper[j], j_can_fall);
    return Step{i, j, beta_i, beta_j, length};
}

// Take steps until the violation is at most `goal` units, and write the `report`. With two groups,
// the steps alternate between them.
__device__ inline void take_steps(
    const DeviceVariables& variables, const float* gram, double unit, float goal, int max_steps,
    WorkingSet& set, OwnMembers& own, Report& report
) {
    int set_size = variables.set_size;
    int n_groups = variables.n_groups;
    double per_unit = 1 / unit;
    const Four* own_gram = reinterpret_cast<const Four*>(gram) + threadIdx.x;

    int group = 0;
    int n_solved_groups = 0;  // These groups in a row have had no step to take.
    int n_steps = 0;
    int copy = 0;
    float level = 0;
    float other_level = 0;  // The level of the group whose turn is next.
    double gain = 0;
    bool curved_down = false;
    Step step{};
    while (true) {
        copy ^= 1;
        set.gradient[copy][threadIdx.x] = own.gradient;
        const float* gradient = set.gradient[copy][0].entries;
        offer_rising(set, own, group, level);
        __syncthreads();
        // The last step is stored only now, when every warp has read the multipliers before it.
        if (threadIdx.x == 0 && n_steps > 0) {
            set.beta[step.i] = step.beta_i;
            set.beta[step.j] = step.beta_j;
        }
        if (n_solved_groups == n_groups || n_steps == max_steps) break;

        unsigned rising_key = set.rising.read();
        bool any_can_rise = rising_key != 0;
        int i = rising_key & POSITION_BITS;
        Four row_i = own_gram[i * (set_size / 4)];
        offer_falling(set, own, group, gradient[i], set.diagonal[i], row_i);
        __syncthreads();
        int j = set.falling.read() & POSITION_BITS;
        Four row_j = own_gram[j * (set_size / 4)];

        if (any_can_rise && __uint_as_float(set.steepest.read()) > goal) {
            float k_ij = gram[i * set_size + j];
            float slope = gradient[i] - gradient[j];
            float magnitude = fabsf(set.diagonal[i]) + fabsf(set.diagonal[j]) + fabsf(k_ij);
            float curvature = set.diagonal[i] + set.diagonal[j] - 2 * k_ij;
            if (curvature < float(CLEARLY_NEGATIVE) * magnitude) curved_down = true;
            float safe_curvature = fmaxf(curvature, FLOAT32_EPSILON * magnitude + 1e-30f);
            step = clipped_step(set, own, group, i, j, __fdividef(slope, safe_curvature) * unit);

            float scaled_length = step.length * per_unit;
            for (int k = 0; k < 4; k++) own.gradient[k] -= scaled_length * (row_i[k] - row_j[k]);
            gain += step.length * (slope - scaled_length * curvature / 2);
            n_steps++;
            n_solved_groups = 0;
        } else {
            n_solved_groups++;
        }

        level = any_can_rise ? gradient[i] : 0;
        if (n_groups == 2) {
            float finished_level = level;
            level = other_level;
            other_level = finished_level;
            group ^= 1;
        }
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    report.steps = n_steps;
    report.gain = gain * unit;
    report.curved_down = curved_down ? 1 : 0;
    report.zigzagged = n_solved_groups < n_groups ? 1 : 0;
}

// Counts of members whose multiplier has moved, and of those that are free.
struct Counts {
    int n_moved;
    int n_free;

    __device__ void add(Counts other) {
        n_moved += other.n_moved;
        n_free += other.n_free;
    }
};

// Add up `own` over the threads before this one, and over the whole thread block.
__device__ inline void prefix_sum(Counts own, Counts& before, Counts& total) {
    __shared__ Counts by_warp[MAX_WARPS];
    Counts inclusive = own;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        Counts earlier;
        earlier.n_moved = __shfl_up_sync(WHOLE_WARP, inclusive.n_moved, distance);
        earlier.n_free = __shfl_up_sync(WHOLE_WARP, inclusive.n_free, distance);
        if (lane_index() >= distance) inclusive.add(earlier);
    }
    if (lane_index() == WARP_SIZE - 1) by_warp[warp_index()] = inclusive;
    __syncthreads();

    before = Counts{inclusive.n_moved - own.n_moved, inclusive.n_free - own.n_free};
    total = Counts{};
    for (int warp = 0; warp < blockDim.x / WARP_SIZE; warp++) {
        if (warp < warp_index()) before.add(by_warp[warp]);
        total.add(by_warp[warp]);
    }
}

// Write β back, list the moves as a job that updates the gradient, and keep the newest free
// members for the next working set.
__device__ inline void store_working_set(
    const DeviceVariables& variables, const RoundBuffers& round, int problem, const WorkingSet& set
) {
    Long first = blockIdx.x * variables.set_size;
    const int* members = round.members + first;
    int max_kept = variables.set_size * KEPT_SHARE;

    bool has_moved[4];
    bool is_free[4];
    Counts own{};
    #pragma unroll
    for (int k = 0; k < 4; k++) {
        int position = own_position(k);
        int v = members[position];
        double beta = set.beta[position];
        has_moved[k] = v != PADDING && beta != variables.beta[v];
        is_free[k] = v != PADDING && beta > set.lower[position] && beta < set.upper[position];
        if (has_moved[k]) own.n_moved++;
        if (is_free[k]) own.n_free++;
    }
    Counts before;
    Counts total;
    prefix_sum(own, before, total);

    #pragma unroll
    for (int k = 0; k < 4; k++) {
        int position = own_position(k);
        int v = members[position];
        if (position >= total.n_moved) round.moved_rows[first + position] = PADDING;
        if (v == PADDING) continue;
        if (has_moved[k]) {
            // The gradient is t − Kβ, so the weight is minus the change in β.
            round.moved_rows[first + before.n_moved] = variables.data_rows[v];
            round.moved_weights[first + before.n_moved] = variables.beta[v] - set.beta[position];
            variables.beta[v] = set.beta[position];
            before.n_moved++;
        }
        bool is_kept = is_free[k] && before.n_free < max_kept;
        variables.is_kept[v] = is_kept;
        if (is_kept) variables.kept[problem * variables.set_size + before.n_free] = v;
        if (is_free[k]) before.n_free++;
    }

    if (threadIdx.x != 0) return;
    variables.n_kept[problem] = min(total.n_free, max_kept);
    Span& span = round.moved_spans[blockIdx.x];
    span.first_row = variables.active_starts[problem];
    span.n_rows = variables.n_active(problem);
    span.first_column = first;
    span.n_columns = total.n_moved;
}

// Solve each job's working set. blockIdx.x is the job, and there are set_size / 4 threads.
extern "C" __global__ void __launch_bounds__(LARGEST_WORKING_SET / 4)
smo(DeviceVariables variables, RoundBuffers round) {
    __shared__ WorkingSet set;
    OwnMembers own{};
    int job = blockIdx.x;
    Task task = round.tasks[job];
    int problem = task.problem;
    const float* gram = round.grams + job * variables.set_size * variables.set_size;
    const int* members = round.members + job * variables.set_size;

    double unit = load_working_set(variables, members, gram, set, own);
    // A working set that holds every active variable is solved to the problem's own goal.
    bool is_whole = variables.n_active(problem) <= variables.set_size;
    float goal = fmax(task.goal / unit, is_whole ? 0 : REDUCTION);
    take_steps(variables, gram, unit, goal, task.max_steps, set, own, round.reports[job]);
    store_working_set(variables, round, problem, set);
}
