"""Options that several commands take. None means that the option was not given."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from knowledge.common.errors import InputError

_ONE_FILE = (
    *("--attributes", "--conceptnet", "--corrections", "--edges", "--graph", "--known"),
    *("--root", "--run", "--word-vectors", "--wordnet"),
)

Data = Annotated[
    str | None,
    Argument(
        metavar="[DATA]",
        help="A folder per class, a zip of one, an .npz feature file, a table of paths and "
        "labels, an xlsa17 folder, or a built-in: glyphs (the default), omniglot, cifar-fs, fc100, "
        "mini-imagenet, cub or awa2.",
    ),
]
Method = Annotated[str | None, Option(help="A name from 'graphfsl methods'.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="An option of the method. May be repeated."),
]
Encoder = Annotated[
    str | None, Option(help="For images: a Hugging Face name or folder, conv4, resnet12 or pixels.")
]
Root = Annotated[Path | None, Option(help="The folder with a built-in's or a table's files.")]
ImageSize = Annotated[int | None, Option(help="The side that images are scaled to.")]
Columns = Annotated[
    str | None,
    Option(
        metavar="PATH,LABEL", help="A table's two columns, if they are not found by themselves."
    ),
]
Known = Annotated[
    str | None,
    Option(metavar="DATA", help="Other labelled classes, to shape priors and whitening."),
]
Graph = Annotated[Path | None, Option(help="A category graph from 'graphfsl graph'.")]
ExtraClasses = Annotated[
    list[str] | None,
    Option("--extra-class", help="A class with no example, placed by the graph. May be repeated."),
]
Task = Annotated[str | None, Option(help="few-shot or zero-shot. Default: the method's own.")]
Text = Annotated[
    bool, Option("--text/--no-text", help="Let a text encoder describe classes that lack vectors.")
]
Ways = Annotated[int | None, Option(help="Classes per episode. Default: 5.")]
Shots = Annotated[int | None, Option(help="Supports per class. Default: 1.")]
Queries = Annotated[int | None, Option(help="Queries per class. Default: 15.")]
MinWays = Annotated[int | None, Option(help="Draw each episode's ways from here to --ways.")]
MinShots = Annotated[int | None, Option(help="Draw each class's shots from here to --shots.")]
MinQueries = Annotated[int | None, Option(help="Draw queries per class from here to --queries.")]
Imbalanced = Annotated[
    bool | None, Option("--imbalanced/--balanced", help="Spread queries by a Dirichlet draw.")
]
Labelled = Annotated[
    float | None, Option(help="The share of shots that keep their label, such as 0.2.")
]
LabelledOnly = Annotated[
    bool | None, Option("--labelled-only/--keep-unlabelled", help="Drop unlabelled supports.")
]
Transductive = Annotated[
    bool | None,
    Option("--transductive/--inductive", help="Let an episode's queries inform each other."),
]
DropSmall = Annotated[
    bool | None, Option("--drop-small-classes", help="Leave out classes with too few examples.")
]
Batch = Annotated[int | None, Option(help="Episodes per step. Default: by episode size.")]
Seed = Annotated[int | None, Option(help="Default: 0.")]
SplitSeed = Annotated[
    int | None, Option(help="Splits data that has no split of its own. Default: 0.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[
    str | None, Option(help="auto (bfloat16 where the hardware has it), 32 or bf16.")
]


def _load_plugins(sources: list[str] | None) -> list[str] | None:
    for source in sources or ():
        from graphfsl.models.plugins import load_plugin

        load_plugin(source)
    return sources


Plugin = Annotated[
    list[str] | None,
    Option(
        metavar="FILE",
        help="A Python file or module that registers a method. May be repeated.",
        callback=_load_plugins,
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def library_arguments(context: Context, *own: str) -> dict[str, Any]:
    """The given options, less the command's `own`, as arguments of the library function."""
    given = {k: v for k, v in context.params.items() if v is not None and k not in own}
    given.pop("plugin", None)
    if columns := given.pop("columns", None):
        for name in {"data", "known"} & given.keys():
            given[name] = with_columns(given[name], given.get("root"), columns)
    options = {}
    for assignment in given.pop("options", ()):
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
        options[name.strip().replace("-", "_")] = value.strip()
    return given | {"options": options}


def with_columns(data: Any, root: Path | None, columns: str | None) -> Any:
    """A table that needs --columns, read; any other DATA as it is."""
    from graphfsl.data import image_table, load_dataset

    if columns and data and Path(data).suffix.lower() in image_table.SUFFIXES:
        return load_dataset(data, root=root, columns=columns)
    return data


def refuse_repeats(arguments: Sequence[str]) -> None:
    """The parser would keep the last of two files, and drop the other without a word."""
    uses = Counter(argument.partition("=")[0] for argument in arguments)
    for flag in _ONE_FILE:
        if uses[flag] > 1:
            raise InputError(f"{flag} is given {uses[flag]} times, and takes one. Keep one.")


def printable(text: str) -> str:
    """With control characters spelt out, so that no name can steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def print_lines(lines: Iterable[str]) -> None:
    print(printable("\n".join(lines)))
