"""What the tests of `Network` share: every kind of part, data, and a bridge to the oracle."""

import dataclasses
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import reference

from kerceptron import (
    Budget,
    DualLayer,
    Expansion,
    ExplicitLayer,
    Network,
    Weights,
    features,
    kernels,
    losses,
    schedules,
    updates,
)

INPUTS = 3
POINTS = np.random.default_rng(5).standard_normal((9, INPUTS))
WIDTHS = np.linspace(1.5, 3, len(POINTS))


def cauchy(squared):
    return 1 / (1 + squared / 2)


def cauchy_slope(squared):
    return -0.5 / (1 + squared / 2) ** 2


def exponential(z, x):
    total = 0.0
    for i in range(len(x)):
        total += z[i] * x[i]
    return math.exp(0.1 * total)


def exponential_gradient(z, x):
    total = 0.0
    for i in range(len(x)):
        total += z[i] * x[i]
    return 0.1 * math.exp(0.1 * total) * z


def sum_and_product(x):
    return np.array([x[0] + x[1], x[1] * x[2] / 4])


def sum_and_product_jacobian(x):
    return np.array([[1.0, 1.0, 0.0], [0.0, x[2] / 4, x[1] / 4]])


def sawtooth(t):
    return 1 / (1 + t % 5)


KERNELS = {
    "gaussian": kernels.Gaussian(0.4),
    "matern15": kernels.Matern(1.7, 1.5),
    "matern25": kernels.Matern(1.3, 2.5),
    "linear": kernels.Linear(),
    "polynomial": kernels.Polynomial(3, 0.1, 0.7),
    "own_radial": kernels.Radial(cauchy, cauchy_slope),
    "own_kernel": kernels.Custom(exponential, exponential_gradient),
}
MAPS = {
    "identity": features.Identity(),
    "monomials": features.Monomials(3, 0.1, 0.7),
    "homogeneous": features.Monomials(2, 0.2, 0.0),
    "fourier_even": features.RandomFourier(34, 0.3),
    "fourier_odd": features.RandomFourier(17, 0.3, seed=4),
    "nystroem": features.Nystroem(KERNELS["gaussian"], POINTS),
    "nystroem_matern": features.Nystroem(KERNELS["matern25"], POINTS),
    "nystroem_polynomial": features.Nystroem(KERNELS["polynomial"], POINTS),
    "nystroem_own": features.Nystroem(KERNELS["own_kernel"], POINTS),
    "rbf_gaussian": features.RadialBasis(POINTS, WIDTHS),
    "rbf_squared": features.RadialBasis(POINTS, 2 * WIDTHS, "squared_distance"),
    "rbf_inverse": features.RadialBasis(POINTS, WIDTHS, "inverse_squared_distance"),
    "own_map": features.Custom(sum_and_product, sum_and_product_jacobian, 2),
}
PARTS = KERNELS | MAPS
CUSTOM = [KERNELS["own_radial"], KERNELS["own_kernel"], MAPS["own_map"], sawtooth]
GAUSSIAN, IDENTITY = KERNELS["gaussian"], MAPS["identity"]
ACTIVATIONS = ["identity", "tanh", "sigmoid", "relu", "softmax"]
LOSSES_AND_ACTIVATIONS = [
    *[("squared", activation) for activation in ACTIVATIONS],
    ("cross_entropy", "sigmoid"),
    ("cross_entropy", "softmax"),
    ("hinge", "identity"),
    ("hinge", "tanh"),
    (losses.Huber(0.3), "identity"),
    (losses.EpsilonInsensitive(0.2), "identity"),
]


def rows(count, outputs=2, loss="squared", inputs=INPUTS, seed=0):
    """Standard inputs, and smooth targets that suit the loss."""
    X = np.random.default_rng(seed).standard_normal((count, inputs))
    Y = np.sin(X @ np.random.default_rng(99).standard_normal((inputs, outputs)) / inputs**0.5)
    if loss == "hinge":
        return X, np.where(Y > 0, 1.0, -1.0)
    return X, (Y + 1) / 2 if loss == "cross_entropy" else Y


