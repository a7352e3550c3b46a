"""A call in another process: for a second core despite the GIL, or so that Ctrl-C stops it.

Python sees a signal only between two calls into a library, and a thread cannot be killed.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from threadpoolctl import threadpool_info

Result = TypeVar("Result")

# About a third of a second on one core. A smaller call would gain less than a new process costs.
BRIEF_OPERATIONS = 10**10
_PROGRAM = """
import os, pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer, 5)
sys.stdout.flush()
os._exit(0)
"""


@contextlib.contextmanager
def beside(function: Callable[..., Result], *arguments: Any) -> Iterator[Callable[[], Result]]:
    """Start the call, which must pickle, and yield what waits for its result.

    If the other process fails, that makes the call here, and so raises with its own traceback.
    """
    threads = str(min((pool["num_threads"] for pool in threadpool_info()), default=1))
    limits = {f"{name}_NUM_THREADS": threads for name in ("OMP", "OPENBLAS", "MKL")}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    child: Any = None

    def result() -> Result:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            if child:
                return pickle.load(child.stdout)
        return function(*arguments)

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if sys.executable and not hasattr(sys, "frozen"):
                command = [sys.executable, "-P", "-c", _PROGRAM]
                child = subprocess.Popen(command, env=os.environ | limits, **pipes)
                stack.enter_context(child)
                stack.callback(child.kill)
                with child.stdin:
                    pickle.dump(sys.path, child.stdin)
                    pickle.dump((function, arguments), child.stdin, 5)
        yield result


def interruptibly(operations: float, function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, which takes about this many operations."""
    if operations <= BRIEF_OPERATIONS:
        return function(*arguments)
    with beside(function, *arguments) as result:
        return result()
