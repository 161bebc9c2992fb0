"""Linking object files into an extension module, with the LLD inside the ziglang package: no C compiler is needed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from kernels.runtime import python
from toolchain.targets import Target

# All that a module may need from outside. A kernel that needs more, such as a helper for float16, fails the build.
_C_LIBRARY = "malloc", "free", "memcpy", "memmove", "memset"
_BY_SYSTEM = {"linux": ("madvise",), "macos": ("bzero", "memset_pattern16"), "windows": ()}
_PYTHON = (*python.INTERFACE, "PyModule_Create2")


def link(objects: list[Path], name: str, target: Target, path: Path) -> None:
    """Write the extension module `name` to `path`, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=objects[0].parent) as folder:
        linker = {"linux": _link_elf, "windows": _link_pe, "macos": _link_mach_o}[target.system]
        linker(list(map(str, objects)), name, target, draft := Path(folder, path.name))
        beside = path.with_name(f".{path.name}.{os.getpid()}")  # a running process keeps the file that it has loaded
        beside.write_bytes(draft.read_bytes())
        beside.chmod(0o755)
        beside.replace(path)


def _zig(folder: Path, *arguments: str) -> None:
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder))
    subprocess.run([sys.executable, "-m", "ziglang", *arguments], cwd=folder, env=os.environ | caches, check=True)


def _link_elf(objects: list[str], name: str, target: Target, path: Path) -> None:
    options = "-shared", "--strip-all", "--eh-frame-hdr", "--hash-style=both", "-z", "now", "-z", "noexecstack"
    _zig(path.parent, "ld.lld", *options, *objects, "-o", path.name)
    # The interpreter lends these at load. With stand-ins for them, the linker names any other that is missing.
    known = (f"--defsym={symbol}=PyInit_{name}" for symbol in (*_C_LIBRARY, *_BY_SYSTEM["linux"], *_PYTHON))
    _zig(path.parent, "ld.lld", "-shared", "--no-undefined", *known, *objects, "-o", "trial")


def _link_pe(objects: list[str], name: str, target: Target, path: Path) -> None:
    imports = {"python3": _PYTHON, "ucrtbase": _C_LIBRARY, "ntdll": ("__chkstk",)}
    for library, symbols in imports.items():
        path.with_name(f"{library}.def").write_text("\n".join([f"LIBRARY {library}.dll", "EXPORTS", *symbols, ""]))
        _zig(path.parent, "dlltool", "-m", "i386:x86-64", "-d", f"{library}.def", "-l", f"{library}.lib")
    # Code with floats refers to _fltused, which nothing reads.
    options = "/dll", "/noentry", "/nodefaultlib", "/brepro", f"/alternatename:_fltused=PyInit_{name}"
    libraries = (f"{library}.lib" for library in imports)
    _zig(path.parent, "lld-link", *options, f"/export:PyInit_{name}", *objects, *libraries, f"/out:{path.name}")


def _link_mach_o(objects: list[str], name: str, target: Target, path: Path) -> None:
    options = "-target", "aarch64-macos.11.0", "-shared", "-nostdlib", "-s", "-undefined", "dynamic_lookup"
    _zig(path.parent, "cc", *options, *objects, "-o", path.name)
