"""Running a TFLite model."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from boxcull._checks import options
from boxcull._checks.arrays import ArrayLike, as_array
from boxcull._engine import threads
from boxcull.errors import InputError, MissingExtraError, import_extra
from boxcull.heads import Ssd
from boxcull.quantized import Quantized
from boxcull.tflite import metadata
from boxcull.tflite.graph import IDENTIFIER, OPERATOR, Graph


def is_tflite(start: bytes) -> bool:
    """Whether a file that starts with these 8 or more bytes is a TFLite model."""
    return start[4:8] == IDENTIFIER


class Model:
    """A TFLite model, from a path or bytes, that runs without its TFLite_Detection_PostProcess node if it has one.

    Threads may share it: each call that is under way has an interpreter of its own.

    Attributes:
        inputs: a `TensorInfo` for each.
        outputs: of `run`. In place of the node's, they are its box encodings and class scores.
        postprocess: the node's options and anchors, or None.
        operators: the kinds of operator that run.
        class_names: from the file's metadata, or None.
        normalization: (mean, std) from the file's metadata, or None.
        properties: what Ultralytics' exporter records, as text.
    """

    def __init__(self, model: str | os.PathLike[str] | bytes, *, num_threads: int | None = None) -> None:
        self._name = "the model" if isinstance(model, bytes) else os.fspath(model)
        self._threads = (
            threads.get_num_threads() if num_threads is None else options.whole("num_threads", num_threads, 1)
        )
        try:
            content = model if isinstance(model, bytes) else Path(model).read_bytes()
        except OSError as error:
            raise InputError(f"{self._name} cannot be read: {error.strerror}") from None
        if not is_tflite(content):
            raise InputError(f"{self._name} must be a TFLite model, got a file that starts with {content[:8]!r}")
        try:
            graph = Graph(content)
            self.class_names, self.normalization, self.properties = metadata.read(
                content, graph.metadata(metadata.BUFFER)
            )
            self.postprocess = graph.cut_postprocess()
            self.inputs, self.outputs, self.operators = graph.inputs(), graph.outputs(), set(graph.operators())
            self._content = content if self.postprocess is None else graph.packed()
        except InputError as error:
            raise InputError(f"{self._name} is not supported: {error}") from None
        except (MissingExtraError, MemoryError):
            raise
        except Exception as error:  # flatbuffers follows a damaged file's offsets into any kind of error
            raise InputError(f"{self._name} is damaged or cut short: it cannot be read as a TFLite model") from error
        self._idle: list[Any] = []

    def head(self, **changes: Any) -> Ssd:
        """The head that takes the node's place: `model.head(max_detections=100)(*model.run(image))`.

        Its thresholds, limit and kind of NMS are the file's, but for `changes`. It gives xyxy boxes in input pixels.
        """
        if self.postprocess is None:
            raise InputError(f"{self._name} has no {OPERATOR} node: choose a head from boxcull.heads")
        shape = self.inputs[0].shape
        size = (shape[1], shape[2]) if len(shape) == 4 else None
        return self.postprocess.head(changes.pop("input_size", size), **changes)

    def run(self, *inputs: ArrayLike) -> list[np.ndarray | Quantized]:
        """The outputs for arrays of just the shapes and types in `inputs`. Quantised ones come as `Quantized`."""
        arrays = [as_array("each input", given) for given in inputs]
        if [(array.shape, array.dtype) for array in arrays] != [(info.shape, info.dtype) for info in self.inputs]:
            expected, came = (
                ", ".join(f"{each.dtype} {list(each.shape)}" for each in side) for side in (self.inputs, arrays)
            )
            raise InputError(f"{self._name} takes {expected}, got {came or 'nothing'}")
        try:
            interpreter, sources, results = slot = self._take_interpreter()
            for index, array in zip(sources, arrays, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            outputs = [interpreter.get_tensor(index) for index in results]
        except (RuntimeError, ValueError) as error:
            raise InputError(f"LiteRT cannot run {self._name}: {' '.join(str(error).split())}") from None
        self._idle.append(slot)
        return [info.wrapped(values) for info, values in zip(self.outputs, outputs, strict=True)]

    def _take_interpreter(self) -> tuple[Any, list[int], list[int]]:
        """One that no other thread is using, with the indices of its inputs and outputs."""
        try:
            return self._idle.pop()
        except IndexError:
            litert = import_extra("ai_edge_litert.interpreter", "tflite")
        interpreter = litert.Interpreter(model_content=self._content, num_threads=self._threads)
        interpreter.allocate_tensors()
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
        return interpreter, [entry["index"] for entry in inputs], [entry["index"] for entry in outputs]
