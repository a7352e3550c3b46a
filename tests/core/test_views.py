"""The core once more, with every access checked, and on the plainest processor that LLVM knows."""

from pathlib import Path

import numba
import numpy as np
import pytest
from networks import IDENTITY, layer, output_of, start_python, started

from kerceptron._core import loops

TESTS = Path(__file__).parents[1]
# Every path through the core, without the tests whose time goes into their oracle. Users' own
# functions compile anew in each process, so only the float32 half of their main test runs again.
KEPT = "test_views or test_maths or test_step or test_rls or jacobian or budget_holds or new_budget"
KEPT += " or its_row_alone or goes_on_bit_for_bit or edited_header"
SLOW = "own_radial or own_kernel or own_map or nystroem_own or million or pruning or process"
SELECTION = f"({KEPT}) and not ({SLOW}) or every_depth and float32"
checked = bool(numba.config.BOUNDSCHECK)


@pytest.mark.skipif(checked, reason="this is already the checked run")
def test_the_core_passes_with_bounds_checks_on_a_generic_processor(request):
    files = ["core", "network/test_promises.py", "storage/test_file.py"]
    process = start_python(
        *["-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "-k", SELECTION],
        *[TESTS / name for name in files],
        NUMBA_BOUNDSCHECK="1",
        NUMBA_CPU_NAME="generic",
        NUMBA_CACHE_DIR=str(request.config.cache.mkdir("checked_core")),
    )
    assert " passed" in output_of(process)


if checked:

    def test_the_bounds_checks_are_on():
        machine, out = started([layer(1, IDENTITY)])._engine.machine, np.zeros((1, 1))
        with pytest.raises(IndexError):
            loops.predict_rows[out.dtype](machine.address, np.zeros((1, 1000)), out, 1, True)
