"""Optional packages."""

from importlib import import_module
from types import ModuleType

from knowledge.common.errors import InputError

_COMMANDS = {
    "torch_scatter": "pip install --no-build-isolation torch-scatter torch-sparse",
    "torch_sparse": "pip install --no-build-isolation torch-scatter torch-sparse",
    "karateclub": "pip install --no-deps karateclub && pip install 'graphfsl[karateclub]'",
}


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}. Run: {_COMMANDS[module]}") from None
