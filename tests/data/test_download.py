import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from idx_files import idx_bytes

from scratchnet.data import download
from scratchnet.data.competition import read_competition
from scratchnet.data.download import download_kannada

NAMES = list(download.CHECKSUMS)


@pytest.fixture
def server(monkeypatch):
    """Serves small stand-ins for the six files on loopback: 2 training, 3 test and 4 Dig images."""
    files, requests = {}, []
    for position, name in enumerate(NAMES):
        count = 2 + position // 2
        array = np.full((count, 4, 4) if name.startswith("X") else count, position, np.uint8)
        files[name] = gzip.compress(idx_bytes(array))
        monkeypatch.setitem(download.CHECKSUMS, name, hashlib.sha256(array.tobytes()).hexdigest())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(name := self.path[1:])
            self.send_response(200 if name in files else 404)
            self.end_headers()
            self.wfile.write(files.get(name, b""))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{http.server_port}", files=files, requests=requests)
        http.shutdown()


def test_the_download_reads_as_a_competition(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = download_kannada(base_url=server.url)
    assert folder == tmp_path / "scratchnet" / "Kannada-MNIST"
    found = read_competition(folder)
    assert [part.labels.tolist() for part in (found.train, found.test, found.dig)] == [[1] * 2, [3] * 3, [5] * 4]


def test_only_missing_or_damaged_files_are_fetched_again(server, tmp_path):
    download_kannada(tmp_path, base_url=server.url)
    (tmp_path / NAMES[1]).unlink()
    (tmp_path / NAMES[4]).write_bytes(b"damaged")
    download_kannada(tmp_path, base_url=server.url)
    assert server.requests == [*NAMES, NAMES[1], NAMES[4]]


@pytest.mark.parametrize("fault", ["other values", "cut off"])
def test_a_bad_download_is_not_kept(server, tmp_path, fault):
    server.files[NAMES[0]] = server.files[NAMES[2]] if fault == "other values" else server.files[NAMES[0]][:-9]
    with pytest.raises(ValueError, match=f"{NAMES[0]}: .*checksum"):
        download_kannada(tmp_path, base_url=server.url)
    assert not list(tmp_path.iterdir())


def test_a_failed_download_names_the_address(server, tmp_path):
    del server.files[NAMES[0]]
    with pytest.raises(OSError, match=f"could not download {server.url}/{NAMES[0]}.*404"):
        download_kannada(tmp_path, base_url=server.url)
