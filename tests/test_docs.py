import re
from pathlib import Path

import pytest

from graphfsl.models import registry

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["python.md", "graphs.md", "photos.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)), {})
    assert "latin" in capsys.readouterr().out
