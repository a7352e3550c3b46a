"""The numbers by which compiled code tells options apart.

Their order means nothing, and files store names, never these. So a new one goes anywhere.
"""

# What makes a layer's row.
GRAM, IDENTITY, MONOMIALS, FOURIER, NYSTROEM, RADIAL_BASIS, ADDITIVE, CUSTOM_MAP = range(8)

# What an input is measured by, against each point: nothing, ‖z − x‖² or z·x.
NO_MEASURE, DISTANCE, PRODUCT = range(3)

# Kernels and radial functions.
(
    NO_KERNEL,
    GAUSSIAN,
    MATERN_15,
    MATERN_25,
    POLYNOMIAL,
    SQUARED_DISTANCE,
    INVERSE_DISTANCE,
    CUSTOM_RADIAL,
    CUSTOM_KERNEL,
) = range(9)

LINEAR, TANH, SIGMOID, RELU, SOFTMAX = range(5)
SQUARED, CROSS_ENTROPY, HINGE, HUBER, EPSILON_INSENSITIVE, TWEEDIE, QUANTILE = range(7)
CONSTANT, INVERSE_SCALING, EXPONENTIAL, LINEAR_DECAY, ADAPTIVE_SCHEDULE, CUSTOM_SCHEDULE = range(6)
SGD, NORMALIZED, ADAPTIVE, RLS = range(4)
NO_BUDGET, OLDEST, SMALLEST, MERGE, SPREAD, PROJECT = range(6)

# What a row of targets holds: numbers, a unit's index, or zeros and ones.
NUMBERS, LABELS, INDICATORS = range(3)

# Why the loop over rows stopped.
DONE, NEEDS_ROOM, BAD_ROW, BAD_SCHEDULE, DIVERGED, INDEFINITE = range(6)

# No input, output, error or step may reach this. Its cube is still a float32.
BOUND = 1e12
TINY = 1e-30  # keeps a divisor from zero
INFINITY = float("inf")
