"""Writing a file so that nobody ever sees half of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kithrec.errors import StorageError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        scratch.touch()
        if target.exists():
            shutil.copymode(target, scratch)
        mode = scratch.stat().st_mode
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.chmod(mode)  # A writer may have put a file of its own making there.
        scratch.replace(target)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: str | os.PathLike[str]) -> Iterator[None]:
    """Makes processes that read, change and rewrite a file take turns, so that none undoes another's change."""
    from filelock import FileLock

    target = Path(path).resolve()
    with ExitStack() as held:
        try:
            target.parent.stat()
            held.enter_context(FileLock(target.with_name(f".{target.name}.lock")))
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
        yield
