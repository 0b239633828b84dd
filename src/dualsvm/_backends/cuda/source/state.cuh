// The variables of a batch of problems, and the working memory of one round.
//
// rounds.py describes the fields of `DeviceVariables` and `RoundBuffers`.

struct DeviceVariables {
    const int* data_rows;
    const signed char* group;
    const double* lower;
    const double* upper;
    double* beta;
    double* gradient;
    const int* active;
    const Long* active_starts;
    bool* is_active;
    bool* is_kept;
    int* kept;
    int* n_kept;
    Long set_size;
    Long n_groups;

    __device__ Long n_active(int problem) const {
        return active_starts[problem + 1] - active_starts[problem];
    }
};

// What the host asks of one job. Tasks and reports travel as float64 arrays, hence the types.
struct Task {
    double problem;
    double goal;
    double max_steps;
};

struct Report {
    double steps;
    double gain;
    double violation;
    double zigzagged;
    double curved_down;
    double n_shrinkable;
};

struct RoundBuffers {
    const Task* tasks;
    Report* reports;
    double* extremes;
    Key* candidates;
    int* members;
    int* member_rows;
    const float* grams;
    int* moved_rows;
    double* moved_weights;
    Span* moved_spans;
};

// A problem has at most two groups of variables. Each group has a rising and a falling side.
constexpr int MAX_SIDES = 4;

// The gradients that decide the KKT violation.
//
// `ends[2 * group]` is the largest gradient of a variable that can rise. `ends[2 * group + 1]` is
// minus the least gradient of one that can fall, so that both merge by a maximum. The methods
// index `ends` with constants only, because any other index would move it out of the registers.
struct Extremes {
    double ends[MAX_SIDES] = {-INFINITE, -INFINITE, -INFINITE, -INFINITE};

    __device__ void include(int group, double gradient, bool can_rise, bool can_fall) {
        #pragma unroll
        for (int each = 0; each < 2; each++) {
            if (can_rise && each == group) ends[2 * each] = fmax(ends[2 * each], gradient);
            if (can_fall && each == group) ends[2 * each + 1] = fmax(ends[2 * each + 1], -gradient);
        }
    }

    // Give every thread of the block the extremes of all. A kernel may call this only once,
    // because no barrier protects the shared array from a second use.
    __device__ void merge() {
        __shared__ double by_warp[MAX_SIDES][WARP_SIZE];
        for (int side = 0; side < MAX_SIDES; side++) {
            double end = warp_max(ends[side]);
            if (lane_index() == 0) by_warp[side][warp_index()] = end;
        }
        __syncthreads();
        bool has_warp = lane_index() < blockDim.x / WARP_SIZE;
        for (int side = 0; side < MAX_SIDES; side++) {
            ends[side] = warp_max(has_warp ? by_warp[side][lane_index()] : -INFINITE);
        }
    }

    // The largest rising gradient minus the least falling one. It is -INFINITE if a side is empty.
    __device__ double spread(int group) const {
        return group == 0 ? ends[0] + ends[1] : ends[2] + ends[3];
    }

    __device__ double violation() const { return fmax(0.0, fmax(spread(0), spread(1))); }

    // The midpoint of the two gradients, which estimates the group's equality multiplier.
    __device__ double centre(int group) const {
        if (!(spread(group) > -INFINITE)) return 0;
        return (group == 0 ? ends[0] - ends[1] : ends[2] - ends[3]) / 2;
    }
};
