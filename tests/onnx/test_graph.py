import numpy as np
import onnx
import onnxruntime
import pytest

import boxcull as bc
from boxcull.onnx import graph
from tests.onnx import models
from tests.onnx.models import node
from tests.support import data


def test_vendor_nodes_are_described():
    first, second = graph.nms_nodes(graph.load(models.two_stages()[0].SerializeToString()))
    assert (first.kind, first.inputs, first.score_layout) == (graph.EFFICIENT, ("boxes", "scores"), "BNC")
    assert (second.kind, second.inputs, second.score_layout) == (graph.PADDLE, ("proposals", "by_class"), "BCN")
    assert (first.settings["max_output_boxes"], second.settings["nms_threshold"]) == (20, 0.25)


def test_a_standard_nodes_settings_come_from_its_constants():
    feed = models.overlapping_pair(models.PADDLE) | {"iou": np.float32([0.5])}
    nodes = [
        node("Constant", [], ["scalar"], value=onnx.numpy_helper.from_array(np.array(7))),
        node("Unsqueeze", ["scalar"], ["most"], axes=[0]),
        node("NonMaxSuppression", ["boxes", "scores", "most", "iou"], ["kept"], center_point_box=1),
    ]
    (found,) = graph.nms_nodes(graph.load(models.model(nodes, feed, ["kept"]).SerializeToString()))
    assert found.box_format == "cxcywh"
    assert found.settings == {
        "max_output_boxes_per_class": 7,
        "iou_threshold": None,
        "score_threshold": -np.inf,
        "center_point_box": 1,
    }


def test_stripping_leaves_only_what_the_node_needs(tmp_path):
    proto, feed = models.two_stages()
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    model = graph.load(tmp_path / "model.onnx")
    stripped = graph.strip(model, graph.nms_nodes(model)[0])
    assert [each.op_type for each in stripped.proto.graph.node] == ["Mul"]
    assert [each.name for each in stripped.proto.graph.initializer] == ["zoom"]
    assert [each.domain for each in stripped.proto.opset_import] == [""]
    onnx.checker.check_model(stripped.to_bytes())
    results = onnxruntime.InferenceSession(stripped.to_bytes()).run(None, feed)
    models.assert_outputs(results, [feed["raw"] * 2, feed["scores"]])
    assert model.proto == graph.load(tmp_path / "model.onnx").proto


def test_picodets_tail():
    model = graph.load(data.path("models/picodet_xs_320_lcnet_postprocessed.onnx"))
    (tail,) = graph.nms_nodes(model)
    assert list(tail.settings.values()) == pytest.approx([1000, 0.6, 0.025, 0])
    session = onnxruntime.InferenceSession(graph.strip(model, tail).to_bytes(), models.quiet())
    assert [each.shape[1:] for each in session.get_outputs()] == [[2125, 4], [80, 2125]]


@pytest.mark.parametrize(
    ("source", "message"),
    [("absent.onnx", "absent.onnx cannot be read"), (".", "cannot be read"), (7, "a path or bytes, got int")],
)
def test_what_is_no_model_is_refused(source, message):
    with pytest.raises(bc.InputError, match=message):
        graph.load(source)
