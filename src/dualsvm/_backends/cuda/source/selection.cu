// Choosing each problem's next working set, and the variables to shrink. blockIdx.y is the job.
//
// The active variables are divided among BUCKETS, and only each bucket's best candidate is sorted.
// That takes one pass, finds nearly the same set as sorting them all, and always finds the very
// worst violator.
#include "common.cuh"
#include "state.cuh"

// A weight from LEAST_WEIGHT to 1 that looks random, but depends on its arguments alone. The
// CPU's working sets use the same formula.
__device__ inline float random_weight(Long variable, Long seed) {
    Long scrambled = ((variable + 1) * 2654435761LL + seed * 40503) & 0xFFFFFF;
    Long level = ((scrambled * scrambled) >> 12) & 0xFFFF;
    return LEAST_WEIGHT + level * float((1 - LEAST_WEIGHT) / 0x10000);
}

// A key for each bucket of one side of a problem. A key holds a score above a variable's index.
__device__ inline Key* buckets_of(const RoundBuffers& round, int problem, int side) {
    return round.candidates + (problem * MAX_SIDES + side) * BUCKETS;
}

// Write the extremes of each thread block's share of the active variables to `round.extremes`.
// Also clear the candidates and the count that `find_candidates` adds to.
extern "C" __global__ void find_extremes(DeviceVariables variables, RoundBuffers round) {
    int job = blockIdx.y;
    int problem = round.tasks[job].problem;
    Long thread = blockIdx.x * THREADS + threadIdx.x;
    Long n_threads = gridDim.x * THREADS;
    const int* active = variables.active + variables.active_starts[problem];
    Long n_active = variables.n_active(problem);

    Extremes extremes;
    for (Long k = thread; k < n_active; k += n_threads) {
        int v = active[k];
        bool can_rise = variables.beta[v] < variables.upper[v];
        bool can_fall = variables.beta[v] > variables.lower[v];
        extremes.include(variables.group[v], variables.gradient[v], can_rise, can_fall);
    }
    extremes.merge();
    if (threadIdx.x == 0) {
        double* own_ends = round.extremes + (job * THREADS + blockIdx.x) * MAX_SIDES;
        for (int side = 0; side < MAX_SIDES; side++) own_ends[side] = extremes.ends[side];
    }

    Key* candidates = buckets_of(round, problem, 0);
    for (Long k = thread; k < 2 * variables.n_groups * BUCKETS; k += n_threads) candidates[k] = 0;
    if (thread == 0) round.reports[job].n_shrinkable = 0;
}

// How good a candidate a variable is. `share` is its violation, as a share of the largest.
// The worst violators tend to be alike, so each violation gets a random weight. The very worst
// gets a bonus instead, which puts it ahead of all others.
__device__ inline float score_of(float share, int variable, Long seed) {
    float weighted = share * random_weight(variable, seed);
    float score = weighted < share ? weighted : share;
    bool is_worst = share > 1 - 1e-6f;
    return is_worst ? score + 1 : score;
}

// Write each bucket's best candidate, `variables.is_active`, and the report's violation and count
// of shrinkable variables. It runs after `find_extremes` on the same grid, which has at most
// THREADS thread blocks for each job.
extern "C" __global__ void find_candidates(
    DeviceVariables variables, RoundBuffers round, Long seed
) {
    int job = blockIdx.y;
    int problem = round.tasks[job].problem;
    Long thread = blockIdx.x * THREADS + threadIdx.x;
    Long n_threads = gridDim.x * THREADS;
    const int* active = variables.active + variables.active_starts[problem];
    Long n_active = variables.n_active(problem);

    Extremes extremes;
    if (threadIdx.x < gridDim.x) {
        const double* block_ends = round.extremes + (job * THREADS + threadIdx.x) * MAX_SIDES;
        for (int side = 0; side < MAX_SIDES; side++) extremes.ends[side] = block_ends[side];
    }
    extremes.merge();
    if (thread == 0) round.reports[job].violation = extremes.violation();
    double per_violation = extremes.violation() > 0 ? 1 / extremes.violation() : 1;

    double n_shrinkable = 0;
    for (Long k = thread; k < n_active; k += n_threads) {
        int v = active[k];
        int group = variables.group[v];
        bool can_rise = variables.beta[v] < variables.upper[v];
        bool can_fall = variables.beta[v] > variables.lower[v];
        double excess = variables.gradient[v] - extremes.centre(group);
        bool would_fall = can_fall && (!can_rise || excess < 0);
        // The violation is negative if the gradient presses the variable against its bound.
        double violation = would_fall ? -excess : excess;
        bool is_shrinkable = violation < -fabs(extremes.spread(group)) / 2;
        variables.is_active[v] = !is_shrinkable;
        if (is_shrinkable) n_shrinkable++;
        if (variables.is_kept[v] || !(can_rise || can_fall)) continue;

        float score = score_of(2 * violation * per_violation, v, seed);
        Key key = (Key(sortable(score)) << 32) | v;
        int side = would_fall ? 2 * group + 1 : 2 * group;
        Key* best = buckets_of(round, problem, side) + k % BUCKETS;
        // Most keys lose, and a plain read is far cheaper than an atomic operation.
        if (key > __ldcg(best)) atomicMax(best, key);
    }
    n_shrinkable = warp_sum(n_shrinkable);
    if (lane_index() == 0 && n_shrinkable > 0) {
        atomicAdd(&round.reports[job].n_shrinkable, n_shrinkable);
    }
}

// A bitonic sort of BUCKETS keys, largest first, by BUCKETS / 2 threads.
__device__ void sort_descending(Key* keys) {
    for (int run = 2; run <= BUCKETS; run *= 2) {
        for (int distance = run / 2; distance > 0; distance /= 2) {
            __syncthreads();
            int low = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
            Key first = keys[low];
            Key second = keys[low + distance];
            bool run_descends = (low & run) == 0;
            if ((first < second) == run_descends) {
                keys[low] = second;
                keys[low + distance] = first;
            }
        }
    }
    __syncthreads();
}

// Write each job's working set to `round.members` and `round.member_rows`. A thread block takes
// one side. The sides' best candidates alternate in the working set, and the variables that were
// kept from the last one follow them.
extern "C" __global__ void choose_members(DeviceVariables variables, RoundBuffers round) {
    int job = blockIdx.y;
    int problem = round.tasks[job].problem;
    int side = blockIdx.x;
    int n_sides = gridDim.x;
    int k = threadIdx.x;
    Long set_size = variables.set_size;
    auto put = [&](int position, int v) {
        round.members[job * set_size + position] = v;
        round.member_rows[job * set_size + position] =
            v == PADDING ? PADDING : variables.data_rows[v];
    };

    Long n_active = variables.n_active(problem);
    if (n_active <= set_size) {
        const int* active = variables.active + variables.active_starts[problem];
        if (side == 0 && k < set_size) put(k, k < n_active ? active[k] : PADDING);
        return;
    }

    __shared__ Key keys[BUCKETS];
    for (int bucket = k; bucket < BUCKETS; bucket += BUCKETS / 2) {
        keys[bucket] = buckets_of(round, problem, side)[bucket];
    }
    sort_descending(keys);

    int n_kept = variables.n_kept[problem];
    int per_side = (set_size - n_kept) / n_sides;
    if (k < per_side) put(k * n_sides + side, keys[k] != 0 ? int(keys[k]) : PADDING);
    int n_new = per_side * n_sides;
    if (side == 0 && n_new + k < set_size) {
        put(n_new + k, k < n_kept ? variables.kept[problem * set_size + k] : PADDING);
    }
}
