"""The disk cache, on a tiny entry point, which compiles in a moment."""

import shutil
import zipfile

import pytest
from networks import output_of, start_python

import kerceptron

HELPER = """
from kerceptron._jit.jit import compiled

@compiled
def scaled(value):
    return {factor} * value
"""
LOOPS = """
from tiny.helper import scaled
from kerceptron._jit.jit import array_type, entry_point

@entry_point(lambda real: (array_type(real, 1),))
def first(values):
    return scaled(values[0])
"""
# Prints the result, and how many functions it had to compile.
PROGRAM = """
import sys, numpy as np, tiny.loops
values = np.ones(1, sys.argv[1])
first = tiny.loops.first[values.dtype]
print(first(values), first.stats.cache_misses.total())
"""


@pytest.fixture
def core(tmp_path):
    (folder := tmp_path / "tiny").mkdir()
    (folder / "helper.py").write_text(HELPER.format(factor=2))
    (folder / "loops.py").write_text(LOOPS)
    return folder


def start(core, dtype="float64", program=PROGRAM, **environment):
    environment = {"NUMBA_CACHE_DIR": "", **environment}
    return start_python("-B", "-c", program, dtype, cwd=core.parent, **environment)


def test_the_cache_serves_until_any_file_of_the_core_is_edited(core):
    assert output_of(start(core)) == "2.0 1\n"
    assert output_of(start(core)) == "2.0 0\n"
    (core / "helper.py").write_text(HELPER.format(factor=3))
    assert output_of(start(core)) == "3.0 1\n"


NAME = """
import pathlib, sys
sys.path.insert(0, "app.zip")
from kerceptron._jit import cache
assert "app.zip" in cache.__file__
print(cache.Cache("loop", pathlib.Path("absent")).name)
"""


def test_a_zipped_release_without_sources_never_gets_the_code_of_another(tmp_path):
    names = []
    for place, factor in enumerate([2, 2, 3]):
        built = tmp_path / f"build{place}" / "kerceptron"
        shutil.copytree(kerceptron.__path__[0], built, ignore=shutil.ignore_patterns("__pycache__"))
        (built / "_core" / "helper.py").write_text(HELPER.format(factor=factor))
        with zipfile.PyZipFile(tmp_path / "app.zip", "w") as archive:
            archive.writepy(built)
        names.append(output_of(start_python("-c", NAME, cwd=tmp_path)))
    assert names[0] == names[1] != names[2]


def test_a_python_of_another_abi_keeps_its_own_code(core):
    assert output_of(start(core)) == "2.0 1\n"
    other = "import numba, sys; sys.abiflags += 't'" + PROGRAM
    assert output_of(start(core, program=other)) == "2.0 1\n"


def test_processes_that_start_at_once_on_an_empty_cache_all_run_and_fill_it(core):
    processes = [start(core, dtype) for dtype in ["float32", "float64"] * 2]
    assert [output_of(process).split()[0] for process in processes] == ["2.0"] * 4
    processes = [start(core, dtype) for dtype in ["float32", "float64"]]
    assert list(map(output_of, processes)) == ["2.0 0\n"] * 2


CALLERS = """
from numba import types
from kerceptron._jit.jit import caller, entry_point
from kerceptron._jit.structs import Struct, Vector, finder

class Box(Struct):
    values: Vector

find_box = finder(Box)

@entry_point(lambda real: (types.int64, real, types.int64, real), returns=types.float64)
def step(address, like, count, value):
    return count * value + find_box(address, like).values[0]

call_step = caller(step.arguments, types.float64)

@entry_point(lambda real: (types.int64, real, types.int64))
def loop(address, like, step_address):
    box = find_box(address, like)
    return call_step(step_address, box, 3, box.values[0]) + call_step(step_address, box, 4, 1)
"""
CALL = """
import sys, numpy as np
from tiny.callers import Box, loop, step
box = Box()
box.values = values = np.full(1, 0.5, sys.argv[1])
print(loop[values.dtype](box.address, 0.0, step.address(values.dtype)))
"""


def test_an_entry_point_calls_another_by_its_address_whether_fresh_or_cached(core):
    (core / "callers.py").write_text(CALLERS)
    assert [output_of(start(core, "float32", CALL)) for _ in range(2)] == ["6.5\n"] * 2


def test_it_runs_where_no_folder_is_writable(core):
    (blocked := core / "__pycache__").touch()  # a file in the way stops even the superuser
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(blocked / "cache"))
    assert output_of(start(core, **folders)) == "2.0 1\n"
    assert list(core.parent.rglob("*.nbc")) == []


def test_it_runs_when_the_disk_is_full(core):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))"
    assert output_of(start(core, program=full + PROGRAM)) == "2.0 1\n"
    assert output_of(start(core)).startswith("2.0")


DAMAGE = [
    lambda content: b"",
    lambda content: content[: len(content) // 2],
    lambda content: content[:-999] + bytes(200) + content[-799:],  # it would still unpickle
]


def test_a_damaged_entry_is_compiled_again_and_replaced(core):
    output_of(start(core))
    (entry,) = core.rglob("*.nbc")
    for damage in DAMAGE:
        entry.write_bytes(damage(entry.read_bytes()))
        assert output_of(start(core)) == "2.0 1\n"
    assert output_of(start(core)) == "2.0 0\n"


def test_two_kinds_of_processor_keep_their_own_code_in_one_folder(core):
    kinds = [{}, {"NUMBA_CPU_NAME": "generic"}]
    at_once = [start(core, **kind) for kind in kinds]
    assert list(map(output_of, at_once)) == ["2.0 1\n"] * 2
    first, second = core.rglob("*.nbc")
    first.write_bytes(second.read_bytes())  # code under the other's name is not taken either
    assert sorted(output_of(start(core, **kind)) for kind in kinds) == ["2.0 0\n", "2.0 1\n"]


# Permissions do not stop the superuser, so the probe for a writable folder fails instead.
READ_ONLY = """
import tempfile
def refuse(**_): raise PermissionError
tempfile.TemporaryFile = refuse
"""
FILL = """
import tiny.loops
from kerceptron._jit import ahead
ahead.ENTRY_POINTS = [tiny.loops.first]
try:
    print(len(ahead.compile_all()))
except OSError as error:
    print(error)
"""


def test_a_filled_cache_serves_where_it_is_read_only(core):
    cache = {"NUMBA_CACHE_DIR": str(core.parent / "cache")}
    assert "set NUMBA_CACHE_DIR" in output_of(start(core, program=READ_ONLY + FILL, **cache))
    assert output_of(start(core, program=FILL, **cache)) == "2\n"
    assert output_of(start(core, program=READ_ONLY + PROGRAM, **cache)) == "2.0 0\n"


DISABLED = """
from kerceptron import DualLayer, Network, kernels
for kernel in (kernels.Gaussian, lambda: kernels.Radial(lambda r: -r, lambda r: -1.0)):
    try:
        Network([DualLayer(1, kernel())]).learn([[1.0]], [1.0])
    except ImportError as error:
        print(error)
"""


def test_a_disabled_compiler_is_named():
    output = output_of(start_python("-c", DISABLED, NUMBA_DISABLE_JIT="1"))
    assert output.count("NUMBA_DISABLE_JIT") == 2
