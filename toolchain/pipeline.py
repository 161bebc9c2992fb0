"""A Numba pipeline that stops at LLVM IR, which is then the same for every target.

Numba's own would optimise each function for the host and generate its machine code, with that of all that it calls.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, compiler_machinery, typed_passes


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


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _TypeInference(typed_passes.NopythonTypeInference):
    """Without reference counts, Numba would refuse to return an array. Ours belong to the call, and outlive that."""

    _name = "boxcull_type_inference"

    def run_pass(self, state: Any) -> bool:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


class LinkOnlyCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_TypeInference if step is typed_passes.NopythonTypeInference else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def module_of(dispatcher: Any, signature: Any, symbol: str) -> Any:
    """The unoptimised IR of a function, under the name `symbol`, and of all that it calls."""
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature.args]
    module = compiled.library._get_module_for_linking().clone()
    definition = module.get_function(compiled.fndesc.llvm_func_name)
    definition.name, definition.linkage = symbol, "external"
    return module
