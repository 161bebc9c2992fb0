"""boxcull's ONNX session against its floor, which is onnxruntime and then the operator, called by hand."""

import numpy as np

import boxcull as bc
from benchmarks.harness import Case, Contender
from tests.support import data

_ALLOWANCE = 50e-6


def _session(content):
    from tests.onnx import models

    return bc.onnx.InferenceSession(content, models.quiet())


def _whole(given):
    content, feed = given
    session = _session(content)
    return lambda: session.run(None, feed)


def _by_hand(given):
    from boxcull.onnx import graph

    content, feed = given
    model = graph.load(content)
    node = graph.nms_nodes(model)[-1]
    network = _session(graph.strip(model, node).to_bytes())
    return lambda: bc.compat.paddle.multiclass_nms(*network.run(None, feed), **node.settings)


def _recorded_heads():
    """A network so small that the session's own time shows."""
    from tests.onnx import models

    arrays = data.recording("picodet_xs_320")
    feeds = [{"raw": arrays["boxes"][[image]], "logits": arrays["scores"][[image]]} for image in range(4)]
    nodes = [
        models.node("Add", ["raw", "raw"], ["boxes"]),
        models.node("Relu", ["logits"], ["scores"]),
        models.vendor_node(models.PADDLE, **models.PICODET),
    ]
    content = models.model(nodes, feeds[0], models.OUTPUTS[models.PADDLE]).SerializeToString()
    return [(content, feed) for feed in feeds]


def _picodet():
    from tests.onnx import models

    return [(models.picodet_with_paddle_tail().SerializeToString(), models.picodet_feed())]


def _with_its_own_tail(given):
    return _whole((data.path("models/picodet_xs_320_lcnet_postprocessed.onnx"), given[1]))


def cases():
    yield Case(
        "onnx session, two nodes and MultiClassNMS",
        _recorded_heads,
        Contender(_whole),
        floor=_by_hand,
        budget=lambda floor: floor + _ALLOWANCE,
    )
    yield Case(
        "onnx session, PicoDet end to end",
        _picodet,
        Contender(_whole, lambda outputs: outputs[0]),
        {"onnxruntime": Contender(_with_its_own_tail, lambda outputs: np.reshape(outputs[0], (-1, 6)))},
        target=1,
        floor=_by_hand,
    )
