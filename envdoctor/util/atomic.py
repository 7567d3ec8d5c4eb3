"""Writing a file so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import contextlib
import os


def write_atomically(path: str, data: bytes | list[bytes], mode: int | None = None, *, durable: bool = True) -> None:
    """Write beside `path` and rename. `mode` is exact; without it the umask decides. Raises `OSError`."""
    temporary = os.path.join(os.path.dirname(path), f".envdoctor-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, mode)
            file.writelines([data] if isinstance(data, bytes) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
