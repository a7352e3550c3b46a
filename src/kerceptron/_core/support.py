"""Support points that move down their gradient."""

from kerceptron._core.gram import is_radial, profile
from kerceptron._core.jit import compiled
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import add_outer, column_squares, dot, multiply
from kerceptron._core.simd import fma, lanes, load, minimum, store


@compiled
def squared_support_gradient(layer: Layer) -> float:
    """Σ_j ‖dε/dz_j‖², where dε/dz_j is 2 w_j (z_j − x) for a distance and w_j x for a product."""
    errors, x = layer.row_errors, layer.x[0]
    if is_radial(layer):
        multiply(layer.spare, 4.0, errors, layer.measures[0], layer.count)
        return dot(layer.spare, errors, layer.count)
    return dot(errors, errors, layer.count) * dot(x, x, layer.inputs)


@compiled
def move_support(layer: Layer) -> None:
    errors, x, count = layer.row_errors, layer.x[0], layer.count
    if is_radial(layer):
        pulls = layer.spare
        multiply(pulls, 2.0 * layer.support_step, errors, layer.ones, count)
        for i in range(layer.inputs):
            coordinates, value = layer.points[i], x[i]
            for j in range(0, count, lanes(x)):
                z = load(coordinates, j)
                store(coordinates, j, fma(load(pulls, j), value - z, z))
    else:
        add_outer(layer.points, -layer.support_step, x, errors, layer.inputs, count)
        column_squares(layer.spare, layer.points, layer.ones, layer.inputs, 0, count)
        profile(layer, layer.spare, layer.diagonal, layer.slopes, count)
        for j in range(0, count, lanes(x)):  # a run-away point must not overflow the state
            store(layer.diagonal, j, minimum(load(layer.diagonal, j), 1e30))
        layer.norms_stale = 1
