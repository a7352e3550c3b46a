import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("networks")

# Seeded, and with no deadline: the first example may have to compile the core.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job starts with Ctrl-C ignored, and the tests that press it would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
