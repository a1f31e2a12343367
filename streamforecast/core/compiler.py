"""How Numba compiles kernels, and keeps them. All that uses its private parts is here, and tested in tests/core.

Left to itself, Numba optimises each function twice, makes machine code of it, and does so again in every caller. Here a
called kernel is only translated, and the outermost one is optimised with all its callees inlined. That is a third
quicker, and a run that compiles gives the same numbers as one that loads.
"""

import gc
import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning. One trap: with
# reordering, `np.isfinite(a + b)` compiles to True. Test a stored value, or use `np.isnan`.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


class Kernel(CPUDispatcher):
    """Machine code when Python calls it, which is cached on disk. Another kernel inlines it."""

    def __init__(self, function: Callable[..., Any], allocates: bool, **options: bool) -> None:
        self.allocates, self._index = allocates, None
        super().__init__(function, targetoptions=_OPTIONS | {"_nrt": allocates} | options, pipeline_class=_Pipeline)
        with suppress(RuntimeError):  # No folder is writable.
            self.enable_caching()
            self._index = self._cache._cache_file  # type: ignore[attr-defined]
            # Numba looks for changes only in a kernel's own file, and would keep old copies of those that it calls.
            self._index._source_stamp = source_hash(function.__module__)

    @property
    def awaits_caching(self) -> bool:
        return self._index is not None and not self._index._load_index()

    def address(self, arguments: tuple[Any, ...]) -> int:
        """Of its machine code for these types, which is loaded or compiled if need be."""
        self.compile(arguments)
        compiled: Any = self.overloads[arguments]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @cached_property
    def _numba_type_(self) -> Any:
        function, flags = self.py_func, cast(Any, compiler.Flags())
        options = self.targetoptions | {"forceinline": True, "no_cpython_wrapper": True}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True

        @cache
        def translate(arguments: tuple[Any, ...]) -> Any:
            typing, target = cpu_target.typing_context, cpu_target.target_context
            library = _InlinedLibrary(target.codegen(), function.__qualname__)
            return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

        class Typing(AbstractTemplate):
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return None if keywords else translate(tuple(map(types.unliteral, arguments))).signature

        @lower_builtin(function, types.VarArg(types.Any))
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            callee = translate(signature.args)
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, values)

        cpu_target.target_context.refresh()
        return types.Function(Typing)


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only shrinks the code, as it is copied into each caller."""
        module.data_layout = self._codegen._data_layout
        passes, builder = llvm.create_new_function_pass_manager(), self._codegen._pass_builder()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)


class _InlinedLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # Numba makes millions of objects, and looking through them again and again is slow.
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


@cache
def source_hash(module: str) -> str:
    """A hash of a module's source, and of each module of its package from which it takes a name, however indirectly."""
    package, sources, waiting = module.partition(".")[0], {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources and (path := getattr(sys.modules.get(name), "__file__", None)):
            sources[name] = Path(path).read_bytes()
            waiting += (imported for imported in _imports(sources[name]) if imported.startswith(f"{package}."))
    return hashlib.sha256(b"".join(source for _, source in sorted(sources.items()))).hexdigest()


@cache
def _imports(source: bytes) -> list[str]:
    """The modules that top-level `from` statements may name."""
    found = re.findall(r"(?m)^from ([\w.]+) import (?:\(([^)]*)|(.*))", source.decode())
    return [
        name
        for module, wrapped, plain in found
        for name in (module, *(f"{module}.{part}" for part in re.findall(r"\w+", wrapped + plain)))
    ]


class _CompilationNotice(event.Listener):
    """Explains the long waits that a new installation has."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and isinstance(compilation.data["dispatcher"], Kernel):
            self.given = True
            logging.getLogger(__name__).info("Compiling what is used for the first time; this takes under a minute.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
