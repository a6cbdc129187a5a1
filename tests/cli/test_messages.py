"""Errors name Python's arguments in Python, and flags in the command."""

import ast
import re
from pathlib import Path

import pytest

import graphfsl
from graphfsl.cli import _flags, in_command_words

ROOT = Path(graphfsl.__file__).parents[1]


@pytest.mark.parametrize(
    ("python", "command"),
    [
        ("Pass `transductive=True`.", "Pass --transductive."),
        ("`split='all'` or `validate_every=0`", "--split all or --validate-every 0"),
        ("`options={'neighbours': 10}`, `extra_classes`", "--set neighbours=10, --extra-class"),
        (
            "`FewShotClassifier().fit('a b').predict(\"it's\")`",
            "graphfsl predict 'it'\"'\"'s' --support 'a b'",
        ),
        ("The class `fox=1` is `odd", "The class `fox=1` is `odd"),
    ],
)
def test_rewording(python, command):
    assert in_command_words(python, _flags()) == command


def test_one_error_in_both_languages(cli, toy_file):
    with pytest.raises(graphfsl.InputError, match="`min_ways` must be from 2 to 5"):
        graphfsl.evaluate(toy_file, method="protonet", min_ways=9)
    assert "--min-ways must be" in cli.error(
        "evaluate", toy_file, "--method", "protonet", "--min-ways", 9
    )
    with pytest.raises(graphfsl.InputError, match="`steps` cannot be -1"):
        graphfsl.train(toy_file, method="gnn", out="never", steps=-1)
    with pytest.raises(graphfsl.InputError, match="Unknown option 'protocol'"):
        graphfsl.evaluate(toy_file, method="protonet", protocol=graphfsl.Protocol(ways=3))
    with pytest.raises(graphfsl.InputError, match="Did you mean 'steps'"):
        graphfsl.train(toy_file, method="gnn", out="never", step=1)


def test_the_library_names_no_flag_and_only_arguments_that_the_command_can_reword():
    for path in (
        path for name in ("graphfsl", "knowledge") for path in (ROOT / name).rglob("*.py")
    ):
        if path.parent.name == "cli" or path.name == "extras.py":  # that one names pip's flags
            continue
        assert not re.search(r"(?<![-\w])--[a-z{]", path.read_text()), path
        for node in ast.walk(ast.parse(path.read_text())):
            for name in (
                re.findall(r"`([\w.]+)`", ast.unparse(node)) if isinstance(node, ast.Raise) else ()
            ):
                assert "`" not in in_command_words(f"`{name}`", _flags()), (path, name)
