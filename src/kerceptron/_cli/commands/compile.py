"""`kerceptron compile`."""

from argparse import Namespace

import kerceptron._model  # noqa: F401  it imports every entry point
from kerceptron._cli.messages import counted, printable
from kerceptron._jit import jit
from kerceptron._jit.beside import compiling_beside


def run(options: Namespace) -> None:
    jit.require_compiler()
    with compiling_beside(jit.all_work(["float64"])):
        jit.compile_all(["float32"])
    files = jit.compile_all()  # it loads the other's work, and does whatever that left undone
    print(printable(f"{counted(len(files), 'compiled function')} in {files[0].parent}"))
