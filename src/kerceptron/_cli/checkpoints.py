"""Saving a model while it learns, so that no failure costs what cannot be had again.

NAME is always a plain save. NAME.checkpoint also holds the rows that learning needs to go on bit
for bit. It names the checksum of the NAME that it continues, and is stale beside any other.
"""

import contextlib
import dataclasses
import hashlib
import shutil
from argparse import Namespace
from pathlib import Path
from types import TracebackType
from typing import Any

import kerceptron
from kerceptron._cli import signals
from kerceptron._cli.columns.model_columns import TrainingTable
from kerceptron._cli.messages import counted, explain, say, warn
from kerceptron._cli.output import check_writable
from kerceptron._system.files import replacing


def _beside(path: str) -> str:
    return f"{path}.checkpoint"


def _checksum(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _write(path: str, content: bytes, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content)


def _continuation(path: str) -> Any:
    """The model in the checkpoint beside `path`, unless there is none or it is stale."""
    with contextlib.suppress(OSError, ValueError):  # it may be another user's, or damaged
        model = kerceptron.load(_beside(path))
        if TrainingTable.of_model(model).checkpoint_of == _checksum(path):
            return model
    return None


def check_names(path: str, others: list[str | None]) -> None:
    previous = f"{path}.previous"
    for name in path, _beside(path), previous, _beside(previous):
        check_writable("--model", name, "a model", others)


def load_to_resume(path: str) -> Any:
    if (model := _continuation(path)) is not None:
        say(f"going on from {_beside(path)}")
        return model
    model = kerceptron.load(path)
    if Path(_beside(path)).exists():
        warn(f"{_beside(path)} is not a checkpoint of this {path}, so it is not used")
    return model


class Checkpoints:
    """A context that saves on a signal, and after an error leaves the earlier model in place."""

    def __init__(
        self, model: Any, training: TrainingTable, options: Namespace, is_stream: bool
    ) -> None:
        self.model, self.rows = model, 0  # that this command has taught it
        self._training, self._options, self._is_stream = training, options, is_stream
        self._path, self._checkpoint = options.model, _beside(options.model)
        self._saved_rows, self._is_finished = 0, False
        path = Path(self._path)
        self._earlier = path.read_bytes() if path.exists() else b""
        has_checkpoint = _continuation(self._path) is not None
        self._earlier_checkpoint = Path(self._checkpoint).read_bytes() if has_checkpoint else b""

    def _save(self, path: str, checkpoint_of: str | None = None) -> None:
        dataclasses.replace(self._training, checkpoint_of=checkpoint_of).add_to(self.model)
        self.model.save(path, metadata=self.model.metadata, checkpoint=bool(checkpoint_of))

    def _save_checkpoint(self) -> None:
        self._save(self._checkpoint, checkpoint_of=_checksum(self._path))

    def _save_both(self) -> None:
        """A kill between the two leaves a stale checkpoint beside a newer model."""
        self._save(self._path)
        self._saved_rows = self.rows
        self._save_checkpoint()

    def save(self) -> None:
        with signals.held():
            self._save_both()

    def finish(self) -> None:
        """A checkpoint holds training rows, so one stays only if checkpoints were asked for."""
        with signals.held():
            if self._options.checkpoint_every:
                self._save_both()
            else:
                self._save(self._path)
                if self._earlier_checkpoint:
                    Path(self._checkpoint).unlink(missing_ok=True)
            self._is_finished = True

    def _stop(self) -> None:
        """People also press Ctrl-C on seeing that they have named the wrong model."""
        kept = ""
        if self._earlier and not self._options.resume:
            _write(aside := f"{self._path}.previous", self._earlier, private=True)
            with contextlib.suppress(OSError):
                shutil.copymode(self._path, aside)
            if self._earlier_checkpoint:
                _write(_beside(aside), self._earlier_checkpoint, private=True)
            kept = f". The model that was there is now {aside}"
        self._save_both()
        rows = counted(self.rows, "row")
        say(f"stopped after {rows} and saved {self._path}: --resume goes on with it{kept}")

    def _fail(self) -> str:
        """Returns what became of the rows that were learned, if they are kept."""
        if self._earlier and self._saved_rows:
            _write(self._path, self._earlier)
        if self._is_stream:  # it cannot be read again
            (self._save_checkpoint if self._earlier else self._save_both)()
            rows = counted(self.rows, "row")
            return f"The model after {rows} is in {self._checkpoint}: --resume goes on from there"
        if not self._saved_rows:
            return ""
        # Without one, the run's last stays beside the earlier model: stale, but still a model.
        if self._earlier_checkpoint:
            _write(self._checkpoint, self._earlier_checkpoint, private=True)
            return ""
        return f"The checkpoint after {counted(self._saved_rows, 'row')} is {self._checkpoint}"

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: TracebackType | None) -> None:
        if error is None or self._is_finished or not self.rows or signals.are_urgent():
            return
        with signals.held():
            if signals.have_come():
                self._stop()
            elif kept := self._fail():
                if reason := explain(error):
                    raise ValueError(f"{reason}. {kept}")
                say(kept)
