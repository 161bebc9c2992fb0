"""What a model file holds, and how to decode it."""

import os
from typing import NamedTuple

from boxcull.detector import presets, probe
from boxcull.detector.networks import Network, Node, open_network
from boxcull.detector.preprocessing import Preprocessing
from boxcull.errors import InputError
from boxcull.quantized import Quantized
from boxcull.tflite import TensorInfo


class Report(NamedTuple):
    """What `inspect` finds."""

    format: str
    inputs: list[TensorInfo]
    nodes: list[Node]  # the post-processing in the file
    is_cut: bool  # a head takes the node's place, and `outputs` are the node's inputs
    class_names: tuple[str, ...] | None
    outputs: list[TensorInfo]
    preset: str | None = None  # the one that was given or recognised
    fitting: list[str] = []  # noqa: RUF012  the presets that the outputs fit
    preprocessing: Preprocessing | None = None
    code: str | None = None  # Python that decodes the model
    obstacle: str | None = None  # why `Detector` cannot run it


def inspect(model: str | os.PathLike[str], preset: str | None = None) -> Report:
    """Describe an .onnx or .tflite file. The model is run once, on a blank photo, to learn its outputs."""
    preset = None if preset is None else presets.named(preset)
    network = open_network(model)
    names = network.class_names()
    report = Report(network.format, network.inputs, network.nodes, network.cut is not None, names, [])
    try:
        size = probe.input_size(network, None, presets.PRESETS[preset or "yolov8"].input_size)
        blank = probe.probe(network, size)
    except InputError as error:
        return report._replace(obstacle=str(error), code=_session_code(network))
    outputs = [_described(name, output) for name, output in zip(network.output_names, blank.outputs, strict=True)]
    report = report._replace(
        outputs=outputs, preset=preset or presets.recognised(blank), fitting=presets.fitting(blank)
    )
    is_one_family = len({name.removesuffix("-obb") for name in report.fitting}) == 1  # an angle looks like a class
    if (shown := report.preset or (report.fitting[0] if is_one_family else None)) is None:
        return report._replace(code=_session_code(network))
    try:
        head, call = presets.PRESETS[shown].decoding(blank).source()
    except InputError as error:
        return report._replace(obstacle=f"it does not fit the preset {shown}: {error}", code=_session_code(network))
    code = f"""import boxcull as bc

detector = bc.Detector({network.name!r}, preset={shown!r})
found = detector("photo.jpg")

# Or step by step:
tensor, letterbox = detector.prepare("photo.jpg")
outputs = detector.infer(tensor)
head = {head}
found = letterbox.to_image({call}[0], clip=True)"""
    steps = presets.PRESETS[shown].preprocessing_for(network) if report.preset else None
    return report._replace(preprocessing=steps, code=code)


def _described(name: str, output: object) -> TensorInfo:
    if isinstance(output, Quantized):
        return TensorInfo(name, output.shape, output.values.dtype, (output.scale, output.zero_point, output.axis))
    return TensorInfo(name, output.shape, output.dtype)  # type: ignore[attr-defined]


def _session_code(network: Network) -> str | None:
    """For a model whose family is not known: how to run its post-processing on the caller's own tensors."""
    if not network.nodes:
        return None
    if network.format == "ONNX":
        feeds = ", ".join(f"{info.name!r}: ..." for info in network.inputs)
        lines = f"session = bc.onnx.InferenceSession({network.name!r})\noutputs = session.run(None, {{{feeds}}})"
    else:
        call = "found = model.head()(*model.run(tensor))[0]" if network.cut else "outputs = model.run(tensor)"
        lines = f"model = bc.tflite.Model({network.name!r})\n{call}"
    return f"import boxcull as bc\n\n{lines}"
