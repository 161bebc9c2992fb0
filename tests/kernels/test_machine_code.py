"""That the hot loops really are vector code, and round alike, on every instruction set that is shipped."""

import importlib
import os
import re
import zlib
from pathlib import Path

import pytest

from tests.kernels import compiler

compiler.require()
llvm, build, compiling, targets = map(
    importlib.import_module, ["llvmlite.binding", "toolchain.build", "toolchain.compile", "toolchain.targets"]
)

_THIS_FILE = zlib.crc32(Path(__file__).read_bytes())

X86, ARM = targets.TARGETS["linux-x86_64"], targets.TARGETS["linux-aarch64"]
# With the registers that each should fill.
LEVELS = {
    "xmm": (X86, X86.levels[0]),
    "ymm": (X86, X86.levels[1]),
    "zmm": (X86, X86.levels[2]),
    "neon": (ARM, ARM.levels[0]),
}
# A variant of a shared function, and instructions that it must have: on x86, and on Arm.
HOT = {
    "_walk_on.float32": [("divps", "fdiv")],
    "read_peaks.float32.float32": [("maxps", "fcmgt")],
    "read_peaks.int8.float32": [("p(maxsb|cmpgtb)", "smax")],
    "decode.float32.float32": [("mulps", "fmul")],
}


@pytest.fixture(scope="module")
def units():
    build.CACHE.mkdir(parents=True, exist_ok=True)
    return build.units_of(build.package_modules(X86)[-1].entries)


def remembered(unit, topic, make):
    """`make(IR)`, as text. It lies beside the unit's IR, and goes when that does."""
    path = build.CACHE / f"{unit.name}-{build.survey(unit)[0]}-{topic}-{_THIS_FILE}.txt"
    if not path.exists():
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.write_text(make(llvm.parse_bitcode(build.bitcode_of(unit))))
        draft.replace(path)
    return path.read_text()


def test_no_kernel_lets_the_compiler_fuse_or_reorder(units):
    def licences(module):
        return " ".join(
            set(re.findall(r"@llvm\.fm(?:a|uladd)\b| (?:fast|contract|reassoc|arcp|afn|nnan|ninf|nsz) ", str(module)))
        )

    assert [unit.name for unit in units if remembered(unit, "licences", licences)] == []


@pytest.mark.parametrize("registers", LEVELS)
@pytest.mark.parametrize("variant", HOT)
def test_hot_loops_are_vectorised_and_never_fused_or_widened(units, variant, registers):
    ((unit, symbol),) = [(unit, name) for unit in units for name in unit.signatures if name.endswith(f".{variant}")]

    def ir_and_assembly(module):
        module = compiling.optimized(module, [symbol], *LEVELS[registers])
        return str(module) + compiling.machine_for(*LEVELS[registers]).emit_assembly(module)

    code = remembered(unit, f"{variant}-{registers}", ir_and_assembly)
    for x86, arm in HOT[variant]:
        assert re.search(rf"\t{arm}\tv\d+\.(4s|16b)" if registers == "neon" else rf"\tv?{x86}\t.*%{registers}", code)
    assert not re.search(r"\t(v?fn?madd|v?fn?msub|fmla|fmls)", code)
    assert not re.search(r"= f(add|sub|mul|div) <16 x double>", code)
