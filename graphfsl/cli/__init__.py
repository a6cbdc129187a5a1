"""The `graphfsl` command. Commands import the library when they run, so help is instant."""

import atexit
import gc
import io
import logging
import sys
from functools import cache

import typer

from graphfsl.cli import download, embed, evaluate, graph, methods, predict, train, weak
from graphfsl.cli.messages import in_command_words
from graphfsl.cli.options import printable, refuse_repeats
from knowledge.common.errors import InputError, log
from knowledge.common.launch import current_launch
from knowledge.common.progress import console

app = typer.Typer(
    help="Few-shot and zero-shot classification on graphs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(graph.graph)
app.command()(download.download)
app.command()(embed.embed)
app.command()(weak.weak)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command()(methods.methods)


@cache
def _flags() -> dict[str, str]:
    commands = typer.main.get_group(app).commands.values()
    return {p.name: p.opts[0] for c in commands for p in c.params if p.name and "--" in p.opts[0]}


def _worded(message: str) -> str:
    return printable(in_command_words(message, _flags()))


class _Notes(logging.Handler):
    """Prints above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        console.print(_worded(prefix + record.getMessage()), soft_wrap=True)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # collecting all of torch on the way out takes a second
    log.handlers = [_Notes()]
    log.setLevel(logging.ERROR if current_launch().rank else logging.INFO)
    try:
        refuse_repeats(sys.argv[1:] if arguments is None else arguments)
        app(arguments, prog_name="graphfsl")
    except (InputError, OSError) as error:
        print(_worded(f"Error: {error}"), file=sys.stderr)
        sys.exit(1)
