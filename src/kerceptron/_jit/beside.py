"""Compiling on a second core. The compiler holds the GIL, so that takes a second process.

The two meet only in the cache. Whatever the other fails to put there is compiled when it is needed.
"""

import contextlib
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numba
import numpy as np

from kerceptron._jit.jit import EntryPoint, announce

Work = Sequence[tuple[EntryPoint, np.dtype[Any]]]
_PROGRAM = (
    "import json, sys; sys.path[:], work = json.loads(sys.argv[1]);"
    f"from {__name__} import compile_named; compile_named(work)"
)


def compile_named(work: Sequence[Sequence[str]]) -> None:
    for module, name, dtype in work:
        getattr(importlib.import_module(module), name)[np.dtype(dtype)]
    os._exit(0)  # freeing the compiler's objects would take a second


@contextlib.contextmanager
def compiling_beside(work: Work) -> Iterator[None]:
    """Another process compiles what the cache lacks of this. The block's end waits for it."""
    lacking = [[*entry.place, dtype.name] for entry, dtype in work if not entry.is_ready(dtype)]
    with contextlib.ExitStack() as stack:
        other = None
        if lacking and sys.executable and not hasattr(sys, "frozen"):
            announce()
            given = json.dumps([list(map(str, sys.path)), lacking])
            environment = os.environ | {"NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
            quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            with contextlib.suppress(OSError):
                command = [sys.executable, "-P", "-c", _PROGRAM, given]
                other = stack.enter_context(subprocess.Popen(command, env=environment, **quiet))
                stack.callback(other.kill)
        yield
        if other:
            other.wait()
