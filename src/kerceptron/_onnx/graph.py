"""An ONNX graph that is written like NumPy. It computes in float64."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import kerceptron

# As old as the graph's operators allow, each with the IR version that goes with it.
_USUAL, _WITH_PATTERNS = (17, 8), (20, 9)
Shape = Sequence[int | str]


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Tensor:
    """A value in a graph. Beside it, a Python number counts as a float64 and an array as itself."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph = graph
        self.name = name

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def __lt__(self, other: Any) -> "Tensor":
        return self.apply("Less", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.node("Sub", other, self)

    def __rtruediv__(self, other: Any) -> "Tensor":
        return self.graph.node("Div", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __mod__(self, period: float) -> "Tensor":
        """As in Python, never negative."""
        rest = self.apply("Mod", period, fmod=1)
        return (rest < 0).where(rest + period, rest)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.apply("Where", if_true, if_false)

    def cast(self, dtype: Any) -> "Tensor":
        return self.apply("Cast", to=element_type(dtype))

    def columns(self, positions: Any) -> "Tensor":
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", np.array(shape, np.int64))

    def unsqueeze(self, axis: int) -> "Tensor":
        return self.apply("Unsqueeze", np.array([axis], np.int64))

    def sum(self, axis: int, *, keepdims: bool = False) -> "Tensor":
        return self.apply("ReduceSum", np.array([axis], np.int64), keepdims=int(keepdims))


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


class Graph:
    """`public_names` are those of the inputs and outputs, which no inner value may take."""

    def __init__(self, public_names: Iterable[str]) -> None:
        taken = set(public_names)
        self._names = (name for i in itertools.count() if (name := f"t{i}") not in taken)
        self._model = helper.make_model(
            helper.make_graph([], "kerceptron", [], []),
            opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)],
            producer_name="kerceptron",
            producer_version=kerceptron.__version__,
        )
        self._graph = self._model.graph

    def input(self, name: str, dtype: Any, shape: Shape) -> Tensor:
        self._graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: Any, shape: Shape) -> None:
        self._graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def constant(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        name = next(self._names)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Tensor:
        """Returns the first output."""
        names = [self.constant(value).name for value in inputs]
        results = list(itertools.islice(self._names, outputs))
        self._graph.node.append(helper.make_node(operator, names, results, **attributes))
        return Tensor(self, results[0])

    def serialized(self, properties: dict[str, str]) -> bytes:
        has_patterns = any(node.op_type == "RegexFullMatch" for node in self._graph.node)
        opset, self._model.ir_version = _WITH_PATTERNS if has_patterns else _USUAL
        self._model.opset_import.append(helper.make_opsetid("", opset))
        helper.set_model_props(self._model, properties)
        size = sum(len(each.raw_data) for each in self._graph.initializer)
        if size >= onnx.checker.MAXIMUM_PROTOBUF:
            raise ValueError(f"the model takes {size // 10**6:,} MB, and ONNX holds at most 2 GB")
        return self._model.SerializeToString()
