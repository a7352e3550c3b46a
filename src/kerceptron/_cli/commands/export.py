"""`kerceptron export`."""

from argparse import Namespace

import kerceptron
from kerceptron._cli.messages import printable
from kerceptron._cli.output import check_writable


def run(options: Namespace) -> None:
    check_writable("--onnx", options.onnx, "an ONNX model", [options.model])
    model = kerceptron.load(options.model)
    if not hasattr(model, "to_onnx"):
        raise ValueError(f"export takes an MLK or RBF estimator, not a {type(model).__name__}")
    model.to_onnx(options.onnx)
    print(printable(f"saved {options.onnx}"))
