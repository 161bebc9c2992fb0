"""A Numba pipeline for functions that only other kernels call.

Numba optimises each function and generates its machine code, together with that of everything it calls,
so a step six calls deep is compiled seven times. Here such a function stays as LLVM IR, and is compiled
once, as part of the kernel that links it. That halves the wait on first use.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        """Numba would note the function's environment in its machine code, of which there is none."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class LinkOnlyCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
