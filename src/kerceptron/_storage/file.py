"""The model file, and pickles, which hold the same versioned header and arrays."""

import copy
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._description import Array, WrongKindError
from kerceptron._storage.header import (
    Decoder,
    Encoder,
    MissingFunctionError,
    class_name,
    supplied_functions,
)
from kerceptron._storage.upgrades import VERSION, upgrade_header
from kerceptron._system.files import replacing
from kerceptron._user_functions import FunctionError

FORMAT = "kerceptron"
# What reading a damaged archive, or a header of the wrong shape, can raise.
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    EOFError,
    OSError,
    zipfile.BadZipFile,
    zlib.error,
)


class _NewerFormatError(ValueError):
    pass


def _encode(model: Any, metadata: Any, encoder: Encoder) -> str:
    name = next(filter(None, map(class_name, type(model).__mro__)))  # a subclass is saved as ours
    tree = {"$class": name, "state": encoder.encode(model.__kerceptron_state__(encoder.checkpoint))}
    header = {"format": FORMAT, "version": VERSION, "custom": list(encoder.outside)}
    try:
        return json.dumps({**header, "metadata": metadata, "model": tree}, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise WrongKindError(f"metadata must be JSON: {error}") from error


def _decode(text: str, arrays: Mapping[str, Array], custom: Any, kind: Any = None) -> Any:
    """A pickle gives the class as `kind`, and all of the user's objects by name."""
    header = json.loads(text)
    if header["format"] != FORMAT or not header["version"] >= 1:
        raise ValueError("its header is another program's")
    if header["version"] > VERSION:
        raise _NewerFormatError(
            f"the model has format version {header['version']}, which is newer than this release's "
            f"{VERSION}: upgrade kerceptron"
        )
    outside = supplied_functions(custom, header["custom"]) if kind is None else custom
    upgrade_header(header)
    decoder = Decoder(arrays, outside, header)
    if kind is None:
        model = decoder.decode(header["model"])
    else:
        model = decoder.model(kind, header["model"])
    if not hasattr(model, "__kerceptron_state__"):
        raise ValueError("it holds neither a network nor an estimator")
    if header["metadata"] is not None:
        model.metadata = header["metadata"]
    return model


def _check_subclass(model: Any, text: str, encoder: Encoder) -> None:
    try:
        _decode(text, encoder.arrays, encoder.outside)
    except _DAMAGE as error:
        raise WrongKindError(
            f"a file would open as the class that {type(model).__name__} extends, which fails "
            f"({error}): pickle the model instead"
        ) from error


def save(model: Any, path: str | os.PathLike[str], metadata: Any, *, checkpoint: bool) -> None:
    encoder = Encoder(for_file=True, checkpoint=checkpoint)
    text = _encode(model, metadata, encoder)
    if class_name(type(model)) is None:
        _check_subclass(model, text, encoder)
    arrays: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **encoder.arrays}
    with replacing(path, private=checkpoint) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str], *, custom: Any = None) -> Any:
    """Open a saved network or estimator. It can go on learning.

    Files of every earlier release open too. A file runs no code.

    Parameters
    ----------
    path : str or path
        What `save` or the command wrote.
    custom : kernel, map, schedule, list or dict, optional
        Your own functions, which a file cannot hold: the kernel, map or schedule that has them, a
        list of those, or a dict from the names that the error message gives.

    Returns
    -------
    Network or estimator
        Of the class that was saved. Its `metadata` is what was passed to `save`.

    Raises
    ------
    ValueError
        If the file is damaged, is in a newer format, or needs functions that `custom` lacks.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from kerceptron import DualLayer, Network, kernels, load
    >>> net = Network([DualLayer(1, kernels.Gaussian())])
    >>> _ = net.learn([[0.0], [1.0]], [0.0, 1.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     net.save(pathlib.Path(folder, "model.npz"), metadata={"offset": 2})
    ...     again = load(pathlib.Path(folder, "model.npz"))
    >>> again.n_samples_seen, again.metadata
    (2, {'offset': 2})
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return _decode(archive["header"].tobytes().decode(), archive, custom)
        except (MissingFunctionError, FunctionError, _NewerFormatError) as error:
            raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None
        except MemoryError as error:
            raise ValueError(
                f"cannot load {os.fspath(path)}: it is damaged, or too large for this machine "
                f"({error})"
            ) from error
        except _DAMAGE as error:
            raise ValueError(
                f"{os.fspath(path)} is not a whole kerceptron model: it is truncated, damaged or "
                f"another kind of file ({type(error).__name__}: {error})"
            ) from error


def reduce(model: Any, *, checkpoint: bool = False) -> tuple[Any, ...]:
    encoder = Encoder(for_file=False, checkpoint=checkpoint)
    text = _encode(model, getattr(model, "metadata", None), encoder)
    return _unpickle, (type(model), text, encoder.arrays, encoder.outside)


def deep_copy(model: Any, others: dict[str, Any], memo: dict[int, Any]) -> Any:
    """A copy keeps everything, as a checkpoint does. `others` are attributes beside the state."""
    kind, text, arrays, outside = reduce(model, checkpoint=True)[1]
    copied = _unpickle(kind, text, arrays, copy.deepcopy(outside, memo))
    vars(copied).update(copy.deepcopy(others, memo))
    return copied


def _unpickle(kind: type, text: str, arrays: dict[str, Array], outside: dict[str, Any]) -> Any:
    """Pickles name this function, so it keeps its name and its module."""
    return _decode(text, arrays, outside, kind)
