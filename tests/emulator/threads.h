// CUDA's threads as coroutines. Blocks run one after another, and so do the warps between two
// barriers, in an order that keeps changing: code with a race does not give the same answer twice.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

struct Index { unsigned x, y, z; };
inline Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int MOST_THREADS = 1024, STACK_BYTES = 64 << 10, MOST_SHARED_BYTES = 64 << 10;
constexpr int UNWRITTEN = 0xff;  // a NaN, or an index of -1

enum Pause { FOR_WARP, FOR_BLOCK, FOR_GOOD };

struct Copy { void* to; char bytes[16]; long group; };

struct Thread {
    void* resumption[5];
    Pause pause;
    void (*joint_step)();  // what its warp is to do together
    int n_copies;
    long n_groups;
    Copy copies[16];
};

inline Thread threads[MOST_THREADS];
inline void* scheduler[5];
inline void (*kernel)();
inline const char* fault;
inline unsigned long n_blocks_begun, dice = 1;
inline unsigned first_lane, lanes_left;
alignas(16) inline char dynamic_shared[MOST_SHARED_BYTES];
inline long n_shared_bytes;

// A different order of 0 to count - 1 each time, if count is a power of two.
inline unsigned shuffler() {
    dice = dice * 6364136223846793005UL + 1442695040888963407UL;
    return dice >> 40;
}

// The C library's ways to switch stacks make a system call each time.
[[noreturn, gnu::noinline]] inline void resume(void** at) { __builtin_longjmp(at, 1); }

[[gnu::noinline]] inline void switch_to(void** to, void** from) {
    if (!__builtin_setjmp(from)) resume(to);
}

inline void** next_lane() {
    threadIdx.x = first_lane ^ --lanes_left;
    return threads[threadIdx.x].resumption;
}

inline void pause(Pause why, void (*joint_step)() = nullptr) {
    Thread& own = threads[threadIdx.x];
    own.pause = why, own.joint_step = joint_step;
    switch_to(lanes_left ? next_lane() : scheduler, own.resumption);
}

inline void require(bool condition, const char* message) {
    if (!condition && !fault) fault = message;
}

inline void serve() {
    for (pause(FOR_GOOD);; pause(FOR_GOOD)) kernel();
}

[[gnu::noinline]] inline void start_threads(unsigned count) {
    static unsigned started;
    static ucontext_t context;
    for (; started < count; started++) {
        getcontext(&context);
        // Stacks a power of two apart would compete for the same cache lines.
        context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES - started % 64 * 320};
        makecontext(&context, serve, 0);
        threadIdx.x = started, lanes_left = 0;
        if (!__builtin_setjmp(scheduler)) setcontext(&context);
    }
}

// Run a warp up to its next barrier. Returns whether it has ended instead.
inline bool run_warp(unsigned warp) {
    for (Thread* lanes = threads + 32 * warp; !fault; lanes->joint_step()) {
        first_lane = 32 * warp + shuffler() % 32, lanes_left = 32;
        switch_to(next_lane(), scheduler);
        for (int lane = 1; lane < 32; lane++) {
            bool agrees = lanes[lane].pause == lanes->pause;
            require(agrees && lanes[lane].joint_step == lanes->joint_step, "a warp has diverged");
        }
        if (lanes->pause != FOR_WARP) return lanes->pause == FOR_GOOD;
    }
    return true;
}

inline void run_block() {
    unsigned n_warps = blockDim.x / 32, n_ended = 0;
    n_blocks_begun++;
    memset(dynamic_shared, UNWRITTEN, n_shared_bytes);
    while (!n_ended && !fault) {
        unsigned turn = shuffler();
        for (unsigned k = 0; k < n_warps; k++)
            n_ended += run_warp((turn / 2 + (turn % 2 ? k : n_warps - k)) % n_warps);
    }
    require(n_ended == n_warps, "some warps never reach a barrier that others wait at");
}

inline const char* run_grid(const unsigned* grid, unsigned n_threads, long shared_bytes) {
    start_threads(n_threads);
    gridDim = {grid[0], grid[1], grid[2]}, blockDim = {n_threads, 1, 1};
    n_shared_bytes = shared_bytes;
    long count = long(grid[0]) * grid[1] * grid[2], first = shuffler();
    for (long k = 0; k < count && !fault; k++) {
        unsigned long at = (first + k) % count;
        blockIdx = {unsigned(at % grid[0]), unsigned(at / grid[0] % grid[1]),
                    unsigned(at / grid[0] / grid[1])};
        run_block();
    }
    return fault;
}

// Shared memory keeps nothing from one block to the next.
inline void spoil_once(void* variable, size_t size, unsigned long& block) {
    if (block != n_blocks_begun) memset(variable, UNWRITTEN, size);
    block = n_blocks_begun;
}

template <auto function> struct Entry;

template <typename... Parameters, void (*function)(Parameters...)>
struct Entry<function> {
    static inline void* const* arguments;

    template <int... k> static void call() { function(*(Parameters*)arguments[k]...); }

    static const char* launch(
        const unsigned* grid, unsigned n_threads, long shared_bytes, long count, void* const* values,
        const long* sizes
    ) {
        const long expected[] = {sizeof(Parameters)...};
        if (count != sizeof...(Parameters) || memcmp(sizes, expected, sizeof expected))
            return "the arguments' sizes are not those of the parameters";
        arguments = values, kernel = call<__integer_pack(int(sizeof...(Parameters)))...>;
        return run_grid(grid, n_threads, shared_bytes);
    }
};

}  // namespace emulator
