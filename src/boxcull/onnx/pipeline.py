"""Running a graph part by part in onnxruntime, with its vendor nodes in between."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from boxcull.errors import InputError
from boxcull.onnx import partition, wiring
from boxcull.onnx.graph import drop_unused_domains
from boxcull.onnx.model import Model, standard_opset
from boxcull.onnx.operators import Operator

if TYPE_CHECKING:
    import onnx
else:
    from boxcull.onnx.model import onnx


class NodeArg(NamedTuple):
    """An output of a vendor node, described as onnxruntime describes its own."""

    name: str
    type: str
    shape: list[int | str | None]


class _Part(NamedTuple):
    session: Any
    inputs: list[str]  # its weights too, where they can be fed
    outputs: list[str]

    def __call__(self, values: dict[str, Any], run_options: Any) -> None:
        feed = {name: values[name] for name in self.inputs if name in values}
        values.update(zip(self.outputs, self.session.run(self.outputs, feed, run_options), strict=True))


class _VendorStep:
    def __init__(self, operator: Operator, types: Mapping[str, onnx.TypeProto]) -> None:
        def typed(names: Sequence[str]) -> list[tuple[str, np.dtype]]:
            return [(name, onnx.helper.tensor_dtype_to_np_dtype(types[name].tensor_type.elem_type)) for name in names]

        self._operator = operator
        self._inputs, self._outputs = typed(operator.node.inputs), typed(operator.node.outputs)

    def __call__(self, values: dict[str, Any], run_options: Any) -> None:
        try:
            results = self._operator.compute(*[_array(values[name], dtype) for name, dtype in self._inputs])
        except InputError as error:
            raise InputError(f"{self._operator.place}: {error}") from None
        for (name, dtype), result in zip(self._outputs, results, strict=False):
            values[name] = result if result.dtype is dtype else result.astype(dtype)


def _array(value: Any, dtype: np.dtype) -> np.ndarray:
    """onnxruntime also takes lists and OrtValues as feeds."""
    if type(value) is np.ndarray:
        return value
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value, dtype)


def _type_from_text(text: str) -> onnx.TypeProto:
    """From onnxruntime's spelling, such as seq(tensor(float)). Shapes stay open: a file's own are often wrong."""
    kind, _, inner = text[:-1].partition("(")
    if kind == "tensor":
        return onnx.helper.make_tensor_type_proto(onnx.TensorProto.DataType.Value(inner.upper()), None)
    if kind == "seq":
        return onnx.helper.make_sequence_type_proto(_type_from_text(inner))
    if kind == "optional":
        return onnx.helper.make_optional_type_proto(_type_from_text(inner))
    return onnx.TypeProto()  # a map, which is only ever a final result


def _node_arg(value: onnx.ValueInfoProto) -> NodeArg:
    tensor = value.type.tensor_type
    shape = [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in tensor.shape.dim]
    return NodeArg(value.name, f"tensor({onnx.TensorProto.DataType.Name(tensor.elem_type).lower()})", shape)


class Pipeline:
    """The steps that compute a model. The first part takes every input, so onnxruntime checks the whole feed."""

    def __init__(
        self,
        model: Model,
        operators: dict[int, Operator],
        open_first: Callable[[bytes], Any],
        open_later: Callable[[bytes], Any],
    ) -> None:
        self._model = model
        self._types = {value.name: value.type for value in model.proto.graph.input}
        self._described: dict[str, Any] = {}
        waves = partition.waves(model, operators)
        _, first_inputs, self._first_outputs = self._open(waves[0], open_first, is_first=True)
        self._steps: list[_Part | _VendorStep] = []
        for wave in waves:
            if wave is not waves[0] and wave.outputs:
                self._steps.append(self._open(wave, open_later))
            self._steps += [self._vendor_step(operators[position]) for position in wave.vendor_nodes]

        self.later_sessions = [step.session for step in self._steps if isinstance(step, _Part)]
        self._names = [value.name for value in model.proto.graph.output]
        self.outputs = [self._described[name] for name in self._names]
        self._later_weights = {value.name for value in model.proto.graph.input} - set(first_inputs)
        del self._model, self._types  # which would keep a second copy of the weights alive

    def _open(self, wave: partition.Wave, open_session: Callable[[bytes], Any], is_first: bool = False) -> _Part:
        graph = self._model.proto.graph
        nodes = [graph.node[position] for position in wave.nodes]
        results = {value.name: value for value in graph.output}
        outputs = [results.get(name, onnx.ValueInfoProto(name=name)) for name in wave.outputs]
        if not outputs:  # all that is left to do is the check of the feed
            zero = onnx.numpy_helper.from_array(np.zeros((), np.float32))
            nodes.append(onnx.helper.make_node("Constant", [], ["boxcull/unused"], value=zero))
            outputs.append(onnx.ValueInfoProto(name=nodes[-1].output[0]))
        used = {name for node in nodes for name in wiring.reads(node)}
        used -= {name for node in nodes for name in node.output}
        inputs = [value for value in graph.input if is_first or value.name in used]
        handed_on = used.intersection(self._described) - {value.name for value in inputs} - wiring.weight_names(graph)
        inputs += [onnx.helper.make_value_info(name, self._types[name]) for name in sorted(handed_on)]

        part = wiring.cut_out(self._model, nodes, inputs, outputs)
        drop_unused_domains(part.proto)
        if not standard_opset(part.proto):
            part.proto.opset_import.add(domain="", version=11)
        session = open_session(part.to_bytes())
        for output in session.get_outputs():
            self._described[output.name], self._types[output.name] = output, _type_from_text(output.type)
        return _Part(session, [value.name for value in part.proto.graph.input], [value.name for value in outputs])

    def _vendor_step(self, operator: Operator) -> _VendorStep:
        for value in operator.typed_outputs(self._model, self._types):
            self._described[value.name], self._types[value.name] = _node_arg(value), value.type
        return _VendorStep(operator, self._types)

    def run(
        self,
        run_first: Callable[..., Any],
        output_names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: Any,
    ) -> list[Any]:
        if output_names and (unknown := [name for name in output_names if name not in self._names]):
            raise InputError(f"output_names must be among {self._names}, got {unknown}")
        values, first_outputs = dict(feed), self._first_outputs
        if not self._later_weights.isdisjoint(feed):
            feed = {name: value for name, value in feed.items() if name not in self._later_weights}
        values.update(zip(first_outputs, run_first(first_outputs, feed, run_options), strict=True))
        for step in self._steps:
            step(values, run_options)
        return [values[name] for name in output_names or self._names]
