import importlib
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection, QuadMesh
from sklearn.linear_model import LogisticRegression

import kerceptron
from kerceptron import (
    DualLayer,
    Expansion,
    ExplicitLayer,
    Network,
    Weights,
    compare_cost,
    features,
    kernels,
    plot,
)

matplotlib.use("agg")
CORNERS = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 100.0], [10.0, 100.0]])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def blobs():
    """Three classes, in raw units far from the scaled ones."""
    rng = np.random.default_rng(0)
    number = rng.integers(3, size=300)
    X = (CORNERS[number] + rng.normal(0, [1, 10], (300, 2))) + np.array([1000, -5000])
    return X, np.array(["ant", "bee", "cat"])[number]


@pytest.fixture(scope="module")
def comparison():
    kernel = [kernels.Gaussian(), kernels.Polynomial(9)]
    return compare_cost(kernel=kernel, inputs=30, rows=256, budgets=8, n_features=(8, 16))


def mesh(ax):
    """The middle of each cell of the surface, and its value or colour."""
    (cells,) = (each for each in ax.collections if isinstance(each, QuadMesh))
    corners = cells.get_coordinates()
    middles = np.reshape((corners[1:, 1:] + corners[:-1, :-1]) / 2, (-1, 2))
    return np.asarray(middles), np.asarray(cells.get_array()).reshape(len(middles), -1)


def dots(ax):
    return [each for each in ax.collections if isinstance(each, PathCollection)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "kerceptron.plot")
    with pytest.raises(ImportError, match=r"^[^\n]*kerceptron\[plot\]'$"):
        importlib.import_module("kerceptron.plot")


def test_learning_curves_share_the_axes_given():
    ax = plot.learning_curve([3, 2, 1], rows=[10, 20, 40], label="first")
    assert plot.learning_curve([5, 4], rows=[1, 2], label=r"$\cost$", ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[10, 3], [20, 2], [40, 1]]
    assert (len(legend(ax)), ax.get_xlabel()) == (2, "rows seen")
    ax.figure.canvas.draw()  # the label is no valid formula


def test_an_estimator_gives_its_loss_in_each_pass(blobs):
    model = kerceptron.MLKClassifier(budget=8, max_iter=4, random_state=0)
    with pytest.raises(ValueError, match="no loss_curve_"):
        plot.learning_curve(model)
    (line,) = plot.learning_curve(model.fit(*blobs)).lines
    assert line.get_xydata().tolist() == list(map(list, enumerate(model.loss_curve_, 1)))


def test_a_regression_surface_holds_the_function():
    plane = Network([ExplicitLayer(1, features.Identity(), init=Weights([[2.0], [-1.0]]))])
    ax = plot.decision_surface(plane, CORNERS, CORNERS @ [2, -1], resolution=9)
    places, values = mesh(ax)
    np.testing.assert_allclose(values[:, 0], places @ [2, -1], atol=1e-9)
    assert (ax.get_xlim(), ax.get_ylim()) == ((-1, 11), (-10, 110))
    assert len(dots(ax)) == 1


