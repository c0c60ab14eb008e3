"""Keeps the state after each epoch, so that a killed run can go on."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.core import files, progress
from pixelgate.training.saved.epoch import Epoch
from pixelgate.training.saved.typed_json import from_json


class Checkpoint:
    """One file, named after all that defines a run, so that no other run resumes from it.

    Keras's BackupAndRestore is a callback of `Model.fit`, which the loop does not use.
    `tf.train.Checkpoint` writes several files through TensorFlow's own file systems, which lack
    S3 and take brackets for a glob. One file is written whole or not at all, in any store.
    """

    def __init__(self, folder: str, identity: object) -> None:
        digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
        self._path = files.join(folder, f"{digest}.npz")

    def exists(self) -> bool:
        return files.is_file(self._path)

    def discard_if_damaged(self) -> None:
        if not self.exists():
            return
        content = files.read(self._path)
        try:
            with np.load(io.BytesIO(content)) as saved:
                _history(saved)
                for name in saved:
                    saved[name]  # Reading an array tests its checksum.
        except MemoryError:
            raise
        except Exception:  # Zip, NumPy and JSON each raise their own.
            progress.say(f"  The checkpoint {self._path} is damaged, so training starts afresh")
            self.remove()

    def save(self, variables: Sequence[Any], history: Sequence[Epoch]) -> None:
        buffer = io.BytesIO()
        text = json.dumps([epoch.to_json() for epoch in history])
        np.savez(buffer, *(variable.numpy() for variable in variables), history=text)
        files.write(self._path, buffer.getvalue())

    def restore(self, variables: Sequence[Any]) -> list[Epoch]:
        """Gives the epochs already done."""
        with np.load(io.BytesIO(files.read(self._path))) as saved:
            for position, variable in enumerate(variables):
                # NumPy stores bfloat16 as untyped bytes.
                variable.assign(saved[f"arr_{position}"].view(variable.numpy().dtype))
            return _history(saved)

    def remove(self) -> None:
        files.remove(self._path)


def _history(saved: Any) -> list[Epoch]:
    return from_json(Sequence[Epoch], json.loads(saved["history"].item()), "the history")
