"""ONNX and TFLite files behind one interface, without the post-processing that a head can do in its place."""

import ast
import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from boxcull import tflite
from boxcull._checks import options
from boxcull.errors import InputError
from boxcull.files.class_names import MAX_CLASSES
from boxcull.tflite import TensorInfo
from boxcull.tflite.graph import OPERATOR
from boxcull.tflite.model import is_tflite

if TYPE_CHECKING:
    from boxcull.onnx.graph import NmsNode


class Node(NamedTuple):
    """A post-processing node of the file."""

    kind: str
    settings: dict[str, Any]


class Network:
    """What presets need to know of a model. In an input's shape, -1 is a free axis."""

    name: str
    format: str
    inputs: list[TensorInfo]
    output_names: list[str]
    operators: set[str]
    nodes: list[Node]
    properties: dict[str, str]
    labels: tuple[str, ...] | None = None
    normalization: tuple[list[float], list[float]] | None = None
    #: The node that was cut off, if one was. The outputs are then its inputs.
    cut: "NmsNode | tflite.PostProcess | None" = None
    #: The size of each vector that is multiplied onto a softmax: the bins on each level of a DFL head.
    bin_counts: tuple[int, ...] = ()

    def run(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        raise NotImplementedError

    def literal(self, key: str) -> Any:
        """A property that is written as a Python value, or None."""
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(self.properties.get(key, "None"))
        return None

    def class_names(self) -> tuple[str, ...] | None:
        names = self.literal("names")
        if isinstance(names, dict) and names and all(str(key).isdecimal() and int(key) < MAX_CLASSES for key in names):
            by_label = {int(label): name for label, name in names.items()}
            names = [by_label.get(label, label) for label in range(max(by_label) + 1)]
        return tuple(map(str, names)) if isinstance(names, list) and names else self.labels


class TfliteNetwork(Network):
    format = "TFLite"

    def __init__(self, path: str, num_threads: int | None) -> None:
        self._model = model = tflite.Model(path, num_threads=num_threads)
        self.name, self.inputs, self.operators, self.cut = path, model.inputs, model.operators, model.postprocess
        self.output_names = [output.name for output in model.outputs]
        self.nodes = [] if model.postprocess is None else [Node(OPERATOR, model.postprocess.options)]
        self.nodes += [Node(kind, {}) for kind in sorted(model.operators) if kind.startswith("NON_MAX_SUPPRESSION")]
        self.properties, self.labels, self.normalization = model.properties, model.class_names, model.normalization

    def run(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        return self._model.run(*arrays)


class OnnxNetwork(Network):
    format = "ONNX"

    def __init__(self, path: str, num_threads: int | None, providers: Sequence[Any] | None) -> None:
        from boxcull.detector import paddle_export
        from boxcull.onnx import graph

        model = graph.load(path)
        main = model.proto.graph
        rewritten = _rewritten_nodes(main)
        nodes = [] if rewritten else _nodes_in_use(model)  # or they are only steps of the rewritten ones
        self.name = path
        self.nodes = rewritten or [Node(node.kind, node.settings) for node in nodes] + _nested_nodes(main)
        self.properties = {entry.key: entry.value for entry in model.proto.metadata_props}
        self.inputs = _onnx_inputs(main)
        self.bin_counts = _bin_counts(main)
        self._source: str | bytes = path
        if len(nodes) == 1 and _is_replaceable(nodes[0], model):
            is_standard = nodes[0].kind == graph.STANDARD
            self.cut = cut = paddle_export.with_surroundings(nodes[0], model) if is_standard else nodes[0]
            model = graph.strip(model, cut)
        if _make_weights_constant(model) or self.cut:
            self._source = model.to_bytes()
        self.output_names = [output.name for output in model.proto.graph.output]
        self.operators = {node.op_type for node in model.proto.graph.node}
        self._threads, self._providers, self._session = num_threads, providers, None

    def _open(self) -> Any:
        import onnxruntime

        from boxcull._engine import threads
        from boxcull.onnx import InferenceSession

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self._threads or threads.get_num_threads()
        settings.log_severity_level = 4  # its errors are raised too, and its warnings are for a model's author
        settings.add_session_config_entry("session.force_spinning_stop", "1")  # leaves the cores to photo loading
        session = InferenceSession(self._source, settings, self._providers or ["CPUExecutionProvider"])
        self._source = self.name
        return session

    def run(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        try:
            self._session = session = self._session or self._open()  # the first run is a Detector's own, on one thread
            return session.run(None, {info.name: array for info, array in zip(self.inputs, arrays, strict=True)})
        except (InputError, ImportError, MemoryError):
            raise
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"onnxruntime cannot run {self.name}: {' '.join(str(error).split())}") from None


def _onnx_inputs(main: Any) -> list[TensorInfo]:
    from boxcull.onnx import model, wiring

    weights, infos = wiring.weight_names(main), []
    for value in main.input:
        if value.name not in weights:
            declared = value.type.tensor_type
            dtype = model.onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type) if declared.elem_type else object
            shape = tuple(axis.dim_value if axis.dim_value > 0 else -1 for axis in declared.shape.dim)
            infos.append(TensorInfo(value.name, shape, np.dtype(dtype)))
    return infos


def _make_weights_constant(model: Any) -> bool:
    """Onnxruntime folds no weight that is also listed as an input. Returns whether the model has changed."""
    from boxcull.onnx import wiring

    main = model.proto.graph
    weights = wiring.weight_names(main)
    listed = [at for at, value in enumerate(main.input) if value.name in weights]
    # Before IR 4 all weights are listed, and count as constant. External ones may be too large to pass as bytes.
    if model.proto.ir_version < 4 or model.weight_files():
        return False
    for at in reversed(listed):
        del main.input[at]
    return bool(listed)


def _nodes_in_use(model: Any) -> list["NmsNode"]:
    """Whoever replaces a model's tail may leave the old one in the graph."""
    from boxcull.onnx import graph, wiring

    main = model.proto.graph
    needed = wiring.needed_for(main, [output.name for output in main.output])
    computed = {name for position in needed for name in main.node[position].output}
    return [node for node in graph.nms_nodes(model) if computed.intersection(node.outputs)]


def _rewritten_nodes(main: Any) -> list[Node]:
    """The vendor nodes that `boxcull convert` has replaced. It names their steps "<kind>.<position>/..."."""
    from boxcull.onnx import graph

    steps = {name.partition("/")[0] for node in main.node for name in node.output if "/" in name}
    kinds = [step.partition(".")[0] for step in sorted(steps)]
    vendors = graph.PADDLE, graph.EFFICIENT, graph.BATCHED
    return [Node(f"{kind}, rewritten in standard operators", {}) for kind in kinds if kind in vendors]


def _nested_nodes(main: Any) -> list[Node]:
    from boxcull.onnx import graph, model

    inner = (node for nested in list(model.graphs_within(main))[1:] for node in nested.node)
    return [Node(f"{node.op_type}, inside an If or a Loop", {}) for node in inner if node.op_type == graph.STANDARD]


def _bin_counts(main: Any) -> tuple[int, ...]:
    shapes = {weight.name: tuple(weight.dims) for weight in main.initializer}
    constants = (node for node in main.node if node.op_type == "Constant" and node.attribute and node.output)
    shapes.update((node.output[0], tuple(node.attribute[0].t.dims)) for node in constants)
    softmaxes = {name for node in main.node if node.op_type == "Softmax" for name in node.output}
    products = (node for node in main.node if node.op_type == "MatMul" and softmaxes.intersection(node.input[:1]))
    return tuple(shape[0] for node in products if len(shape := shapes.get(node.input[-1], ())) == 1)


def _is_replaceable(node: "NmsNode", model: Any) -> bool:
    """Whether the node's inputs are the network's boxes and scores, one box for all classes.

    Exporters other than Paddle's filter the boxes before a standard node, or shift them by class.
    """
    from boxcull.onnx import graph

    if node.kind == graph.STANDARD:
        return model.proto.producer_name == "PaddlePaddle"
    return node.anchors is None and bool(node.settings.get("shareLocation", True))


def whole_model(path: str) -> bytes:
    """The file's content, with any external weights inside."""
    with open(path, "rb") as file:
        if is_tflite(start := file.read(8)):
            return start + file.read()
    from boxcull.onnx import graph

    return graph.load(path).to_bytes()


def open_network(
    model: str | os.PathLike[str], num_threads: int | None = None, providers: Sequence[Any] | None = None
) -> Network:
    """The format is told from the file's content."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be the path of an .onnx or .tflite file, got {type(model).__name__}")
    path = os.fspath(model)
    num_threads = None if num_threads is None else options.whole("num_threads", num_threads, 1, 1024)
    try:
        with open(path, "rb") as file:
            start = file.read(8)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    ending = os.path.splitext(path)[1].lower()
    if is_tflite(start) or ending == ".tflite":
        if providers is not None:
            raise InputError(f"providers is for ONNX models, got {providers!r} for {path}")
        return TfliteNetwork(path, num_threads)
    if ending not in (".onnx", "") and not start.startswith(b"\x08"):  # an ONNX file starts with its IR version
        raise InputError(f"{path} must be an ONNX or TFLite model, got a {ending} file")
    return OnnxNetwork(path, num_threads, providers)