def layer(units, part, **options):
    kind = DualLayer if isinstance(part, kernels.Kernel) else ExplicitLayer
    rate = {} if isinstance(options.get("update"), updates.RLS) else {"learning_rate": 0.1}
    return kind(units, part, **rate | options)


def started(layers, inputs=INPUTS, **options):
    """A network in which every layer, the last too, starts from known random parameters."""
    rng, specs = np.random.default_rng(1), []
    for spec in layers:
        bias = rng.normal(0, 0.3, spec.units) if spec.bias else None
        if isinstance(spec, DualLayer):
            support = rng.standard_normal((5, inputs))
            init = Expansion(support, rng.normal(0, 0.4, (5, spec.units)), bias)
        else:
            size = spec.features(np.zeros((1, inputs))).shape[1]
            init = Weights(rng.normal(0, 0.7 / size**0.5, (size, spec.units)), bias)
        specs.append(dataclasses.replace(spec, init=init))
        inputs = spec.units
    return Network(specs, **options)


def _designs():
    def stack(part, front=GAUSSIAN, **options):
        hidden = layer(INPUTS, front, activation="tanh", bias=True, learning_rate=0.02)
        return [hidden, layer(2, part, bias=True, **options)]

    decay = {"regularization": 0.2, "learning_rate": 0.1}  # folds its scale every 226 rows
    for name, part in PARTS.items():
        yield name, stack(part, IDENTITY, learning_rate=0.02, regularization=0.01), {}
    for policy in ["smallest", "oldest", "merge", "project"]:
        yield policy, stack(GAUSSIAN, budget=Budget(17, policy=policy), **decay), {}
        budget = Budget(40, policy=policy, tolerance=0.01)
        uneven = {"regularization": [0.3, 0.02], "budget": budget}
        yield f"{policy}_tolerance", stack(KERNELS["polynomial"], IDENTITY, **uneven), {}
    for name in ["gaussian", "polynomial"]:
        moving = {"budget": 20, "support_rate": 0.1, "update": "normalized"}
        yield f"moving_{name}", stack(KERNELS[name], **moving, **decay), {}
    for schedule in [schedules.InverseScaling(0.5, 30), schedules.Linear(300, 0.1), sawtooth]:
        name = getattr(schedule, "__name__", type(schedule).__name__)
        yield f"schedule_{name}", stack(GAUSSIAN, schedule=schedule, **decay), {}
    yield "kernel_rls", stack(GAUSSIAN, update=updates.RLS(0.1, 0.99), budget=15), {}
    yield "explicit_rls", stack(MAPS["fourier_odd"], update=updates.RLS(0.1, 0.99)), {}
    yield "momentum", stack(IDENTITY, update=updates.Momentum(0.5), **decay), {}
    batched = stack(MAPS["rbf_gaussian"], IDENTITY, update=updates.Momentum(0.5), **decay)
    yield "batches", batched, {"batch_size": 16}
    yield "softmax", stack(GAUSSIAN, activation="softmax", budget=33), {"loss": "cross_entropy"}
    yield "huber", stack(GAUSSIAN), {"loss": losses.Huber(0.2)}
    wide = [layer(70, IDENTITY, activation="relu"), layer(2, kernels.Gaussian(0.01), budget=50)]
    yield "wide", wide, {}


DESIGNS = {name: (layers, options) for name, layers, options in _designs()}


def designed(name, dtype="float64", count=600):
    """One of `DESIGNS`, new, with rows for it: enough for a support set to outgrow its arrays."""
    layers, options = DESIGNS[name]
    return Network(layers, dtype=dtype, seed=3, **options), *rows(count, loss=options.get("loss"))


def assert_same(net, other):
    """The same parameters, bit for bit."""
    assert (net.n_samples_seen, net.layers) == (other.n_samples_seen, other.layers)
    for index in range(len(net.layers)):
        assert net.parameters(index) == other.parameters(index), f"layer {index} differs"


