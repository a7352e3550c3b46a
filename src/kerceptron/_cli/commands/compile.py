"""`kerceptron compile`."""

import multiprocessing
import signal
from argparse import Namespace

import kerceptron._model  # noqa: F401  it imports every entry point
from kerceptron._cli.messages import counted, printable
from kerceptron._core import jit


def _compile_beside(dtype: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    jit.compile_all([dtype])


def run(options: Namespace) -> None:
    jit.require_compiler()
    # The compiler holds the GIL, so the second dtype needs a process of its own.
    other = multiprocessing.get_context("spawn").Process(target=_compile_beside, args=["float64"])
    other.start()
    try:
        jit.compile_all(["float32"])
        other.join()
    finally:
        other.kill()
    files = jit.compile_all()  # it loads the other's work, and does whatever that left undone
    print(printable(f"{counted(len(files), 'compiled function')} in {files[0].parent}"))
