"""The state of a network, and its scratch space. `_allocation.py` sizes every array.

Arrays are padded to whole packs. Scratch matrices have one row for each input of a block:
prediction works on blocks, and learning uses row 0.
"""

from typing import Annotated, Any

from kerceptron._core.structs import (
    IntegerMatrix,
    Integers,
    Matrix,
    Matrix64,
    Struct,
    Vector,
    Vector64,
    finder,
)


class Layer(Struct):
    # The function: sums = scale · (coefficientsᵀ row) + bias, and outputs = g(sums).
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
    bias: Vector

    # The kernel or feature map.
    kernel: int
    gamma: float
    coef0: float
    degree: int
    callback: int  # the address of a user's compiled function
    gradient_callback: int
    column_constants: Vector  # monomials' weights, Fourier phases, or 1/σ² of each centre
    whitening: Matrix  # Nystroem's K^(−1/2)
    segments: IntegerMatrix  # see feature_rows.monomials
    first_monomial: int

    # The forward pass.
    x: Matrix  # the previous layer's `outputs`
    measures: Matrix  # ‖z − x‖² or z·x
    rows: Matrix  # k(z_j, x) or φ(x); for `Identity`, `x` itself
    unwhitened: Vector  # Nystroem's Gram row
    slopes: Vector  # times `slope_factor`, the derivative of the row by its measure
    slope_factor: float
    sums: Matrix
    outputs: Matrix

    # The backward pass.
    delta: Vector  # δ, equation 21
    squared_error: float  # ‖δ‖²
    row_errors: Vector  # dε/d(row), and then dε/d(measure)
    input_errors: Vector  # the previous layer's `delta`
    spare: Vector  # room for a row
    spare_units: Vector
    spare_point: Vector
    ones: Vector

    # The update.
    update: int
    learns: int
    has_bias: int
    rate: Vector  # μ
    highest_rate: float
    decay_rate: Vector64  # 2μλ
    decays: int
    schedule: int
    schedule_span: float
    schedule_power: float
    schedule_final: float
    schedule_callback: int
    schedule_memory: float
    clock: Vector64  # see schedule.advance_clock
    rate_factor: float  # the schedule at this row
    highest_factor: float
    row_norm: float  # k(x, x) or ‖φ(x)‖²
    steps: Vector  # −μδ
    gradient_sizes: Vector64  # see adaptive.py
    overlap: float  # Σ_j k(z_j, x)² / k(x, x)²
    support_rate: float
    support_step: float
    squared_gradient: float  # of the support points, or of an explicit layer's weights
    bias_share: float  # of each step, that the bias takes too
    takes_step: int  # whether this row has an error for the layer to learn from
    delays: int  # whether steps gather in `pending`, for momentum or mini-batches
    momentum: float
    pending: Matrix
    pending_bias: Vector

    # The budget.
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
    uneven_decay: int
    pair_measures: Vector  # a pack each, for the kernel at a single measure
    pair_values: Vector
    pair_slopes: Vector

    # An orthonormal basis of the support's span, and least squares in it. See span.py, rls.py.
    factor: Matrix64
    coordinates: Vector64
    reflector: Vector64
    spare64: Vector64
    ones64: Vector64
    nugget: float
    ridge: float
    forgetting: float
    covariance: Matrix64
    solution: Matrix64
    gain: Vector64
    innovations: Vector64


class Net(Struct):
    layers: Annotated[Any, 1, Layer]
    depth: int
    first_learner: int  # no error needs to go further back than this layer
    loss: int
    loss_parameter: float
    negligible_error: float
    leeway: float  # see adaptive.py
    error_size: float  # of this row: ‖δᴸ‖ over the row's weight, or −1 if it has none
    batch_size: int
    rows_seen: int
    target: Vector
    lowest_target: float
    highest_target: float
    least_target: float
    status: int
    failed_layer: int


find_net = finder(Net)
find_layer = finder(Layer)
