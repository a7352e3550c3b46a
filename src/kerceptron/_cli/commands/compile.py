"""`kerceptron compile`."""

from argparse import Namespace

import kerceptron._core.least_squares
import kerceptron._model.first_use  # noqa: F401  these import every entry point
from kerceptron._cli.messages import counted, printable
from kerceptron._jit import ahead, jit


def run(options: Namespace) -> None:
    jit.require_compiler()
    ahead.compile_together(ahead.all_work(["float32"]), ahead.all_work(["float64"]))
    files = ahead.compile_all()  # it loads the other's work, and does whatever that left undone
    print(printable(f"{counted(len(files), 'compiled function')} in {files[0].parent}"))
