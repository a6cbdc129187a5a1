"""The library's messages name Python arguments, in backticks. This rewords them for the command."""

import re
import shlex
from ast import literal_eval
from collections.abc import Mapping

_COMMANDS = {
    "graphfsl.train": "graphfsl train",
    "graphfsl.with_text": "--text",
    "graphfsl.word_vectors": "--word-vectors",
    "CategoryGraph.save": "graphfsl graph --out",
    "import": "--plugin",
}


def in_command_words(message: str, flags: Mapping[str, str]) -> str:
    """`flags` gives each argument's flag. Anything else in backticks stays as it is."""

    def reword(quoted: re.Match[str]) -> str:
        if call := re.fullmatch(
            r"FewShotClassifier\(\)\.fit\(('.*'|\".*\")\)\.predict\(('.*'|\".*\")\)", quoted[1]
        ):
            support, queries = map(literal_eval, call.groups())
            return shlex.join(["graphfsl", "predict", queries, "--support", support])
        name, _, value = quoted[1].partition("=")
        if name not in flags:
            return _COMMANDS.get(quoted[1], quoted[0])
        value = re.sub(r"^True$|['{}]", "", value).replace(": ", "=")
        return f"{flags[name]} {value}".strip()

    return re.sub(r"`([^`]+)`", reword, message)