def plain(part, inputs=INPUTS):
    """The oracle's version of a kernel or feature map."""
    match part:
        case kernels.Gaussian(gamma):
            return reference.gaussian(gamma)
        case kernels.Matern(length_scale, nu):
            return reference.matern(length_scale, nu)
        case kernels.Polynomial(degree, gamma, coef0):
            return reference.polynomial(degree, gamma, coef0)
        case kernels.Linear():
            return lambda Z, x: Z @ x
        case kernels.Radial(f):
            return lambda Z, x: f(reference.squared_distance(Z, x))
        case kernels.Custom() if part.k is exponential:
            return lambda Z, x: np.exp(0.1 * Z @ x)
        case features.Identity():
            return lambda x: x
        case features.Monomials(degree, gamma, coef0):
            return reference.monomials(degree, gamma, coef0)
        case features.RandomFourier(size):
            drawn = part._constants(inputs)
            return reference.fourier(drawn["points"], drawn["column_constants"], size)
        case features.Nystroem(kernel, landmarks):
            return reference.nystroem(plain(kernel), landmarks)
        case features.RadialBasis(centers, widths, function):
            return reference.radial_basis(centers, widths, function)
        case features.Custom(f):
            return f
    raise NotImplementedError(part)


def _plain_schedule(schedule):
    match schedule:
        case schedules.InverseScaling(power, scale):
            return lambda t: max(schedule.final, (scale / (scale + t)) ** power)
        case schedules.Exponential(half_life):
            return lambda t: 2 ** (-t / half_life)
        case schedules.Linear(steps, final):
            return lambda t: np.interp(t, [0, steps], [1, final])
    return schedule or (lambda t: 1)


def _plain_loss(loss, activation):
    match loss:
        case losses.Huber(delta):
            return reference.huber(delta)
        case losses.EpsilonInsensitive(epsilon):
            return reference.epsilon_insensitive(epsilon)
        case "cross_entropy" if activation == "softmax":
            return reference.categorical_cross_entropy
        case "cross_entropy":
            return reference.binary_cross_entropy
    return {"squared": reference.squared, "hinge": reference.hinge}[loss]


def oracle(net, loss="squared", inputs=INPUTS):
    """The plain NumPy machine with the network's options and present parameters."""
    layers = []
    for index, spec in enumerate(net.layers):
        now = net.parameters(index) if net.n_samples_seen else spec.init
        options = {
            "bias": now.bias,
            "activation": spec.activation,
            "rate": np.array(0 if isinstance(spec.update, updates.RLS) else spec.learning_rate),
            "regularization": np.array(spec.regularization),
            "schedule": _plain_schedule(spec.schedule),
        }
        if isinstance(spec, DualLayer):
            if budget := spec.budget:
                size = budget.size or math.inf
                options.update(size=size, policy=budget.policy, tolerance=budget.tolerance)
            options.update(kernel=plain(spec.kernel), support=now.support)
            layers.append(reference.Dual(weights=now.coefficients, **options))
        else:
            phi = plain(spec.features, inputs)
            layers.append(reference.Explicit(weights=now.matrix, phi=phi, **options))
        inputs = spec.units
    plain_loss = _plain_loss(loss, net.layers[-1].activation)
    return reference.Kerceptron(layers, plain_loss, net.n_samples_seen)


def assert_close(found, wanted, tolerance=1e-9):
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def central_differences(function, point, step=1e-6):
    """d function / d point, with the point's axes last."""
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [np.asarray(function(point + h) - function(point - h)) / (2 * step) for h in steps]
    return np.stack(slopes, axis=-1).reshape(*slopes[0].shape, *point.shape)


def start_python(*arguments, cwd=None, **environment):
    """Another Python process, which can import these helpers."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    """What a process printed. It must succeed."""
    with process:
        try:
            output = process.communicate(timeout=600)[0]
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output
