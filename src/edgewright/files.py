"""Reading users' files with clear errors, and writing files so that none is left half-written."""

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from edgewright.errors import EdgewrightError, InputError


def read_bytes(path: Path, limit: int, error: type[EdgewrightError]) -> bytes:
    try:
        if path.stat().st_size <= limit:
            with path.open("rb") as file:
                # A pipe reports no size, so the limit also bounds the read.
                content = file.read() if path.is_file() else file.read(limit + 1)
            if len(content) <= limit:
                return content
    except FileNotFoundError:
        raise error(f"{path} does not exist: check the path") from None
    except IsADirectoryError:
        raise error(f"{path} is a folder: name a file in it") from None
    except (OSError, ValueError) as problem:
        raise error(
            f"{path} cannot be read ({getattr(problem, 'strerror', problem)}): check the path and its permissions"
        ) from None
    raise error(f"{path} is larger than the limit of {limit:,} bytes")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all of `files` under `folder`, or none. Other files there are left alone."""
    missing = [parent for parent in (folder, *folder.parents) if not os.path.lexists(parent)]
    staging = folder / f".edgewright-{uuid.uuid4().hex}"
    try:
        try:
            staging.mkdir(parents=True)
            for position, content in enumerate(files.values()):
                (staging / str(position)).write_bytes(content)
            for name in files:
                (folder / name).parent.mkdir(exist_ok=True)
                if (folder / name).is_dir():
                    raise IsADirectoryError(0, f"{name} is a folder")
            for position, name in enumerate(files):
                (staging / str(position)).replace(folder / name)
        except BaseException:
            if missing:
                shutil.rmtree(missing[-1], ignore_errors=True)
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as problem:
        raise InputError(f"cannot write to {folder} ({problem.strerror}): choose another place") from None
