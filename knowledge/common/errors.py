"""The one error that bad input raises, and the one logger."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

log = logging.getLogger("graphfsl")


class InputError(ValueError):
    """A file, class or option cannot be used. The message names it and the remedy."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    names = sorted(valid)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f"Choose from: {some(names, 20)}." if names else "There are none to choose from."
    return InputError(f"Unknown {kind} {name!r}.{hint} {choices}")


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few of `names`, for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


@contextmanager
def reading(what: object, remedy: str) -> Iterator[None]:
    """Name the file in whatever its parser raises; parsers have no common error type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"Cannot read {what}: {cause.rstrip('.')}. {remedy}") from error
