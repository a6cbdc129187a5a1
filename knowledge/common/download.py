"""Checked downloads into the cache."""

import logging
from dataclasses import dataclass
from pathlib import Path

from knowledge.common.archives import unpack_tar
from knowledge.common.cache import cache_folder
from knowledge.common.errors import InputError, log, reading
from knowledge.common.files import refuse_unwritable
from knowledge.common.progress import console


@dataclass(frozen=True)
class Download:
    """A public file. `checksum` is `algorithm:digest`."""

    url: str
    checksum: str
    megabytes: int

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]

    def unpacked(self, inner: str, marker: str, root: Path | None, remedy: str) -> Path:
        """The folder `inner` of this tar, which holds `marker`: from `root`, or else fetched."""
        for folder in (root, root / inner) if root else ():
            if (folder / marker).exists():
                return folder
        if root and not (root / self.name).exists():
            raise InputError(
                f"{root} lacks {self.name} and {inner}. Put one there, or omit `root` to download "
                f"it. {remedy}"
            )
        archive = root / self.name if root else self.fetch()
        with reading(archive, remedy):
            return unpack_tar(archive) / inner

    def fetch(self) -> Path:
        """The cached file. A download enters the cache only once its checksum matches."""
        import pooch

        folder = cache_folder() / "downloads"
        if not (folder / self.name).exists():
            refuse_unwritable(folder / self.name)
            log.info("Downloading %s (about %d MB) to %s", self.url, self.megabytes, folder)
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            return Path(
                pooch.retrieve(
                    self.url, self.checksum, self.name, folder, progressbar=console.is_terminal
                )
            )
        except (OSError, ValueError) as error:
            cause = (
                "its checksum is wrong, so the server sent an error page or only a part"
                if isinstance(error, ValueError)
                else f"the transfer failed ({error.strerror or type(error).__name__})"
            )
            raise InputError(
                f"Cannot download {self.url}: {cause}. Nothing was cached. "
                f"Try again, or put a manual copy at {folder / self.name}."
            ) from error
