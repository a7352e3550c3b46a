"""Temporary files and scratch folders, which clear away those of processes that were killed.

Each is held by a lock on an open file. The system drops it when the process dies, however it dies,
and unlike a process id it means the same in every container.
"""

import contextlib
import errno
import functools
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl

_TEMPORARY = re.compile(r"\.kerceptron-[0-9a-f]{16}\.tmp")
_IS_WINDOWS = sys.platform == "win32"
_PATIENCE_SECONDS = 5.0
_PRIVATE = 0o600


def _folder_of(temporary: Path) -> Path:
    return temporary.with_name(temporary.stem.lstrip("."))


def _remove(temporary: Path) -> None:
    """The file goes last, so a kill in between leaves the folder to the next sweep."""
    shutil.rmtree(_folder_of(temporary), ignore_errors=True)
    temporary.unlink()


def _remove_if_abandoned(temporary: Path) -> None:
    if _IS_WINDOWS:
        # It renames no open file, so a writer closes its own, and may then wait for a reader.
        if time.time() - temporary.stat().st_mtime > 100 * _PATIENCE_SECONDS:
            temporary.rename(temporary)
            _remove(temporary)
        return
    descriptor = os.open(temporary, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        _remove(temporary)
    finally:
        os.close(descriptor)


def _sweep(folder: Path) -> None:
    with contextlib.suppress(OSError):  # a folder can be writable without being readable
        for name in filter(_TEMPORARY.fullmatch, os.listdir(folder)):
            with contextlib.suppress(OSError):  # it is alive, gone, or another user's
                _remove_if_abandoned(folder / name)


@contextlib.contextmanager
def _temporary_file(folder: Path, mode: int) -> Iterator[tuple[Path, IO[bytes]]]:
    _sweep(folder)
    while True:
        path = folder / f".kerceptron-{secrets.token_hex(8)}.tmp"
        try:
            with open(path, "xb", opener=functools.partial(os.open, mode=mode)) as file:
                if not _IS_WINDOWS:
                    with contextlib.suppress(OSError):  # without locks, no sweep removes it either
                        fcntl.flock(file, fcntl.LOCK_EX)
                if path.exists():  # or another's sweep came before the lock
                    yield path, file
                    return
        finally:
            with contextlib.suppress(OSError):
                _remove(path)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder in the system's temporary one, for as long as the context lasts."""
    with _temporary_file(Path(tempfile.gettempdir()), _PRIVATE) as (path, _):
        folder = _folder_of(path)
        folder.mkdir(mode=0o700)
        yield folder


def _flush_to_disk(descriptor: int) -> None:
    # On macOS, fsync stops at the drive's own cache. Not every drive takes the fuller request.
    if sys.platform == "darwin":
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _rename(file: IO[bytes], temporary: Path, target: Path) -> None:
    if _IS_WINDOWS:  # it refuses while either is open, as the target is while someone loads it
        file.close()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(PermissionError):
                return os.replace(temporary, target)
            time.sleep(_PATIENCE_SECONDS / 100)
    os.replace(temporary, target)
    with contextlib.suppress(OSError):  # the new name, where the system can flush a folder
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            _flush_to_disk(descriptor)
        finally:
            os.close(descriptor)


def _existing(path: str | os.PathLike[str]) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not an ordinary file")
    return status


def _inherit(descriptor: int, old: os.stat_result, private: bool) -> None:
    """Take the old file's owner, group and mode, each as far as the system allows."""
    if sys.platform == "win32":  # there a file takes its rights from its folder
        return
    with contextlib.suppress(OSError):
        os.chown(descriptor, -1, old.st_gid)
    mode = _PRIVATE if private else stat.S_IMODE(old.st_mode)
    if os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # another group gets what anyone gets
    with contextlib.suppress(OSError):
        os.chmod(descriptor, mode)
    with contextlib.suppress(OSError):
        os.chown(descriptor, old.st_uid, -1)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk.

    From its first byte it has the old file's rights, or if `private` only its owner may read it.
    A pipe or a device is refused.
    """
    target = Path(path).resolve()
    with contextlib.ExitStack() as stack:
        with _blaming(path):
            old = _existing(path)
            mode = _PRIVATE if private or old else 0o666
            temporary, file = stack.enter_context(_temporary_file(target.parent, mode))
            if old:
                _inherit(file.fileno(), old, private)
        file.write = _blaming(path)(file.write)  # type: ignore[method-assign]
        file.flush = _blaming(path)(file.flush)  # type: ignore[method-assign]
        yield file  # any other error of the block is not this file's
        with _blaming(path):
            file.flush()
            _flush_to_disk(file.fileno())
            _rename(file, temporary, target)


@contextlib.contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """An error names the path that the user gave, and not the temporary file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
