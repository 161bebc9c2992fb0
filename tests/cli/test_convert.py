"""`boxcull convert`, and the files that it writes. What they compute is in tests/onnx/test_results."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import boxcull as bc
from boxcull import cli
from tests.onnx import models
from tests.onnx.models import PADDLE, node, one_node, vendor_node

PAIR = models.overlapping_pair(PADDLE)


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """Runs the command on model.onnx, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        if content is not None:
            (tmp_path / "model.onnx").write_bytes(
                content if isinstance(content, bytes) else content.SerializeToString()
            )
        monkeypatch.setattr(sys, "argv", ["boxcull", "convert", "model.onnx", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("kind", models.SETTINGS)
@pytest.mark.parametrize("opset", [11, 13, 21])
def test_the_result_is_standard_onnx(convert, kind, opset):
    status, printed = convert(one_node(kind, models.overlapping_pair(kind), opset), "-o", "out.onnx")
    assert (status, printed) == (
        0,
        f"Rewrote {kind} node {models.OUTPUTS[kind][0]!r} in standard operators.\nSaved out.onnx\n",
    )
    onnx.checker.check_model("out.onnx", full_check=True)
    assert [(each.domain, each.version) for each in onnx.load("out.onnx").opset_import] == [("", opset)]


@pytest.mark.parametrize("kind", models.SETTINGS)
@pytest.mark.parametrize("seed", range(3))
def test_the_result_leans_on_nothing_but_the_specification(convert, kind, seed):
    feed, settings = models.tied_case(kind, seed)
    content = one_node(kind, feed, 18, **settings)
    convert(content, "-o", "out.onnx")
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator("out.onnx").run(None, feed)
    models.assert_outputs(results, bc.onnx.InferenceSession(content).run(None, feed), 1e-6)


def test_the_gathers_that_onnxruntime_fuses_have_names_of_their_own(convert):
    convert(one_node(PADDLE, PAIR), "-o", "out.onnx")
    names = [each.name for each in onnx.load("out.onnx").graph.node if each.op_type == "Gather"]
    assert all(names)
    assert len(set(names)) == len(names) > 3


def test_strip_cuts_at_the_last_node_and_rewrites_those_before_it(convert):
    proto, feed = models.two_stages()
    status, printed = convert(proto, "--strip", "-o", "raw.onnx")
    assert status == 0
    assert "The outputs are xyxy boxes 'proposals' and [B, C, N] scores 'by_class'." in printed
    raw = onnxruntime.InferenceSession("raw.onnx").run(None, feed)
    _, _, counts = bc.compat.paddle.multiclass_nms(*raw, **models.SETTINGS[PADDLE] | {"nms_threshold": 0.25})
    np.testing.assert_array_equal(counts, models.two_stages_expected(feed)[2])


def test_a_standard_model_is_copied(convert):
    plain = models.model([node("Neg", ["boxes"], ["y"])], PAIR, ["y"])
    assert convert(plain, "-o", "out.onnx") == (
        0,
        "The model has no vendor NMS node, so its graph is unchanged.\nSaved out.onnx\n",
    )
    assert onnx.load("out.onnx") == plain


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (one_node(PADDLE, PAIR, nms_threshold=0.7, nms_eta=0.9), [], "MultiClassNMS node 'rows' has nms_eta 0.9"),
        (
            models.model([vendor_node(PADDLE), node("Pool", ["rows"], ["y"], domain="Paddle")], PAIR, ["y"]),
            [],
            "cannot make standard: Paddle::Pool",
        ),
        (models.model([node("Neg", ["boxes"], ["y"])], PAIR, ["y"]), ["--strip"], "must have an NMS node"),
        (b"<html>Not found</html>", [], "must be an ONNX model"),
    ],
    ids=["eta", "another operator", "no tail", "no model"],
)
def test_a_refusal_is_one_line_and_leaves_the_output_alone(convert, tmp_path, content, options, words):
    (tmp_path / "out.onnx").write_text("earlier")
    status, printed = convert(content, "-o", "out.onnx", *options)
    assert (status, printed.count("\n")) == (1, 1)
    assert printed.startswith("error: model.onnx")
    assert words in printed
    assert (tmp_path / "out.onnx").read_text() == "earlier"


def test_an_eta_that_never_acts_is_no_obstacle(convert):
    assert convert(one_node(PADDLE, PAIR, nms_threshold=0.5, nms_eta=0.9), "-o", "out.onnx")[0] == 0


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
@pytest.mark.parametrize("way", ["by name", "by a detour", "symbolic link", "hard link", "linked folder"])
def test_the_input_is_never_overwritten(convert, tmp_path, name, way):
    onnx.save(
        models.two_stages()[0], "model.onnx", save_as_external_data=True, size_threshold=0, location="weights.bin"
    )
    before, link = (tmp_path / name).read_bytes(), tmp_path / "link"
    if way == "hard link":
        link.hardlink_to(name)
    else:
        link.symlink_to("." if way == "linked folder" else name)
    target = {"by name": name, "by a detour": f"absent/../{name}", "linked folder": f"link/{name}"}.get(way, "link")
    status, printed = convert(None, "-o", target)
    assert (status, (tmp_path / name).read_bytes()) == (1, before)
    assert "must not be the model or its weights" in printed
