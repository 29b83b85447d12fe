"""Compiling with Numba, and keeping the result on disk.

With `NUMBA_DISABLE_JIT=1` everything runs as plain Python, which checks bounds and warns.
"""

import hashlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numba
from llvmlite import binding as llvm
from numba.core import caching, cgutils, codegen
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload
from numba.misc.appdirs import user_cache_dir

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
log = logging.getLogger(__name__)

_CORE = Path(__file__).parent
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled_as(body: Callable[..., Any], *liberties: str) -> Callable[[F], F]:
    """Where compiled code calls the function, use `body`, with these of LLVM's fast-math flags."""

    def register(function: F) -> F:
        options = _OPTIONS | {"forceinline": True, "pipeline_class": _PartCompiler}
        options["fastmath"] = set(liberties) or False
        overload(function, options, strict=False)(lambda *arguments: body)
        return function

    return register


def jitable(function: F) -> F:
    """An ordinary function that compiled code may call too."""
    return compiled_as(function)(function)


def reduction(function: F) -> F:
    """A `jitable` whose sums may be taken in any order, and so several at a time."""
    return compiled_as(function, "reassoc", "nsz")(function)


class Compiled:
    """A function that Python calls with arguments of the same types as `example`.

    Checking them would take longer than serving an event, so it is not done: every array must be
    contiguous, and of the example's dtype.
    """

    def __init__(self, name: str, function: Callable[..., Any], example: tuple[Any, ...]) -> None:
        self.name, self._function, self._example = name, function, example
        self._ready: Callable[..., Any] | None = None
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return (self._ready or self.prepare())(*arguments)

    def worth_saving(self) -> bool:
        """Whether it has yet to be compiled, and another process could leave it on disk."""
        return not (self._ready or numba.config.DISABLE_JIT) and _DiskCache(self.name).has_gap()

    def prepare(self) -> Callable[..., Any]:
        """Load the machine code, or compile it, which takes seconds."""
        with self._lock:
            if self._ready is None:
                self._ready = self._function if numba.config.DISABLE_JIT else self._compile()
            return self._ready

    def _compile(self) -> Any:
        self._owner = numba.njit(nogil=True, **_OPTIONS)(self._function)  # of the machine code
        self._owner._cache = _DiskCache(self.name)
        return self._owner.compile(tuple(map(numba.typeof, self._example)))


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever inlined. Numba would optimise and assemble it at each level."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Part(target.codegen(), "part"), *rest)


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """Numba's own misses an edit to a function in another file, and cannot read a read-only one."""

    def __init__(self, name: str) -> None:
        self._name = name
        shared = _CORE / "__pycache__", Path(user_cache_dir("onlinesvc"))
        self._folders = [Path(numba.config.CACHE_DIR)] if numba.config.CACHE_DIR else shared

    def has_gap(self) -> bool:
        if self._load(cpu_target.target_context):
            return False
        for folder in self._folders:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        return any(os.access(folder, os.W_OK) for folder in self._folders)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if found := self._load(context):
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *found)
        log.warning("Compiling %s, once for this installation; it takes some seconds", self._name)
        return None

    def _load(self, context: Any) -> Any:
        for folder in self._folders:
            with suppress(OSError):
                if found := self._file(folder).load(context.codegen().magic_tuple()):
                    return found
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for folder in self._folders:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                self._file(folder).save(result.codegen.magic_tuple(), _reduced(result))
                return
        log.warning("no folder can keep compiled code; set NUMBA_CACHE_DIR to one that can")

    def _file(self, folder: Path) -> Any:
        # Two installations may share a folder, and must not overwrite each other's files.
        installation = hashlib.sha256(os.fsencode(_CORE)).hexdigest()[:8]
        name = f"{self._name}.{sys.implementation.cache_tag}.{installation}"
        return caching.IndexDataCacheFile(str(folder), name, _sources())


def _reduced(result: Any) -> Any:
    """Numba also keeps the bitcode, for other functions to inline. None does, and it takes 5 MB of
    memory for each loop, so only its names are kept.
    """
    (name, kind, (machine_code, bitcode)), *rest = result._reduce()
    module = llvm.parse_bitcode(bitcode)
    defined = (
        it.name for it in (*module.functions, *module.global_variables) if not it.is_declaration
    )
    names = llvm.parse_assembly("\n".join(f'@"{one}" = global i8 0' for one in defined if one))
    return (name, kind, (machine_code, names.as_bitcode())), *rest


@cache
def _sources() -> str:
    files = sorted(_CORE.rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def borrowed(value: T) -> T:
    """The same arrays, in any nest of tuples, with no counting of references to them or to views.

    That counting costs more than a small rule's arithmetic. The caller must keep the arrays alive.
    """
    return value


@jitable
def keep_alive(owner: object, result: T) -> T:
    """`result`. Numba frees an array after its last use, so use the owner of borrowed ones last."""
    return result


@intrinsic  # type: ignore[untyped-decorator]
def _unowned(_: Any, value_type: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def strip(kind: Any, value: Any) -> Any:
            if isinstance(kind, numba.types.Array):
                array = context.make_array(kind)(context, builder, value)
                array.meminfo = cgutils.get_null_value(array.meminfo.type)
                return array._getvalue()
            if isinstance(kind, numba.types.BaseTuple):
                for at, part in enumerate(kind):
                    stripped = strip(part, builder.extract_value(value, at))
                    value = builder.insert_value(value, stripped, at)
            return value

        return strip(value_type, arguments[0])

    return value_type(value_type), lower


overload(borrowed, inline="always", strict=False)(lambda _: lambda value: _unowned(value))
