"""The directory in which a training command keeps its checkpoints until the model is written."""

from contextlib import suppress
from pathlib import Path


class CheckpointStore:
    """Tracks the paths that this process uses, so that cleanup never deletes another file."""

    def __init__(self, model_path: Path) -> None:
        self._directory = model_path.with_name(f"{model_path.name}.checkpoints")
        self._paths: set[Path] = set()

    def reserve_path(self, run_digest: str) -> Path:
        path = self._directory / f"{run_digest[:16]}.safetensors"
        self._paths.add(path)
        return path

    def remove_checkpoints(self) -> None:
        """Delete the reserved files, and the directory if it is then empty."""
        for path in self._paths:
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self._directory.rmdir()
