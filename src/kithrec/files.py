"""Writing a file so that nobody ever sees half of it, and no writer undoes another."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kithrec.errors import StorageError

PART = ".part"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` if the block succeeds. Its folder is private."""
    target = Path(path).resolve()
    with _reporting(path), tempfile.TemporaryDirectory(PART, f".{target.name}.", target.parent) as folder:
        scratch = Path(folder, target.name)
        scratch.touch()
        mode = (target if target.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.chmod(mode)
        scratch.replace(target)


@contextmanager
def sole_writer(path: str | os.PathLike[str]) -> Iterator[None]:
    """Makes those who read, change and rewrite a file take turns. A thread may enter it again."""
    from filelock import FileLock

    target = Path(path).resolve()
    with ExitStack() as held:
        with _reporting(path):
            target.parent.stat()
            held.enter_context(FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True))
            # What a killed writer left may name somebody who is now being forgotten.
            for left in target.parent.glob(f".{glob.escape(target.name)}.{'[!.]' * 8}{PART}"):
                shutil.rmtree(left)
        yield


def stamp(file: str | os.PathLike[str] | int) -> str:
    """Changes whenever the file, given by path or descriptor, does. Empty if there is none."""
    try:
        status = os.fstat(file) if isinstance(file, int) else Path(file).stat()
    except OSError:
        return ""
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@contextmanager
def _reporting(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
