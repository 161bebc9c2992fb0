"""Making prediction files, and running a command on them in this process."""

import contextlib
import io
import json
import re
import sys
from pathlib import Path
from unittest import mock

import pytest

from boxcull import cli


def run(line, fails=False):
    """What `boxcull <line>` prints. With `fails`, it must give one error and leave the working folder as it was."""
    before, printed = sorted(Path().rglob("*")), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["boxcull", *line.split()]),
        contextlib.redirect_stderr(printed),
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    assert ended.value.code == int(fails), printed.getvalue()
    if fails:
        assert re.search(r"^error: (?!unexpected).*\n\Z", printed.getvalue(), re.MULTILINE)
        assert sorted(Path().rglob("*")) == before
    return printed.getvalue()


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())


def text(path):
    return Path(path).read_bytes().decode()


def load(path):
    return json.loads(text(path)) if path.endswith(".json") else [json.loads(line) for line in text(path).splitlines()]


def coco(image_id, category_id, bbox, score, **others):
    return {"image_id": image_id, "category_id": category_id, "bbox": bbox, "score": score, **others}


ANNOTATIONS = {
    "images": [
        {"id": 7, "file_name": "val/a.jpg", "width": 200, "height": 100},
        {"id": 9, "file_name": "val/b.jpg", "width": 100, "height": 400},
    ],
    "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
}
