"""The machine code of an entry point, on disk. Numba's dispatcher calls this in place of its cache.

Numba's own sees edits only to the function's file, cannot read a folder that it cannot write, and
trusts what it finds. It also numbers its files in an index, so that two kinds of processor which
compile at once can get each other's code. Here one file holds one result: its name covers all that
the code depends on, and it starts with a checksum.
"""

import contextlib
import functools
import hashlib
import marshal
import os
import pickle
import pkgutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

import kerceptron
from kerceptron._system.files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MARSHAL_VERSION = 2  # later ones write shared references, which differ from run to run


def _placeless(constant: Any) -> Any:
    """Bytecode without its file and lines, which are not the same in every install."""
    if isinstance(constant, slice):  # a constant since Python 3.14, which old marshals refuse
        return repr(constant)
    if isinstance(constant, tuple):
        return tuple(map(_placeless, constant))
    if not isinstance(constant, CodeType):
        return constant
    inner = _placeless(constant.co_consts)
    return constant.replace(co_filename="", co_firstlineno=1, co_linetable=b"", co_consts=inner)


@functools.cache
def _bytecode_digest(folder: Path) -> str:
    """Of a folder's modules as the import system gives them, so also from a zip or a bundle."""
    digest = hashlib.sha256()
    modules: Any = pkgutil.iter_modules([str(folder)], f"{__package__}.")
    for finder, name, _ in modules:
        code = finder.find_spec(name).loader.get_code(name)
        digest.update(marshal.dumps(_placeless(code), _MARSHAL_VERSION))
    return digest.hexdigest()


# Taken while the core is imported: an upgrade may replace its files before the first call.
_CORE_DIGEST = [_bytecode_digest(Path(__file__).parents[1] / x) for x in ("_jit", "_core")]


@functools.cache
def _digest(source: Path) -> str:
    """Of the bytecode, the interpreter, the compiler with its settings, and the processor."""
    code = (kerceptron.__version__, _CORE_DIGEST, _bytecode_digest(source))
    python = (sys.implementation.cache_tag, getattr(sys, "abiflags", ""))
    versions = (numba.__version__, llvmlite.__version__)
    settings = (numba.config.BOUNDSCHECK, int(numba.config.OPT), numba.config.ENABLE_AVX)
    processor = cpu_target.target_context.codegen().magic_tuple()
    key = repr((code, python, versions, settings, processor))
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _folders(source: Path) -> list[Path]:
    """Those that Numba would try, in its order."""
    chosen = [Path(numba.config.CACHE_DIR, "kerceptron")] if numba.config.CACHE_DIR else []
    users = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [*chosen, source / "__pycache__", Path(users, "kerceptron")]


class Cache(NullCache):
    """It reads each folder up to the first that is writable, and writes to that one."""

    def __init__(self, name: str, source: Path) -> None:
        self.name = f"{name}_{_digest(source)}"
        self.path: Path | None = None  # where the code was found or kept
        self._paths = [folder / f"{self.name}.nbc" for folder in _folders(source)]

    def _found(self) -> Iterator[Path]:
        for path in self._paths:
            if os.path.exists(path):
                yield path
            if _is_writable(path.parent):
                return

    def exists(self) -> bool:
        return any(self._found())

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._found():
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == self._checksum(payload):
                    self.path = path
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, "the code holds an address of this process"
        payload = serialize.dumps(result._reduce())
        for path in self._paths:
            if _is_writable(path.parent):
                with contextlib.suppress(OSError):  # the disk is full
                    with replacing(path) as file:
                        file.write(self._checksum(payload) + payload)
                    self.path = path
                return

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self.name.encode() + payload).digest()
