"""Saving a model while it learns, without letting a bad file cost the model that was there."""

import os
import shutil
import tempfile
from pathlib import Path
from types import TracebackType
from typing import IO, Any

from kerceptron._cli import signals
from kerceptron._cli.messages import counted, explain, say
from kerceptron._storage import replacing


class Checkpoints:
    """A context that saves on an interrupt, and on an error puts the earlier file back."""

    def __init__(self, model: Any, path: str, metadata: Any) -> None:
        self.model, self.rows = model, 0  # that this command has taught it
        self._path, self._metadata = path, metadata
        self._saved_rows = 0
        self._earlier: IO[bytes] | None = None

    def save(self, final: bool = False) -> None:
        with signals.held():
            if not final and not self._saved_rows and os.path.exists(self._path):
                self._earlier = tempfile.TemporaryFile()  # noqa: SIM115
                with open(self._path, "rb") as file:
                    shutil.copyfileobj(file, self._earlier)
            self.model.save(self._path, metadata=self._metadata)
            self._saved_rows = self.rows

    def _set_aside(self) -> str:
        """Returns where the last checkpoint now is."""
        if self._earlier is None:
            return self._path
        aside = f"{self._path}.checkpoint"
        with replacing(aside) as file:
            file.write(Path(self._path).read_bytes())
        with replacing(self._path) as file:
            self._earlier.seek(0)
            shutil.copyfileobj(self._earlier, file)
        return aside

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: TracebackType | None) -> None:
        try:
            if error is not None and signals.came_once() and self.rows:
                self.model.save(self._path, metadata=self._metadata)
                rows = counted(self.rows, "row")
                say(f"stopped after {rows} and saved {self._path}: --resume goes on with it")
            elif error is not None and self._saved_rows and (reason := explain(error)):
                rows = counted(self._saved_rows, "row")
                raise ValueError(f"{reason}. The checkpoint after {rows} is {self._set_aside()}")
        finally:
            if self._earlier is not None:
                self._earlier.close()
