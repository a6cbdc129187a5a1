import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from knowledge.common.download import Download
from knowledge.common.errors import InputError

CONTENT = b"the real file" * 100


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = b"<html>Quota exceeded</html>" if "quota" in self.path else CONTENT
        self.send_response(404 if "missing" in self.path else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:50] if "short" in self.path else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHFSL_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
        yield lambda name: Download(f"http://127.0.0.1:{server.server_port}/{name}", checksum, 1)
        server.shutdown()


def test_a_good_download_is_cached(download, tmp_path):
    path = download("good.zip").fetch()
    assert path == tmp_path / "downloads" / "good.zip"
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize("name", ["quota.zip", "short.zip", "missing.zip"])
def test_a_bad_download_leaves_nothing_and_a_manual_copy_works(download, tmp_path, name):
    manual = tmp_path / "downloads" / name
    with pytest.raises(InputError, match="manual copy") as error:
        download(name).fetch()
    assert str(manual) in str(error.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    manual.write_bytes(CONTENT)
    assert download(name).fetch() == manual
