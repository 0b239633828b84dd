"""The cost model, and the sizes that it implies.

Its unit is one dense feature of one kernel value. `_plan.py` makes its decisions from these.
"""

OUTER_FUNCTION_COST = 12  # The exponential and the weighted sum.
READING_COST = 16  # A float64 value that is in memory.
CALLING_COST = 1000  # A value from the user's function, whose real cost is unknown.
# An entry costs so much in each inner sum: PRODUCT, MANHATTAN and CHI_SQUARED.
ENTRY_COSTS = (1, 4, 16)
COMPRESSION_COST = 1  # An entry of a compressed row costs so much more than a dense one.

# From this cost on, keeping a value and reading it back beats computing it again.
EXPENSIVE = 64
VERY_EXPENSIVE = 128  # The same, for a value that is read back only once or twice.

# A problem of so few rows is one float64 working set, and its whole kernel matrix is stored.
SMALL = 512
# These are the pairs of ten classes. With more problems, each one's overhead begins to count.
MANY = 45

# A task's cost is its values × their cost.
SMALLEST_TASK = 5e6  # A smaller task is not worth a thread.
LARGEST_TASK = 1e9  # A larger task would keep Ctrl-C waiting.
