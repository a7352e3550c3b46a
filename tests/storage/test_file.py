"""Checkpoints of networks: files, pickles and joblib."""

import copy
import errno
import functools
import io
import json
import os
import pickle
import signal
import zipfile

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import (
    CUSTOM,
    DESIGNS,
    GAUSSIAN,
    KERNELS,
    assert_same,
    cauchy,
    cauchy_slope,
    designed,
    layer,
    output_of,
    rows,
    start_python,
)
from numpy.testing import assert_array_equal

from kerceptron import Network, kernels, load

BREAK = 283  # in the middle of a batch, between two folds, and after the first growth
DAMAGED = "not a whole kerceptron model"


def by_file(net, path):
    net.save(path)
    return load(path, custom=CUSTOM)


def by_memory_map(net, path):
    joblib.dump(net, path)
    return joblib.load(path, mmap_mode="r")


def by_read_only_buffers(net, path):
    """As Ray passes objects between workers."""
    buffers = []
    data = pickle.dumps(net, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])


ROUTES = [by_file, by_memory_map, by_read_only_buffers, lambda net, path: copy.deepcopy(net)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def trained(name="project", count=40):
    net, X, Y = designed(name, count=count)
    net.learn(X, Y)
    return net


@pytest.mark.parametrize("name", DESIGNS)
def test_learning_goes_on_bit_for_bit(name, dtype, path):
    net, X, Y = designed(name, dtype)
    net.learn(X[:BREAK], Y[:BREAK])
    copies, predictions = [route(net, path) for route in ROUTES], net.predict(X)
    outputs = net.learn(X[BREAK:], Y[BREAK:])
    for restored in copies:
        assert repr(restored) == repr(net)
        assert_array_equal(restored.predict(X), predictions)
        assert_array_equal(restored.learn(X[BREAK:], Y[BREAK:]), outputs)
        assert_same(restored, net)


@given(st.sampled_from(list(DESIGNS)), st.lists(st.integers(0, 90), max_size=5).map(sorted))
def test_breaks_anywhere_change_no_bit(name, cuts):
    (net, X, Y), broken = designed(name, "float32", 90), designed(name, "float32")[0]
    net.learn(X, Y)
    for part in np.split(np.arange(90), cuts):
        broken.learn(X[part], Y[part])
        broken = pickle.loads(pickle.dumps(broken))
    assert_same(broken, net)


GO_ON = f"""
import pathlib, pickle, kerceptron, networks
for path in list(pathlib.Path().iterdir()):
    name, dtype, route = path.name.split(".")
    _, X, Y = networks.designed(name)
    if route == "npz":
        net = kerceptron.load(path, custom=networks.CUSTOM)
    else:
        net = pickle.loads(path.read_bytes())
    net.learn(X[{BREAK}:], Y[{BREAK}:])
    net.save(path)
"""


def test_learning_goes_on_bit_for_bit_in_another_process(tmp_path):
    nets = {}
    for name in DESIGNS:
        for dtype in ["float32"] if "own" in name else ["float32", "float64"]:
            net, X, Y = designed(name, dtype)
            net.learn(X[:BREAK], Y[:BREAK])
            net.save(tmp_path / f"{name}.{dtype}.npz")
            (tmp_path / f"{name}.{dtype}.pickle").write_bytes(pickle.dumps(net))
            net.learn(X[BREAK:], Y[BREAK:])
            nets[f"{name}.{dtype}"] = net
    output_of(start_python("-c", GO_ON, cwd=tmp_path))
    for path in tmp_path.iterdir():
        assert_same(load(path, custom=CUSTOM), nets[path.stem])


def test_a_network_saved_before_its_first_row_keeps_the_seed_that_it_drew(path):
    net = Network(DESIGNS["merge"][0])
    restored = by_file(net, path)
    assert_array_equal(restored.learn(*rows(30)), net.learn(*rows(30)))


@pytest.mark.parametrize("name", ["merge", "project", "kernel_rls"])
@pytest.mark.parametrize("budget", [8, 40, None])
def test_changed_options_survive(name, budget, path):
    net = trained(name)
    net.set_layer(1, budget=budget)
    net.set_layer(0, learning_rate=[0.01, 0, 0.03], regularization=0.1)
    restored = by_file(net, path)
    assert_array_equal(restored.learn(*rows(60, seed=1)), net.learn(*rows(60, seed=1)))


def test_metadata_comes_back(path):
    metadata = {"offset": 2**70, "topic": "größe", "$array": [1.5, None, True]}
    trained().save(path, metadata=metadata)
    assert load(path).metadata == metadata
    assert pickle.loads(pickle.dumps(load(path))).metadata == metadata
    assert by_file(trained(), path).metadata is None


@pytest.mark.parametrize("metadata", [{1, 2}, float("nan"), {"x": np.zeros(2)}], ids=repr)
def test_metadata_that_is_not_json_is_refused(metadata, path):
    with pytest.raises(ValueError, match="metadata must be JSON"):
        trained().save(path, metadata=metadata)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("name", ["model", "model.bin", "m" * 250])
def test_the_file_is_at_exactly_the_path(name, tmp_path):
    trained().save(str(tmp_path / name))
    assert [each.name for each in tmp_path.iterdir()] == [name]


def test_the_file_holds_plain_arrays_without_padding_and_a_json_header(path):
    trained("kernel_rls").save(path)
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    assert (header["format"], header["version"]) == ("kerceptron", 4)
    sizes = {size for array in arrays.values() for size in array.shape}
    assert sizes <= {1, 2, 3, 15, 16, trained("kernel_rls").support_sizes[0]}


def test_saving_through_a_link_keeps_the_link_and_the_permissions(path):
    trained().save(path)
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    trained(count=50).save(link)
    assert link.is_symlink()
    assert (load(path).n_samples_seen, path.stat().st_mode & 0o777) == (50, 0o600)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_previous_file_and_nothing_else(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    trained().save(path)
    previous = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        trained(count=50).save(path)
    assert path.read_bytes() == previous
    assert list(path.parent.iterdir()) == [path]


KILLED_WHILE_WRITING = """
import resource, signal, kerceptron
net = kerceptron.load("model.npz")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    net.save("model.npz")
except OSError as error:
    print(error, flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # now the same limit kills
net.save("model.npz")
"""


def test_a_full_disk_or_a_kill_in_mid_write_leaves_the_previous_file(path):
    trained().save(path)
    previous = path.read_bytes()
    with start_python("-c", KILLED_WHILE_WRITING, cwd=path.parent) as process:
        assert "File too large: 'model.npz'" in process.communicate()[0]
    assert process.returncode == -signal.SIGXFSZ
    assert path.read_bytes() == previous


def test_a_missing_file_or_folder_is_named(tmp_path):
    for act in (load, trained().save):
        with pytest.raises(FileNotFoundError, match=r"nowhere.model"):
            act(tmp_path / "nowhere" / "model")


def test_a_truncated_file_is_refused(path):
    trained().save(path)
    data = path.read_bytes()
    for length in [*range(0, len(data), 97), len(data) - 1]:
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=DAMAGED):
            load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    net = trained()
    net.save(path)
    data, refused = path.read_bytes(), 0
    for position in range(0, len(data), 23):
        flipped = bytearray(data)
        flipped[position] ^= 1 << position % 8
        path.write_bytes(flipped)
        try:
            assert_same(load(path), net)
        except ValueError as error:
            assert DAMAGED in str(error)
            refused += 1
    assert refused > len(data) / 23 / 2


class Trap:
    def __reduce__(self):
        return pytest.fail, ("load unpickled something",)


FOREIGN = {
    "text": lambda file: file.write(b"a,b\n1,2\n"),
    "pickle": lambda file: pickle.dump(Trap(), file),
    "npy": lambda file: np.save(file, np.zeros(3)),
    "npz": lambda file: np.savez(file, weights=np.zeros(3)),
    "numbers_as_header": lambda file: np.savez(file, header=np.ones(3)),
    "pickle_as_header": lambda file: np.savez(file, header=np.array([Trap()])),
    "other_header": lambda file: np.savez(file, header=np.frombuffer(b'{"format":1}', np.uint8)),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_refused(kind, path):
    with path.open("wb") as file:
        FOREIGN[kind](file)
    with pytest.raises(ValueError, match=f"model.npz is {DAMAGED}"):
        load(path)


def opened(net, path):
    net.save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def write(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def test_a_newer_file_asks_for_an_upgrade(path):
    header, arrays = opened(trained(), path)
    write(path, {**header, "version": header["version"] + 1}, arrays)
    with pytest.raises(ValueError, match=r"newer.*upgrade kerceptron"):
        load(path)


@pytest.mark.parametrize("name", ["os.getcwd", "_storage.Path", "kernels.Kernel", "load", "Budget"])
def test_a_file_can_name_only_a_model(name, path):
    header, arrays = opened(trained(), path)
    write(path, {**header, "model": {"$class": name, "state": {"size": 3}}}, arrays)
    with pytest.raises(ValueError, match=DAMAGED):
        load(path)


@pytest.mark.parametrize("name", ["project", "kernel_rls", "batches", "nystroem", "monomials"])
def test_every_array_is_checked_against_the_others(name, path):
    header, arrays = opened(trained(name), path)
    for key, array in arrays.items():
        rest = {other: value for other, value in arrays.items() if other != key}
        wrong = [array[1:], np.concatenate([array, array]), array[None], array * np.nan]
        for changed in [{}, *({key: each} for each in wrong)]:
            write(path, header, rest | changed)
            with pytest.raises(ValueError, match=DAMAGED):
                load(path)


def test_an_array_that_claims_terabytes_is_refused_quickly(path):
    header, arrays = opened(trained(), path)
    key, _ = arrays.popitem()
    write(path, header, arrays)
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), claim)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{key}.npy", content.getvalue())
    with pytest.raises(ValueError, match="damaged, or too large"):
        load(path)


def places(node):
    """Every container and key within a JSON tree."""
    for key in node if isinstance(node, dict) else range(len(node)) if type(node) is list else ():
        yield node, key
        yield from places(node[key])


@functools.cache
def contents(name, path):
    """For tests that edit one model's file many times."""
    return opened(trained(name), path)


@settings(max_examples=400)
@given(
    name=st.sampled_from(
        ["oldest", "project", "kernel_rls", "batches", "monomials", "fourier_odd", "nystroem"]
    ),
    place=st.integers(0, 10**6),
    value=st.sampled_from([None, -1, 0, 1, 2, 5, 99, 10**9, 2**63, 0.5, "", "project", [], {}]),
)
def test_an_edited_header_is_refused_or_gives_a_working_network(
    tmp_path_factory, name, place, value
):
    path = tmp_path_factory.getbasetemp() / "edited.npz"
    header, arrays = copy.deepcopy(contents(name, path))
    container, key = (found := list(places(header)))[place % len(found)]
    container[key] = value
    write(path, header, arrays)
    try:
        net = load(path)
    except ValueError as error:
        assert "edited.npz" in str(error)
        return
    X, Y = rows(30)
    assert np.isfinite(net.predict(X)).all()
    try:
        net.learn(X, Y)
    except ArithmeticError:
        assert key in ("learning_rate", "support_rate", "gamma", "coef0", "ridge")


@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("own_radial", "'cauchy'.*'cauchy_slope'"),
        ("own_kernel", "'exponential'.*'exponential_gradient'"),
        ("nystroem_own", "'exponential'"),
        ("own_map", "'sum_and_product'"),
        ("schedule_sawtooth", "'sawtooth'"),
    ],
)
def test_a_model_with_own_functions_says_which_it_needs(name, functions, path):
    trained(name).save(path)
    with pytest.raises(ValueError, match=f"custom=.*{functions}"):
        load(path)


@pytest.mark.parametrize(
    "custom",
    [
        KERNELS["own_radial"],
        [cauchy_slope, cauchy],
        {"cauchy": cauchy, "cauchy_slope": cauchy_slope},
        {"kernel": KERNELS["own_radial"]},
    ],
    ids=["kernel", "functions", "names", "dict_of_kernels"],
)
def test_own_functions_can_be_supplied_in_several_ways(custom, path):
    net = trained("own_radial")
    net.save(path)
    assert_same(load(path, custom=custom), net)


def test_lambdas_are_told_apart(path):
    kernel = kernels.Radial(lambda r: 1 / (1 + r), lambda r: -1 / (1 + r) ** 2)
    net = Network([layer(3, GAUSSIAN), layer(2, kernel)])
    net.learn(*rows(20))
    net.save(path)
    assert_same(load(path, custom=kernel), net)
