"""The skip policy, tried on small test suites in a pytest of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

UNEXPECTED = {
    "test_called.py": "def test_it(): pytest.skip('called')",
    "test_collected.py": "pytest.importorskip('no_such_runtime')",
    "test_marked.py": "@pytest.mark.skip(reason='marked')\ndef test_it(): pass",
}
HARMLESS = "def test_passes(): pass\n@pytest.mark.xfail\ndef test_fails(): assert False"


@pytest.fixture
def run(tmp_path):
    def run(files, *options, **variables):
        for name, source in ({"test_harmless.py": HARMLESS} | files).items():
            (tmp_path / name).write_text(f"import pytest\n{source}\n")
        (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = '{Path(__file__).parents[1].as_posix()}'\n")
        (tmp_path / "conftest.py").write_text(
            "pytest_plugins = ['tests.support.skips']\n" + files.get("conftest.py", "")
        )
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        environment |= {"BOXCULL_EXPECT_NO_SKIPS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        command = [sys.executable, "-m", "pytest", *options]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert "1 passed" in result.stdout, result.stdout + result.stderr
        return result.returncode, re.findall(r"^test_\w+\.py\S*: .*", result.stdout, re.MULTILINE)

    return run


@pytest.mark.parametrize("workers", [0, 2])
def test_every_kind_of_skip_fails_the_run_and_is_named(run, workers):
    if workers:
        pytest.importorskip("xdist")
    assert run(UNEXPECTED, *(["-p", "xdist.plugin", "-n", str(workers)] if workers else [])) == (
        pytest.ExitCode.TESTS_FAILED,
        [
            "test_called.py::test_it: called",
            "test_collected.py: could not import 'no_such_runtime': No module named 'no_such_runtime'",
            "test_marked.py::test_it: marked",
        ],
    )


def test_skips_pass_unless_the_variable_is_set(run):
    assert run(UNEXPECTED, BOXCULL_EXPECT_NO_SKIPS="") == (pytest.ExitCode.OK, [])


@pytest.mark.parametrize(("folder", "unexpected"), [("absent", 0), (".", 2)])
def test_data_may_be_missing_only_as_a_whole(run, tmp_path, folder, unexpected):
    source = (
        "from tests.support import data\n"
        "def test_file(): data.path('model.onnx')\n"
        "@data.each_vector('nms')\n"
        "def test_vector(vector): pass"
    )
    status, named = run({"test_data.py": source}, BOXCULL_TEST_DATA=str(tmp_path / folder))
    assert (status, len(named)) == (min(unexpected, 1), unexpected)


@pytest.mark.parametrize("installed", [False, True])
def test_torch_may_be_absent_but_not_broken(run, installed):
    files = {"test_torch.py": "pytest.importorskip('torch')"}
    if installed:
        files["torch.py"] = "import no_such_dependency"
    else:
        files["conftest.py"] = "import sys; sys.modules['torch'] = None"
    status, named = run(files)
    assert (status, len(named)) == (installed, installed)


def test_a_windows_skip_is_expected_only_there(run):
    status, _ = run({"test_timer.py": "def test_it(): pytest.skip('needs setitimer')"})
    assert (status == pytest.ExitCode.OK) == (os.name == "nt")
