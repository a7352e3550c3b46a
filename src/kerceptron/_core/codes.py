"""The numbers by which compiled code tells options apart. Files store names, never these."""

# What makes a layer's row.
GRAM, IDENTITY, MONOMIALS, FOURIER, NYSTROEM, RADIAL_BASIS, CUSTOM_MAP = range(7)

# Functions of ‖z − x‖², then functions of z·x, then anything else: the last code also stands
# for a feature map that measures nothing.
GAUSSIAN, MATERN_15, MATERN_25, CUSTOM_RADIAL, SQUARED_DISTANCE, INVERSE_DISTANCE = range(6)
POLYNOMIAL, CUSTOM_KERNEL = 6, 7

LINEAR, TANH, SIGMOID, RELU, SOFTMAX = range(5)
SQUARED, CROSS_ENTROPY, HINGE, HUBER, EPSILON_INSENSITIVE = range(5)
CONSTANT, INVERSE_SCALING, EXPONENTIAL, LINEAR_DECAY, REWINDING, CUSTOM_SCHEDULE = range(6)
SGD, NORMALIZED, ADAPTIVE, RLS = range(4)
NO_BUDGET, OLDEST, SMALLEST, MERGE, SPREAD, PROJECT = range(6)

# Why the loop over rows stopped.
DONE, NEEDS_ROOM, BAD_ROW, BAD_SCHEDULE, DIVERGED, INDEFINITE = range(6)

# No input, output, error or step may reach this. Its cube is still a float32.
BOUND = 1e12
INFINITY = float("inf")
