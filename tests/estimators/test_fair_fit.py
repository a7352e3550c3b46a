"""`fit` judges itself on rows like those to come, and keeps what is rare, however it is called."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold

import kerceptron
import kerceptron.dask
from kerceptron import MLKClassifier, MLKRegressor, RBFRegressor
from kerceptron._cli import main, passes


def in_memory(X, y, groups, _):
    return MLKRegressor(random_state=0).fit(X, y, groups=groups)


def by_dask(X, y, groups, _):
    table = dd.from_pandas(X.assign(y=y, group=0 if groups is None else groups), npartitions=2)
    options = {} if groups is None else {"groups": table["group"]}
    model = MLKRegressor(max_iter=6, random_state=0)
    return kerceptron.dask.fit(model, table[list(X)], table["y"], **options)


def by_command(X, y, groups, folder):
    table = X.assign(y=y) if groups is None else X.assign(group=groups, y=y)
    table.to_csv(folder / "rows.csv", index=False)
    options = [] if groups is None else ["--groups", "group", "--ignore", "group"]
    assert main(["train", str(folder / "rows.csv"), "--model", str(folder / "m"), *options]) == 0
    return kerceptron.load(folder / "m")


everywhere = pytest.mark.parametrize("fit", [in_memory, by_dask, by_command])


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def frame(values):
    return pd.DataFrame(values).add_prefix("x")


def patients(count, visits, rng):
    traits = rng.normal(size=(count, 5))
    truth = np.repeat(traits[:, 1] + rng.normal(size=count), visits)
    X = np.repeat(traits, visits, axis=0) + rng.normal(0, 0.02, (count * visits, 5))
    return frame(X), truth + rng.normal(0, 0.1, len(truth))


@everywhere
def test_bands_cover_new_groups(fit, tmp_path):
    rng = np.random.default_rng(1)
    model = fit(*patients(150, 12, rng), np.repeat(np.arange(150), 12), tmp_path)
    assert 0.8 < coverage(model, *patients(2000, 1, rng)) < 0.98


@everywhere
def test_bands_cover_new_rows_after_uneven_copies(fit, tmp_path):
    rng = np.random.default_rng(2)
    X, y = patients(2500, 1, rng)
    drawn = np.minimum(rng.geometric(1 / 150, 3000), 499)
    model = fit(X.iloc[drawn].reset_index(drop=True), y[drawn], None, tmp_path)
    assert 0.8 < coverage(model, X[500:], y[500:]) < 0.99


def weeks(seed):
    """Each shop has another level in each week."""
    rng, hours = np.random.default_rng(seed), np.arange(6000)
    shop, x = rng.integers(0, 4, 6000), rng.normal(size=6000)
    y = x + rng.normal(size=(36, 4))[hours // 168, shop] + rng.normal(0, 0.1, 6000)
    times = pd.Timestamp("2025-01-06") + pd.to_timedelta(hours, "h")
    return pd.DataFrame({"time": times, "shop": np.array(list("abcd"))[shop], "x": x}), y


@everywhere
def test_bands_cover_later_rows(fit, tmp_path):
    X, y = weeks(0)
    assert coverage(fit(X[:4000], y[:4000], None, tmp_path), X[4000:], y[4000:]) > 0.78


def test_a_long_file_keeps_the_bands_of_its_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "SMALL_ROWS", 1500)
    X, y = weeks(0)
    assert coverage(by_command(X[:4000], y[:4000], None, tmp_path), X[4000:], y[4000:]) > 0.75


@pytest.mark.parametrize("options", [{"max_iter": 1}, {"update": "rls", "budget": 64}])
def test_a_single_pass_is_judged_on_later_rows_too(options):
    X, y = weeks(1)
    model = MLKRegressor(random_state=0, **options).fit(X[3999::-1], y[3999::-1])  # newest first
    assert coverage(model, X[4000:], y[4000:]) > 0.78


def test_validation_rows_set_the_bands_and_are_not_learned():
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(5000, 2))).assign(site=np.where(np.arange(5000) < 2000, "a", "b"))
    y = X["x0"] + rng.normal(size=5000) * np.where(X["site"] == "a", 0.1, 1.0)
    fitted = MLKRegressor(random_state=0).fit(
        X[:2000], y[:2000], X_val=X[2000:3500], y_val=y[2000:3500]
    )
    assert 0.87 < coverage(fitted, X[3500:], y[3500:]) < 0.93
    assert (fitted.n_samples_seen_, fitted.categories_) == (2000, {2: ("a",)})


def test_groups_are_routed_through_a_search():
    X, y = patients(40, 5, np.random.default_rng(0))
    groups = np.repeat([f"p{i}" for i in range(40)], 5)
    with sklearn.config_context(enable_metadata_routing=True):
        model = MLKRegressor(random_state=0).set_fit_request(groups=True)
        search = GridSearchCV(model, {"budget": [16]}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    direct = MLKRegressor(budget=16, random_state=0).fit(X, y, groups=groups)
    np.testing.assert_array_equal(
        search.best_estimator_.predict_interval(X), direct.predict_interval(X)
    )


def test_an_rbf_network_takes_fewer_centres_when_it_is_judged_on_new_groups():
    X, y = patients(100, 10, np.random.default_rng(0))
    fair = RBFRegressor(random_state=0).fit(X, y, groups=np.arange(1000) // 10)
    assert 2 * fair.n_centers_ < RBFRegressor(random_state=0).fit(X, y).n_centers_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "one value for each of 60 rows"),
        ({"groups": [None] + [1, 2] * 29 + [1]}, "no value at row 0"),
        ({"groups": [7] * 60}, "two different values"),
        ({"X_val": np.zeros((5, 2))}, "both X_val and y_val"),
        ({"X_val": np.zeros((5, 3)), "y_val": [0] * 5}, "in X_val and y_val: X has 3 features"),
        ({"X_val": np.zeros((1, 2)), "y_val": [5]}, "the label 5 is not in y"),
    ],
)
def test_bad_rows_to_judge_are_refused_and_the_model_stays(options, message):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = MLKClassifier(random_state=0).fit(X, 1 * (X[:, 0] > 0))
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, 1 * (X[:, 1] > 0), **options)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_probabilities_for_new_groups_are_no_worse_than_even():
    rng = np.random.default_rng(0)
    (X, _), (new, _) = patients(150, 12, rng), patients(1000, 1, rng)
    y, groups = np.repeat(rng.integers(0, 2, 150), 12), np.repeat(np.arange(150), 12)
    model = MLKClassifier(random_state=0).fit(X, y, groups=groups)
    assert log_loss(rng.integers(0, 2, 1000), model.predict_proba(new)) < 1.15 * np.log(2)


@pytest.mark.parametrize("fit", [in_memory, by_dask])
def test_a_few_large_amounts_that_a_flag_foretells_are_learned(fit):
    rng = np.random.default_rng(3)
    X = frame(rng.normal(size=(100_000, 2))).assign(flag=0)
    X.loc[rng.choice(len(X), 20, replace=False), "flag"] = 1
    y = X["x0"] + 500 * X["flag"] + rng.normal(0, 0.5, len(X))
    assert fit(X, y, None, None).predict(X[X["flag"] == 1]).mean() == pytest.approx(500, rel=0.25)


def test_a_small_class_that_lies_far_off_is_found():
    rng, centres = np.random.default_rng(4), np.array([[0, 0, 0], [1.5, 0, 0], [0, -6, 6]])
    y = np.append(rng.integers(0, 2, 12_000), [2] * 10)
    model = MLKClassifier(random_state=0).fit(centres[y] + rng.normal(size=(len(y), 3)), y)
    assert np.mean(model.predict(centres[2] + rng.normal(size=(500, 3))) == 2) > 0.8


@pytest.mark.parametrize("weights", [None, np.arange(1, 41) ** 2])
def test_two_means_for_each_category_are_learned(weights):
    X = pd.DataFrame({"county": np.repeat([f"c{i}" for i in range(20)], 2), "half": [1, 2] * 20})
    y = np.repeat(np.random.default_rng(0).normal(50, 10, 20), 2)
    assert MLKRegressor(random_state=0).fit(X, y, weights).score(X, y, weights) > 0.75


def test_the_noise_of_a_tables_last_rows_does_not_set_the_level_of_all_later_ones():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=24_000, freq="3min")})
        X["x"] = rng.normal(size=len(X))
        truth = np.exp(0.7 * X["x"].to_numpy())
        y = truth * (rng.random(len(X)) < 0.1) * rng.gamma(4, 2.5, len(X))
        model = MLKRegressor(random_state=0).fit(X[:20_000], y[:20_000])
        ratios.append(model.predict(X[20_000:]).mean() / truth[20_000:].mean())
    assert np.abs(np.log(ratios)).max() < 0.3


def test_a_far_input_is_not_raised_to_an_absurd_count():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.poisson(np.exp(0.5 * X[:, 0]))
    model = MLKRegressor(loss="poisson", random_state=0).fit(X, y)
    assert model.predict([[80, 0]])[0] < 2 * y.max()


@pytest.mark.parametrize("seed", range(3))
def test_bands_stay_narrow_where_keys_differ_by_far_more_than_the_noise(seed):
    rng = np.random.default_rng(seed)
    drugs, kinds = rng.integers(0, 80, 40_000), rng.integers(0, 4, 40_000)
    sizes = np.exp(2 * rng.normal(size=(80, 4))) * (rng.random((80, 4)) < 0.8)
    codes = {"drug": drugs, "family": drugs // 6, "kind": kinds, "payer": kinds // 2}
    names = {"drug_name": drugs, "kind_name": kinds, "family_name": drugs // 6}
    X = ("c" + pd.DataFrame(codes | names).astype(str)).assign(x=rng.normal(size=len(drugs)))
    y = sizes[drugs, kinds] * rng.gamma(20, 1 / 20, len(X))
    lower, upper = MLKRegressor(random_state=0).fit(X, y).predict_interval(X).T
    assert np.mean(upper - lower) < 0.5 * y.std()


@pytest.mark.parametrize("seed", range(4))
def test_rare_clicks_among_many_ids_are_foreseen_better_than_by_a_constant(seed):
    rng, count = np.random.default_rng(seed), 30_000
    pages = np.minimum(rng.zipf(1.3, count), 120)
    X = pd.DataFrame({"page": pages, "visitor": rng.integers(0, 8000, count)})
    X = ("v" + X.astype(str)).assign(time=pd.date_range("2025-05-01", periods=count, freq="5s"))
    y = rng.random(count) < np.where(pages % 17 == 0, 0.1, 0.001)
    model = MLKClassifier(random_state=0).fit(X[:18_000], y[:18_000])
    constant = log_loss(y[18_000:], np.full(12_000, y[:18_000].mean()))
    assert log_loss(y[18_000:], model.predict_proba(X[18_000:])) < constant


@pytest.mark.parametrize("seed", range(3))
def test_the_answers_for_a_rare_revenue_add_up_to_its_total(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_000, 3))
    y = (rng.random(len(X)) < 0.008 * np.exp(0.6 * X[:, 1])) * rng.lognormal(3, 1.4, len(X))
    total = MLKRegressor(random_state=0).fit(X, y).predict(X).sum()
    assert total == pytest.approx(y.sum(), rel=0.1)
