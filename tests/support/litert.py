"""LiteRT running TFLite_Detection_PostProcess alone, in a one-operator model."""

import numpy as np

import boxcull as bc


def _model(tensors, options):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
    from flatbuffers import flexbuffers

    def tensor(name, given=None):
        entry = schema.TensorT()
        entry.name, entry.type, entry.shape = (
            name,
            schema.TensorType.FLOAT32,
            [] if given is None else list(given.shape),
        )
        if isinstance(given, bc.Quantized):
            entry.type, entry.quantization = schema.TensorType.UINT8, schema.QuantizationParametersT()
            entry.quantization.scale, entry.quantization.zeroPoint = [given.scale], [given.zero_point]
        return entry

    code, operator, graph, model = schema.OperatorCodeT(), schema.OperatorT(), schema.SubGraphT(), schema.ModelT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = "TFLite_Detection_PostProcess"
    operator.inputs = graph.inputs = [0, 1, 2]
    operator.outputs = graph.outputs = [3, 4, 5, 6]
    operator.customOptions = list(flexbuffers.Dumps(options))
    graph.tensors = [tensor(f"in{i}", given) for i, given in enumerate(tensors)] + [tensor(f"out{i}") for i in range(4)]
    graph.operators = [operator]
    model.version, model.operatorCodes, model.subgraphs, model.buffers = 3, [code], [graph], [schema.BufferT()]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class DetectionPostProcess:
    """Holds one image's tensors. `invoke()` runs the operator, and `outputs()` reads its results."""

    def __init__(self, box_encodings, class_scores, anchors, **options):
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        tensors = box_encodings, class_scores, anchors
        self._interpreter = Interpreter(
            model_content=_model(tensors, options),
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        self._interpreter.allocate_tensors()
        for index, given in enumerate(tensors):
            self._interpreter.set_tensor(index, given.values if isinstance(given, bc.Quantized) else given)
        self._rows_per_box = 1 if options.get("use_regular_nms") else options["max_classes_per_detection"]
        self._classes = options["num_classes"]
        self.invoke = self._interpreter.invoke

    def outputs(self):
        """Boxes, classes, scores and count, with zeros in the rows that LiteRT leaves unwritten."""
        *padded, count = (self._interpreter.get_tensor(index) for index in range(3, 7))
        box, place = np.divmod(np.arange(padded[0].shape[1]), self._rows_per_box)
        for values in padded:
            values[:, (box >= count[0]) | (place >= self._classes)] = 0
        return *padded, count
