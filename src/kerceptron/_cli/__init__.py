"""The `kerceptron` command. A command's module is imported only once its arguments are good."""

import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from kerceptron._cli import signals
from kerceptron._cli.arguments import parser
from kerceptron._cli.messages import explain, is_closed_pipe, say, warn

_BROKEN_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


def _imported(command: str, owns_process: bool) -> ModuleType:
    """Searching the libraries' objects for garbage, now and at exit, would take a second."""
    if owns_process:
        gc.disable()
    module = importlib.import_module(f"{__name__}.commands.{command}")
    if owns_process:
        gc.freeze()
        gc.enable()
    return module


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = parser().parse_args(argv)
    with signals.caught() as received, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        try:
            _imported(options.command, owns_process=argv is None).run(options)
            sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            if received:  # compiled libraries wrap the interrupt in errors of their own
                if isinstance(error, OSError) and error.filename:  # the model could not be saved
                    say(f"kerceptron: error: {explain(error)}")
                return 128 + received[0]
            if is_closed_pipe(error):
                # The reader has what it wants, as with `| head`. Python flushes once more at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return _BROKEN_PIPE
            if (reason := explain(error)) is None:
                raise
            say(f"kerceptron: error: {reason}")
            return 1
    return 0
