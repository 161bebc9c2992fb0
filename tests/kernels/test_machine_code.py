"""That the hot loops really are vector code, on whichever processor the tests run."""

import platform
import re

import numpy as np
import pytest

from boxcull import kernels

FLOAT32, INT8 = np.dtype(np.float32), np.dtype(np.int8)
ARM = platform.machine().lower() in ("aarch64", "arm64")


def vector_instruction(x86, arm, arm_lanes="4s"):
    return rf"\b{arm}\s+v\d+\.{arm_lanes}|\b{arm}\.{arm_lanes}\s" if ARM else rf"\bv?{x86}\s.*%[xyz]mm"


@pytest.mark.parametrize(
    ("module", "name", "key", "patterns"),
    [
        (
            "greedy",
            "nms",
            (FLOAT32, FLOAT32),
            [vector_instruction("divps", "fdiv"), vector_instruction("psubb", "sub", "16b")],
        ),
        ("peaks", "float_peaks", FLOAT32, [vector_instruction("maxps", "fcmgt")]),
        ("peaks", "integer_peaks", INT8, [vector_instruction("p(maxsb|cmpgtb)", "smax", "16b")]),
        ("decode", "decode", (FLOAT32, FLOAT32), [vector_instruction("mulps", "fmul")]),
    ],
)
def test_hot_loops_are_vectorised_and_never_fused_or_widened(module, name, key, patterns):
    dispatcher = getattr(getattr(kernels, module), name).compile(key)
    (assembly,), (llvm_ir,) = dispatcher.inspect_asm().values(), dispatcher.inspect_llvm().values()
    for pattern in patterns:
        assert re.search(pattern, assembly), pattern
    assert not re.search(
        r"\b(vfn?madd|vfn?msub|fmla|fmls|fn?madd)", assembly
    )  # it would round differently from other processors
    assert not re.search(r"f(add|sub|mul|div) <16 x double>", llvm_ir)
