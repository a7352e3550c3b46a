"""Which files the command may replace: only those of the kind that it is about to write."""

import contextlib
import errno
import os
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path


def _is_model(path: Path) -> bool:
    """Whichever release saved it, and whether or not it can be opened here."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return b'"kerceptron"' in archive.read("header.npy")
    return False


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(64)


_KINDS = {
    "a model": _is_model,
    "an ONNX model": lambda path: _start(path).startswith(b"\x08"),  # its first field's tag
    "a table of predictions": lambda path: _start(path).startswith(b"prediction"),
    "a table of costs": lambda path: _start(path).startswith(b"setting,kernel,"),
    "a picture": lambda path: _start(path).startswith((b"\x89PNG", b"%PDF", b"<?xml", b"<svg")),
}


def check_writable(flag: str, name: str, kind: str, others: Iterable[str | None]) -> None:
    """Fail before the work and not after it. `others` are files that must stay as they are."""
    path = Path(name).resolve()
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if name == "-" or (os.path.exists(name) and not path.is_file()):
        raise ValueError(f"{flag} {name}: it must be an ordinary file")
    if any(other and Path(other).resolve() == path for other in others):
        raise ValueError(f"{flag} {name} would overwrite a file that this command uses")
    if path.exists() and path.stat().st_size and not _KINDS[kind](path):
        raise ValueError(
            f"{flag} would overwrite {name}, which is not {kind}: remove it, or give another name"
        )
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(error.errno, f"cannot write there ({error.strerror})", name) from None


def check_picture(flag: str, name: str, others: Iterable[str | None]) -> None:
    import kerceptron.plot  # noqa: F401

    if Path(name).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{flag} {name}: the name must end in .png, .svg or .pdf")
    check_writable(flag, name, "a picture", others)
