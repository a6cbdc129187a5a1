"""Other people's methods. Only an installation or the user's own option ever brings one in."""

import sys
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any

from knowledge.common.errors import log, reading

ENTRY_POINTS = "graphfsl.methods"


def installed() -> dict[str, Any]:
    """What each entry point names. One that fails must not take the built-in methods with it."""
    found = {}
    for point in metadata.entry_points(group=ENTRY_POINTS):
        try:
            found[point.name] = point.load()
        except Exception as error:
            log.warning("The plugin %s (%s) cannot load: %r", point.name, point.value, error)
    return found


def load_plugin(source: str) -> None:
    """Import a Python file or a module, so that its `register` decorators run."""
    with reading(f"the plugin {source}", "Give a Python file or module that registers a method."):
        if not source.endswith(".py"):
            import_module(source)
            return
        sys.path.append(str(Path(source).resolve().parent))  # for the files beside it
        name = f"graphfsl_plugin_{Path(source).stem}"
        spec = util.spec_from_file_location(name, source)
        assert spec and spec.loader
        sys.modules[name] = util.module_from_spec(spec)  # PyG reads a layer's source through this
        spec.loader.exec_module(sys.modules[name])
