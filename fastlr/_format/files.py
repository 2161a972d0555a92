"""A saved file: one record, with the format's version and a checksum."""

import hashlib
import json
import os
import uuid
import zoneinfo
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastlr._format import codec, schema


def write(model: Any, path: str | os.PathLike[str]) -> None:
    record = codec.encode_record(model)
    document = {"format": "fastlr", "version": schema.VERSION, "sha256": checksum(record), "model": record}
    try:
        _write_atomically(Path(path).resolve(), json.dumps(document, allow_nan=False) + "\n")
    except OSError as error:  # Name the user's file, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def read(path: str | os.PathLike[str]) -> Any:
    content = Path(path).read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or was not written by fastlr.save: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != "fastlr":
        raise ValueError(f"{path} was not written by fastlr.save.")
    version = document.get("version")
    if type(version) is int and version > schema.VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this fastlr reads up to version {schema.VERSION}. "
            "Load it with a newer fastlr."
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"its format version is {version!r}")
        if document["sha256"] != checksum(document["model"]):
            raise ValueError("its contents do not match its checksum")
        if version == 1:
            schema.upgrade_from_1(document["model"])
        return codec.decode_record(document["model"])
    except codec.UnknownNameError as error:
        raise ValueError(f"{path} holds {error}, which this fastlr does not know. Load it with a newer one.") from None
    except zoneinfo.ZoneInfoNotFoundError as error:
        raise ValueError(f"{path} names a time zone that this system lacks ({error}). Install tzdata.") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}. Restore it from a copy, or save the model again.") from None


def checksum(body: Any) -> str:
    """Hash the values, not the bytes, so that indenting the file or sorting its keys does no harm."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _write_atomically(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file. Pass the name of the file to write.")
    # `tempfile` makes private files, and on Windows a file stays private once it has left a private folder.
    draft = path.with_name(f".fastlr-{uuid.uuid4().hex}")
    kept_mode = path.stat().st_mode if path.exists() else None
    draft.touch(0o666 if kept_mode is None else 0o600, exist_ok=False)
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if kept_mode is not None:
            draft.chmod(kept_mode)
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.chmod(0o600)  # Windows deletes no read-only file
        draft.unlink(missing_ok=True)
        raise
