import subprocess
import sys
from importlib import resources

from PIL import Image


def run(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "boxcull", *arguments], cwd=cwd, capture_output=True, text=True)


def test_the_demo_prints_detections_and_saves_a_picture(tmp_path):
    done = run("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(words in done.stdout for words in ("cup", "dining table", "microseconds", "CC0"))
    with Image.open(tmp_path / "boxcull-demo.png") as picture:
        assert picture.size == (1208, 400)


def test_a_bad_output_path_gets_one_line(tmp_path):
    done = run("demo", "-o", "picture.txt", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (
        1,
        "error: picture.txt must end in the name of a picture format, such as .png or .jpg\n",
    )


def test_the_recording_is_small():
    assert len((resources.files("boxcull") / "data" / "sample.npz").read_bytes()) < 200_000
