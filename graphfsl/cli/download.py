"""`graphfsl download`."""

from typing import Annotated

from typer import Argument

from knowledge.common.errors import unknown_name


def download(
    source: Annotated[str, Argument(help="conceptnet (498 MB) or wordnet (11 MB).")],
) -> None:
    """Download a knowledge source to the cache, and print its path."""
    from knowledge import conceptnet, wordnet

    downloads = {"conceptnet": conceptnet.DOWNLOAD, "wordnet": wordnet.DOWNLOAD}
    if source.lower() not in downloads:
        raise unknown_name("source", source, downloads)
    print(downloads[source.lower()].fetch())
