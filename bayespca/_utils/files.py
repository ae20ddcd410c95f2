"""Writing a file whole or not at all.

`tempfile` is avoided: on Windows it hangs on a folder that cannot be written, and what it makes is the owner's alone.
"""

import os
import re
import uuid
from pathlib import Path


def hidden_name() -> str:
    return f".bayespca-{uuid.uuid4().hex}"


def is_hidden_name(name: str) -> bool:
    return bool(re.fullmatch(r"\.bayespca-[0-9a-f]{32}", name))


def atomic_write(path: Path, *parts: bytes | memoryview) -> None:
    path = path.expanduser()
    if path.is_dir():
        raise ValueError(f"{path} cannot be written: it is a folder.")
    if not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written: its folder does not exist.")
    temporary = path.with_name(hidden_name())
    try:
        with temporary.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
