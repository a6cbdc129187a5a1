"""Opening zip and tar files, within limits that are checked before anything is unpacked."""

import shutil
import tarfile
import unicodedata
import zipfile
from contextlib import suppress
from pathlib import Path

from knowledge.common.cache import cache_path
from knowledge.common.errors import InputError
from knowledge.common.files import scratch_beside

MOST_EXPANSION = 100
FREE_BYTES = 500_000_000
_UTF8_FLAG = 0x800


def _refuse_bomb(path: Path, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path} would unpack to {unpacked / 1e9:,.1f} GB, and the limit is {MOST_EXPANSION} "
            "times an archive's size. Unpack it yourself, or save it uncompressed."
        )


def open_zip(path: Path) -> zipfile.ZipFile:
    """No member can be read past the size that the directory gives for it."""
    archive = zipfile.ZipFile(path)
    _refuse_bomb(path, sum(member.file_size for member in archive.infolist()))
    return archive


def member_name(member: zipfile.ZipInfo) -> str:
    """macOS and `zip` write UTF-8 without saying so, which zipfile reads as code page 437."""
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name)


def unpack_tar(path: Path) -> Path:
    """The plain files, in a folder of the cache that appears whole or not at all."""
    stat = path.stat()
    folder = cache_path("unpacked", (path.resolve(), stat.st_size, stat.st_mtime_ns), "")
    if folder.exists():
        return folder
    with tarfile.open(path) as archive, scratch_beside(folder) as draft:
        draft.mkdir()
        unpacked = 0
        for member in archive:
            _refuse_bomb(path, unpacked := unpacked + member.size)
            if not (target := (draft / member.name).resolve()).is_relative_to(draft.resolve()):
                raise ValueError(f"{member.name} would be unpacked outside its folder")
            if member.isfile() and (content := archive.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
        if not folder.exists():  # another process may have been quicker
            draft.rename(folder)
    return folder
