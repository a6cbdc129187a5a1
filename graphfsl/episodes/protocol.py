"""What episodes look like."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from knowledge.common.errors import InputError, unknown_name


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The sizes of episodes.

    Args:
        ways: Classes per episode.
        shots: Support examples per class, labelled or not.
        queries: An episode has ways x queries queries, however they are spread over classes.
        imbalanced: Spread the queries by a Dirichlet(2) draw, not evenly.
        labelled: The share of each class's shots that keep their label (at least one does).
        labelled_only: Drop the supports that lost their label: the semi-supervised control.
        min_ways: Draw each episode's ways between this and `ways`.
        min_shots: Draw each class's shots between this and `shots`.
        min_queries: Draw each episode's queries per class between this and `queries`.
    """

    ways: int = 5
    shots: int = 1
    queries: int = 15
    imbalanced: bool = False
    labelled: float = 1.0
    labelled_only: bool = False
    min_ways: int | None = None
    min_shots: int | None = None
    min_queries: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("ways", 2), ("shots", 1), ("queries", 1)):
            most, fewest = getattr(self, name), getattr(self, f"min_{name}")
            if most < least:
                raise InputError(f"`{name}` must be at least {least}, not {most}.")
            if fewest is not None and not least <= fewest <= most:
                raise InputError(f"`min_{name}` must be from {least} to {most}, not {fewest}.")
        if not 0 < self.labelled <= 1:
            raise InputError(f"`labelled` is a share above 0 and up to 1, not {self.labelled}.")

    def changed(self, **changes: Any) -> "Protocol":
        """A copy with the changes that are not None. A new size drops its old minimum."""
        for name in changes.keys() - asdict(self).keys():
            raise unknown_name("option", name, asdict(self))
        given = {name: value for name, value in changes.items() if value is not None}
        minimums: dict[str, Any] = {
            f"min_{name}": None for name in ("ways", "shots", "queries") if name in given
        }
        return replace(self, **minimums | given)

    @property
    def labelled_shots(self) -> int:
        return max(1, round(self.labelled * self.shots))

    @property
    def has_unlabelled(self) -> bool:
        return self.labelled_shots < self.shots and not self.labelled_only

    def __str__(self) -> str:
        def span(name: str) -> str:
            most, fewest = getattr(self, name), getattr(self, f"min_{name}")
            return str(most) if fewest in (None, most) else f"{fewest} to {most}"

        parts = [f"{span('ways')}-way {span('shots')}-shot"]
        if self.labelled_shots < self.shots:
            rest = ", the rest dropped" if self.labelled_only else ""
            parts.append(f"{self.labelled_shots} of {self.shots} labelled{rest}")
        spread = "imbalanced" if self.imbalanced else "balanced"
        return ", ".join([*parts, f"{span('queries')} queries a class ({spread})"])