@pytest.mark.parametrize("kind", ["MLKClassifier", "RBFClassifier", "LogisticRegression"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_each_row_lies_on_its_own_colour(kind, blobs):
    X, y = pd.DataFrame(blobs[0], columns=["width", "height"]), blobs[1]
    if kind == "LogisticRegression":
        X, model = (X - X.mean()) / X.std(), LogisticRegression()
    else:
        model = getattr(kerceptron, kind)(random_state=0)
    ax = plot.decision_surface(model.fit(X, y), X, y, resolution=40)
    places, shades = mesh(ax)
    nearest = (((X.to_numpy()[:, None] - places) / X.std().to_numpy()) ** 2).sum(2).argmin(1)
    under, own = 1 - shades[nearest], 1 - dots(ax)[0].get_facecolors()[:, :3]
    np.testing.assert_allclose(under / under.sum(1)[:, None], own / own.sum(1)[:, None])
    assert len(np.unique(own, axis=0)) == 3
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")


@pytest.mark.parametrize(("units", "activation"), [(1, "sigmoid"), (2, "softmax"), (2, "identity")])
def test_a_classifying_network_has_its_boundary_drawn(units, activation):
    init = Weights(np.array([[-1.0, 1.0], [0.0, 0.0]])[:, -units:], np.array([4.0, -4.0])[-units:])
    layer = ExplicitLayer(units, features.Identity(), activation=activation, bias=True, init=init)
    targets = np.eye(2)[[0, 1, 0, 1], -units:]
    ax = plot.decision_surface(Network([layer]), CORNERS, targets, resolution=60)
    (boundary,) = (each for each in ax.collections if hasattr(each, "levels"))
    np.testing.assert_allclose(boundary.get_paths()[0].vertices[:, 0], 4, atol=0.01)


def test_points_are_mapped_back_through_linear_layers_only():
    matrix, bias = np.array([[1.0, 2.0], [0.5, -1.0]]), np.array([3.0, 4.0])
    dual = DualLayer(
        1, kernels.Gaussian(), init=Expansion(CORNERS @ matrix + bias, np.ones((4, 1)))
    )

    def drawn(activation, **options):
        init = Weights(matrix, bias)
        first = ExplicitLayer(2, features.Identity(), activation=activation, bias=True, init=init)
        return dots(plot.decision_surface(Network([first, dual]), CORNERS, resolution=5, **options))

    np.testing.assert_allclose(drawn("identity")[1].get_offsets(), CORNERS, atol=1e-9)
    assert len(drawn("tanh")) == len(drawn("identity", points=False)) == 1


def test_centres_and_landmarks_of_a_network_are_ringed():
    for basis, name in [
        (features.RadialBasis(CORNERS[:3]), "3 centres"),
        (features.Nystroem(kernels.Gaussian(), CORNERS[:3]), "3 landmarks"),
    ]:
        ax = plot.decision_surface(Network([ExplicitLayer(1, basis)]), CORNERS, resolution=5)
        np.testing.assert_array_equal(dots(ax)[1].get_offsets(), CORNERS[:3])
        assert legend(ax) == [name]


def test_an_estimators_support_points_are_in_raw_units(blobs):
    model = kerceptron.MLKClassifier(budget=12, random_state=0).fit(*blobs)
    rings = np.asarray(dots(plot.decision_surface(model, *blobs, resolution=5))[1].get_offsets())
    seen_by_the_kernel = model.network_.activations(model.scale(rings))[0]
    np.testing.assert_allclose(seen_by_the_kernel, model.network_.parameters(1).support, atol=0.05)


def test_the_elbow_shows_the_curve_and_the_choice(blobs):
    model = kerceptron.RBFClassifier(random_state=0).fit(*blobs)
    curve, choice = plot.elbow(model).lines
    np.testing.assert_array_equal(curve.get_xydata(), model.elbow_)
    assert set(choice.get_xdata()) == {model.n_centers_}
    rings = dots(plot.decision_surface(model, *blobs, resolution=5))[1]
    np.testing.assert_array_equal(rings.get_offsets(), model.centers_)
    with pytest.raises(ValueError, match="n_centers='elbow'"):
        plot.elbow(model.set_params(n_centers=3).fit(*blobs))


def test_cost_curves_show_each_stage_and_the_crossover(comparison):
    rows = [row | {"crossover": 77} for row in comparison.rows]
    ax = plot.cost_curves(type(comparison)(rows, comparison.task))
    dual, *others, crossover = ax.lines
    assert list(dual.get_xdata()) == [16, 48, 96, 192]
    assert list(dual.get_ydata()) == [row["microseconds"] for row in rows[:4]]
    assert (len(others), set(crossover.get_xdata())) == (5, {77})
    assert "RandomFourier(16)" in legend(ax)[-1]


def test_error_against_cost_has_a_point_for_each_model(comparison):
    ax = plot.error_against_cost(comparison)
    drawn = {tuple(point) for bars in ax.containers for point in bars.lines[0].get_xydata()}
    last = [row for row in comparison.rows if (row["setting"], row["rows_seen"]) == (0, 256)]
    assert drawn == {(row["microseconds"], row["error"]) for row in last}
    assert legend(ax) == ["dual", "RandomFourier", "Nystroem", "dual, merge"]


@pytest.mark.parametrize("draw", [plot.cost_curves, plot.error_against_cost])
def test_a_map_that_was_not_built_is_not_drawn(draw, comparison):
    ax = draw(comparison, setting=1)
    assert "degree=9" in ax.get_title()
    assert legend(ax)[0] == "dual"
    assert "Monomials" not in legend(ax)


def test_bad_input_is_refused_before_a_figure_is_made(comparison):
    one = Network([ExplicitLayer(1, features.Identity(), activation="sigmoid")])
    for draw, message in [
        (lambda: plot.learning_curve([[1, 2]]), "one axis"),
        (lambda: plot.learning_curve([1, 2], rows=[1]), "same length"),
        (lambda: plot.decision_surface("model", CORNERS), "estimator or a Network"),
        (lambda: plot.decision_surface(one, np.eye(3)), "3 columns, but 2"),
        (lambda: plot.decision_surface(one, [[0, np.inf]]), "finite"),
        (lambda: plot.decision_surface(one, [[0, np.nan]]), "no complete row"),
        (lambda: plot.decision_surface(one, CORNERS, [0, 1]), "X has 4 rows"),
        (lambda: plot.decision_surface(one, CORNERS, [0, 1, 2, 1]), "y holds 2"),
        (lambda: plot.decision_surface(one, CORNERS, resolution=1), "resolution"),
        (lambda: plot.cost_curves(comparison, setting=2), "setting"),
        (lambda: plot.error_against_cost(comparison.rows), "from compare_cost"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
    assert pyplot.get_fignums() == []


def bars_of(ax):
    """From the top: each label, with where its bar starts and ends."""
    labels = [label.get_text() for label in ax.get_yticklabels()]
    spans = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches]
    return dict(reversed(list(zip(labels, spans, strict=True))))


def test_contributions_lead_from_the_base_to_the_prediction():
    X = np.random.default_rng(0).normal(size=(500, 4))
    frame = pd.DataFrame(X, columns=["a", "$b$", "c", "d"]).assign(town="Ghent")
    model = kerceptron.MLKRegressor(budget=16, max_iter=3, random_state=0)
    model.fit(frame, 50 + X[:, 0] + 4 * X[:, 1])
    row = {"a": 2.0, "$b$": -1.5, "c": 0.0, "d": np.nan, "town": "Ghent"}
    table = pd.DataFrame([row])
    for x in (row, list(row.values()), table, table.iloc[0]):
        bars = bars_of(plot.contributions(model, x, top=2))
        assert list(bars) == [r"\$b\$ = -1.5", "a = 2", "3 other columns"]
        first, second, rest = bars.values()
        assert rest[0] == pytest.approx(model.explain(table)[0, -1])
        assert (rest[1], second[1]) == pytest.approx((second[0], first[0]))
        assert first[1] == pytest.approx(model.predict_one(row))
    assert "d = missing" in bars_of(plot.contributions(model, row))
    pyplot.close("all")
    for draw, message in [
        (lambda: plot.contributions(model, frame[:2]), "one row"),
        (lambda: plot.contributions(model, row, output=1), "output must be"),
        (lambda: plot.contributions(LogisticRegression(), row), "MLK estimator"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
    assert pyplot.get_fignums() == []


def test_contributions_name_a_log_link():
    model = kerceptron.MLKRegressor(loss="poisson").partial_fit(CORNERS, [0, 1, 2, 5])
    assert plot.contributions(model, CORNERS[1]).get_xlabel() == "logarithm of the prediction"


def test_contributions_draw_the_chosen_class():
    X = np.random.default_rng(0).normal(size=(300, 3))
    labels, x = np.array(list("abc"))[X.argmax(axis=1)], [0.0, 2.0, 0.0]
    model = kerceptron.MLKClassifier(budget=16, max_iter=3, random_state=0).fit(X, labels)
    assert plot.contributions(model, x).get_xlabel() == "logit of b"
    end = next(iter(bars_of(plot.contributions(model, x, output="c")).values()))[1]
    assert end == pytest.approx(model.decision_function([x])[0, 2])
    ax = plot.contributions(model.fit(X, labels == "b"), x, output=False)
    assert ax.get_xlabel() == "log odds of False"
    assert bars_of(ax)["column 1 = 2"][1] == pytest.approx(-model.decision_function([x])[0])
