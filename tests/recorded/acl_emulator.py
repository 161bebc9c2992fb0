"""Debian's arm64 build of Arm Compute Library, run under QEMU. Needs Debian with qemu-user-static, and no root."""

import functools
import pickle
import shutil
import subprocess
from pathlib import Path

import boxcull as bc

WORK = Path(__file__).parents[2] / "build" / "acl"
SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main\n"


def _unpack_packages(root):
    """With a package state of our own, so that nothing is installed."""
    for folder in ("lists/partial", "cache/archives/partial"):
        (WORK / folder).mkdir(parents=True, exist_ok=True)
    (WORK / "status").touch()
    (WORK / "sources.list").write_text(SOURCE)
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Debug::NoLocking": "true",
        "Dir::Cache": WORK / "cache",
        "Dir::Etc::SourceList": WORK / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": WORK / "lists",
        "Dir::State::status": WORK / "status",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    packages = "python3-numpy", "libarm-compute43"
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", "--yes", *packages], check=True)
    for package in (WORK / "cache" / "archives").glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, root], check=True)


@functools.cache
def _driver():
    qemu, root = shutil.which("qemu-aarch64-static"), WORK / "root"
    if qemu is None:
        raise RuntimeError("install Debian's qemu-user-static first")
    if not (WORK / "ready").exists():
        _unpack_packages(root)
        (WORK / "ready").touch()
    libraries = root / "usr" / "lib" / "aarch64-linux-gnu"
    python = root / "usr" / "bin" / "python3"
    return subprocess.Popen(
        [qemu, "-L", root / "usr", "-cpu", "cortex-a72", python, Path(__file__).with_name("acl_driver.py")],
        env={"LD_LIBRARY_PATH": f"{libraries / 'blas'}:{libraries / 'lapack'}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def call(function, /, **arguments):
    """Call a function of `acl_driver`."""
    for name, value in arguments.items():
        if isinstance(value, bc.Quantized):
            arguments[name] = value.values, value.scale, value.zero_point
    pickle.dump((function, arguments), _driver().stdin)
    _driver().stdin.flush()
    answer = pickle.load(_driver().stdout)
    if isinstance(answer, tuple):
        return bc.Quantized(*answer)
    return tuple(answer) if isinstance(answer, list) else answer
