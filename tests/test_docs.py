"""The manual's Python examples run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import data

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILES = {
    "ssd_mobilenet_v1_coco_quant.tflite": "models/ssd_mobilenet_v1_coco_quant.tflite",
    "picodet_xs_320_lcnet_postprocessed.onnx": "models/picodet_xs_320_lcnet_postprocessed.onnx",
    "yolox_nano.onnx": "models/yolox_nano.onnx",
    "ultraface_rfb_320.onnx": "models/ultraface_rfb_320.onnx",
    "yolov8n.onnx": "models/agpl/yolov8n_int8.onnx",
    "photo.jpg": "images/scenes/000000000790.jpg",
    "photos": "images/scenes",
}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        for name, source in FILES.items():
            if re.search(rf'"{re.escape(name)}["/]', example) and not Path(name).exists():
                (shutil.copytree if name == "photos" else shutil.copy)(data.path(source), name)
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
