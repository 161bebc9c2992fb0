"""The build: Numba turns `kernels` into LLVM IR, LLVM makes machine code of it for each target, and LLD links that."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Kernels take their records from the package's source, which need not be installed.
sys.path.append(str(ROOT / "src"))
# It is meant for the user's own code, and would leave nothing to ship.
os.environ.pop("NUMBA_DISABLE_JIT", None)
