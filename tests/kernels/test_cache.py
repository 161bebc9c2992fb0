"""The disk cache, through new processes that use a copy of the package and its smallest kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import boxcull

PROGRAM = """
import logging, numpy as np
from boxcull.engine import dense
from boxcull.kernels.settings import Rule
logging.basicConfig(level=logging.INFO)
print(dense.are_plainly_valid(np.ones((1, 20, 4), np.float32), Rule(0.5)))
"""


class Install:
    def __init__(self, root):
        self.root, self.kernels = root, root / "boxcull" / "kernels"
        shutil.copytree(Path(boxcull.__file__).parent, root / "boxcull", ignore=shutil.ignore_patterns("__pycache__"))
        self.environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        self.environment |= {"PYTHONPATH": str(root), "HOME": str(root / "home"), "XDG_CACHE_HOME": str(root / "home")}

    def start(self, prelude=""):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", prelude + PROGRAM], env=self.environment, **pipes)

    def compiles(self, process=None, answer="True"):
        """Run the program to a right answer, and say whether it had to compile."""
        printed, logged = (process or self.start()).communicate()
        assert printed.strip() == answer, logged
        return "compiling kernel" in logged

    def entries(self):
        return list(self.root.rglob("*.kernel"))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_a_cache_is_used_until_it_is_damaged_or_any_kernel_source_changes(install):
    assert install.compiles()
    (entry,) = install.entries()
    read_only = "import pathlib; pathlib.Path.touch = pathlib.Path.write_bytes = None"  # root may write anywhere
    assert not install.compiles(install.start(read_only))

    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    entry.write_bytes(damaged)
    assert install.compiles()
    assert entry.read_bytes() != damaged

    settings = install.kernels / "simd.py"
    settings.write_text(settings.read_text().replace('operator.ge, _comparison(">=")', 'operator.ge, _comparison("<")'))
    assert install.compiles(answer="False")
    assert len(install.entries()) == 1


def test_an_install_that_cannot_be_written_uses_the_users_cache_or_none(install):
    (install.kernels / "__pycache__").touch()  # a file in the directory's place stops root too
    (install.root / "home").touch()
    assert install.compiles()
    assert not install.entries()
    (install.root / "home").unlink()
    assert install.compiles()
    assert [entry.is_relative_to(install.root / "home") for entry in install.entries()] == [True]


def test_eight_processes_fill_a_cold_cache_at_once(install):
    assert any([install.compiles(process) for process in [install.start() for _ in range(8)]])  # noqa: C419
    assert not install.compiles()
    assert [path.suffix for path in (install.kernels / "__pycache__").iterdir() if path.suffix != ".pyc"] == [".kernel"]
