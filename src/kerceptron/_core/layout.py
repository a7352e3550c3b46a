"""The state of a network, and its scratch space. `_network/allocation.py` sizes every array.

Arrays are padded to whole packs. Scratch matrices have one row for each input of a block:
prediction works on blocks, and learning uses row 0.
"""

from typing import Annotated, Any

from kerceptron._jit.structs import (
    IntegerMatrix,
    Integers,
    Matrix,
    Matrix64,
    Struct,
    Vector,
    Vector64,
    finder,
)


class Kernel(Struct):
    """What is measured against `Layer.points`, and the function of that measure. See gram.py."""

    code: int
    measure: int  # DISTANCE, PRODUCT, or NO_MEASURE
    has_unit_diagonal: int  # whether k(x, x) is always 1
    may_be_indefinite: int  # whether it is a user's, which nothing has proved positive definite
    gamma: float
    coef0: float
    degree: int
    slope_factor: float  # times `Passes.slopes`, the derivative of the row by its measure
    pair_measures: Vector  # a pack each, for the kernel at a single measure
    pair_values: Vector
    pair_slopes: Vector


class Features(Struct):
    """The constants of an explicit layer's map. See feature_rows.py."""

    columns: int  # how many of `Layer.points` an input is measured against
    column_constants: Vector  # monomials' weights, Fourier phases, or 1/σ² of each centre
    whitening: Matrix  # Nystroem's K^(−1/2)
    segments: IntegerMatrix  # see feature_rows.monomials
    first_monomial: int


class Additive(Struct):
    """The constants of `features.Additive`, and the features that are on. See additive.py."""

    lanes: int  # the layer's units, and then the outputs of its linear path
    categories: Integers  # the inputs that hold codes
    is_number: Vector
    step_factors: Vector  # each input's emphasis
    knots: Matrix  # (segments, inputs): where each starts
    inverse_widths: Matrix
    segment_share: float
    splines: IntegerMatrix  # for each resolution of each input: the input, and its first hat
    spline_cells: Vector
    spline_step_factors: Vector
    spline_shares: Vector  # how far the row lies between the two hats that are on
    seed_size: float
    number_rate: float
    table_rate: float
    word_rate: float
    word_decay: float
    gaps: Vector64  # how many rows lacked each input
    census: IntegerMatrix  # of each input's values: see slots.py

    lines: Vector
    tails: Vector
    places: Vector  # along the knots, from 0 to 1
    count: int  # of the entries below: tails, then "missing", hats and categories
    tail_count: int
    first_category: int
    rows: Integers
    values: Vector
    step_values: Vector
    number_norm: float
    sparse_norm: float
    word_norm: float
    word_step: float
    word_steps: Vector

    path_errors: Vector  # the last layer's δ, in the lanes of the path
    number_step: float
    table_step: float
    table_steps: Vector


class Slots(Struct):
    """A table of keys, each of which owns a row of some matrix. See slots.py."""

    used: int
    capacity: int
    most: int
    evicted_at_once: int
    grows: int
    buckets: Integers  # pairs: a key, and its slot plus 1
    mask: int
    keys: Integers
    uses: Integers
    marks: Integers  # those of all its rows, combined
    peaks: Vector  # a sparse column's largest recent magnitude, or a word's recent mean value


class Passes(Struct):
    """What the forward and backward passes leave behind. None of it outlasts a row."""

    x: Matrix  # the previous layer's `outputs`
    measures: Matrix  # ‖z − x‖² or z·x
    rows: Matrix  # k(z_j, x) or φ(x); for `Identity`, `x` itself
    unwhitened: Vector  # Nystroem's Gram row
    slopes: Vector  # see Kernel.slope_factor
    shortcut: Matrix  # added to the sums: `x`, or the first layer's sums with its linear path
    shortcut_start: int
    sums: Matrix
    outputs: Matrix

    delta: Vector  # δ, equation 21
    squared_error: float  # ‖δ‖²
    row_errors: Vector  # dε/d(row), and then dε/d(measure)
    total_weight: float  # Σ_j w_j, where w is dε/d(measure)
    weighted_measures: float  # Σ_j w_j²·measure_j
    input_errors: Vector  # the previous layer's `delta`

    spare: Vector  # room for a row
    spare_units: Vector
    spare_point: Vector
    ones: Vector


