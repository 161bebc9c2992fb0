"""Writing standard ONNX nodes as nested calls, for whichever opset a model has."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import onnx
else:
    from boxcull.onnx.model import onnx

LOWEST_OPSET = 11

# The opset from which `axes` is an input, and no longer an attribute.
_AXES_AS_INPUT = {"ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13, "ReduceMax": 18}


class Builder:
    """`op.Add(x, 1.0)` appends a node to `op.nodes` and gives the name of its output.

    A string is a tensor's name. Anything else becomes a constant: float32 for floats, int64 for integers.
    """

    def __init__(self, opset: int, names: Iterator[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._opset, self._names = opset, names

    @staticmethod
    def free_names(prefix: str, taken: set[str]) -> Iterator[str]:
        return (name for number in itertools.count() if (name := f"{prefix}{number}") not in taken)

    def __getattr__(self, op_type: str) -> Callable[..., str]:
        return lambda *inputs, **attributes: self.node(op_type, 1, *inputs, **attributes)[0]

    def node(self, op_type: str, output_count: int, *inputs: Any, **attributes: Any) -> list[str]:
        if "axes" in attributes and self._opset >= _AXES_AS_INPUT[op_type]:
            inputs = (*inputs, attributes.pop("axes"))
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        outputs = list(itertools.islice(self._names, output_count))
        # Named, since onnxruntime before 1.22 derives the names of fused nodes from these, and refuses two alike.
        self.nodes.append(onnx.helper.make_node(op_type, names, outputs, outputs[0], **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        with np.errstate(over="ignore"):
            array = array.astype({"f": np.float32, "i": np.int64, "b": np.bool_}[array.dtype.kind])
        return self.Constant(value=onnx.numpy_helper.from_array(array))

    def subgraph(
        self, body: Callable[..., Sequence[str]], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> onnx.GraphProto:
        """The graph that `body(builder, *names)` writes. Inputs and outputs are given as element type and rank."""

        def typed(names: Sequence[str], types: Sequence[tuple[int, int]]) -> list[onnx.ValueInfoProto]:
            return [
                onnx.helper.make_tensor_value_info(name, element, [None] * rank)
                for name, (element, rank) in zip(names, types, strict=True)
            ]

        inner, names = Builder(self._opset, self._names), list(itertools.islice(self._names, len(inputs)))
        results = body(inner, *names)
        return onnx.helper.make_graph(inner.nodes, next(self._names), typed(names, inputs), typed(results, outputs))

    def as_float(self, values: Any) -> str:
        return self.Cast(values, to=onnx.TensorProto.FLOAT)

    def as_int(self, values: Any) -> str:
        return self.Cast(values, to=onnx.TensorProto.INT64)

    def size(self, tensor: str, axis: int) -> str:
        return self.Gather(self.Shape(tensor), axis)

    def reshaped(self, tensor: Any, *sizes: str | int) -> str:
        return self.Reshape(tensor, self.shape(*sizes))

    def shape(self, *sizes: str | int) -> str:
        return self.Concat(
            *(self.Unsqueeze(size, axes=[0]) if isinstance(size, str) else [size] for size in sizes), axis=0
        )

    def counting(self, end: str) -> str:
        return self.Range(0, end, 1)

    def column(self, values: str) -> str:
        return self.Unsqueeze(values, axes=[1])

    def smaller(self, first: str | int, second: str | int) -> str:
        """Min takes no integers before opset 12."""
        return self.Where(self.Less(first, second), first, second)

    def largest(self, values: str, least: float) -> str:
        """The largest of any number of floats, as a scalar."""
        return self.ReduceMax(self.Concat(self.Reshape(values, [-1]), [least], axis=0), axes=[0], keepdims=0)

    def best(self, values: str, count: str | int) -> list[str]:
        """The `count` highest values along the last axis, and their positions. ONNX puts equal ones in order."""
        return self.node("TopK", 2, values, self.shape(count), axis=-1)
