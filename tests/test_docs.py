import re
from pathlib import Path

from graphfsl.models import registry

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.S)), names
    )
    assert names["result"].accuracy > 60