class Update(Struct):
    """How the layer learns, and the step that is planned for this row. See update.py."""

    rule: int
    learns: int
    rate: Vector  # μ
    highest_rate: float
    support_rate: float
    bias_share: float  # of each step, that the bias takes too
    decay_rate: Vector64  # 2μλ
    decays: int
    uneven_decay: int
    gradient_sizes: Vector64  # see update.py
    delays: int  # whether steps gather in `pending`, for momentum or mini-batches
    momentum: float
    pending: Matrix
    pending_bias: Vector

    takes_step: int  # whether this row has an error for the layer to learn from
    steps: Vector  # −μδ
    support_step: float
    row_norm: float  # k(x, x) or ‖φ(x)‖²
    overlap: float  # Σ_j k(z_j, x)² / k(x, x)²
    squared_gradient: float  # of the support points, or of an explicit layer's weights


class Schedule(Struct):
    """The factor on the rates. See schedule.py."""

    code: int
    time_scale: float  # in rows
    power: float
    final: float
    memory: float
    callback: int
    clock: Vector64  # see schedule.advance_clock
    factor: float  # at this row
    pace: float  # the part of it that is not due to age
    highest_factor: float


class Budget(Struct):
    """What holds a support set to its size. See budget.py."""

    policy: int
    size: int
    tolerance: float
    diagonal: Vector  # k(z_j, z_j)
    births: Integers  # the order in which the points were appended
    appended: int
    last_dropped_birth: int
    last_dropped_slot: int
    norms: Vector  # see budget.refresh_norms
    norms_stale: int


class Span(Struct):
    """An orthonormal basis of the support's span. See least_squares.py."""

    code_address: int  # of `least_squares`, set by `Machine.for_learning`
    factor: Matrix64
    nugget: float
    coordinates: Vector64
    reflector: Vector64
    spare: Vector64
    ones: Vector64


class LeastSquares(Struct):
    """See least_squares.py."""

    ridge: float
    forgetting: float
    covariance: Matrix64
    solution: Matrix64
    gain: Vector64
    innovations: Vector64
    target: Vector  # of this row
    weight: float


class Layer(Struct):
    """The function: sums = scale · (coefficientsᵀ row) + bias, and outputs = g(sums)."""

    inputs: int
    units: int
    count: int  # the row's length: support points or features
    capacity: int
    form: int
    activation: int
    points: Matrix  # (inputs, count): support points, landmarks, centres or frequencies
    coefficients: Matrix  # (units, count): α or w, divided by `scale`
    scale: Vector64  # the product of the decays since the last fold
    rounded_scale: Vector
    has_shortcut: int
    is_residual: int
    has_bias: int
    bias: Vector
    callback: int  # the address of a user's compiled kernel or map
    gradient_callback: int
    callers_flush: int  # see denormals.py

    kernel: Kernel
    features: Features
    additive: Additive
    slots: Slots
    passes: Passes
    update: Update
    schedule: Schedule
    budget: Budget
    span: Span
    rls: LeastSquares


class Net(Struct):
    layers: Annotated[Any, 1, Layer]
    depth: int
    step_address: int  # of `loops.step_row`, set by `Machine.for_learning`
    forward_address: int  # of `loops.forward_rows`
    first_learner: int  # no error needs to go further back than this layer
    loss: int
    loss_parameter: float
    negligible_error: float
    small_error: float  # a settled stream treats errors below this as negligible too
    widest_output: float  # unless 0: beyond it, a squared loss counts an error as 1 at most
    skipped_error: float  # see step._worth_a_step
    next_skipped_error: float
    overshoot: float  # see update.py
    ageing: float  # a stream of mostly noise settles as if it were this much older again
    key_pace: float  # under those, a factor on the steps of categories
    pace: float  # a factor on the adaptive schedules
    boosts: Vector64  # a factor on each output's error, if it `has_boosts`
    has_boosts: int
    error_size: float  # of this row: ‖δᴸ‖ over the row's weight, or −1 if it has none
    batch_size: int
    rows_seen: int
    target: Vector
    lowest_target: float
    highest_target: float
    least_target: float
    rehearses: int  # whether this row was learned before, and so counts towards nothing
    # The sparse part of the row, for an additive first layer: entries `start` to `stop`.
    sparse_keys: Integers
    sparse_values: Vector64
    sparse_start: int
    sparse_stop: int
    sparse_starts: Integers  # of each row of a call, if it `has_sparse_rows`
    has_sparse_rows: int
    mark: int  # of this row: see slots.py
    unseen_keys: int  # this row's categories and sparse columns that have no weights yet
    status: int
    failed_layer: int


find_net = finder(Net)
find_layer = finder(Layer)
find_slots = finder(Slots)
