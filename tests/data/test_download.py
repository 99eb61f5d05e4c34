import gzip
import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from idx_files import idx_bytes

from scratchnet.data import download
from scratchnet.data.competition import read_competition
from scratchnet.data.download import download_kannada
from scratchnet.datasets import cifar10, fashion_mnist, mnist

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


def mnist_files(x_train, y_train, x_test, y_test):
    np.savez(content := io.BytesIO(), x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return {"mnist.npz": content.getvalue()}


def fashion_files(*arrays):
    names = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    return {name: gzip.compress(idx_bytes(array)) for name, array in zip(names, arrays, strict=True)}


def cifar_files(x_train, y_train, x_test, y_test):
    parts = {f"data_batch_{n + 1}.bin": (x_train[n : n + 1], y_train[n : n + 1]) for n in (3, 0, 4, 2, 1)}
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        (folder := tarfile.TarInfo("cifar-10-batches-bin")).type = tarfile.DIRTYPE
        archive.addfile(folder)
        for name, (images, labels) in (parts | {"test_batch.bin": (x_test, y_test)}).items():
            rows = zip(images, labels, strict=True)
            records = b"".join(each.tobytes() for x, y in rows for each in (y, x[..., 0], x[..., 1], x[..., 2]))
            (member := tarfile.TarInfo(f"{folder.name}/{name}")).size = len(records)
            archive.addfile(member, io.BytesIO(records))
    return {"cifar-10-binary.tar.gz": content.getvalue()}


@pytest.fixture(
    params=[
        (mnist, mnist_files, (28, 28), ()),
        (fashion_mnist, fashion_files, (28, 28), ()),
        (cifar10, cifar_files, (32, 32, 3), (1,)),
    ],
    ids=["mnist", "fashion_mnist", "cifar10"],
)
def served(request, server, monkeypatch, tmp_path):
    """A data set's module, which now gets 5 training and 2 test images from the server, and their four arrays."""
    module, make_files, *shapes = request.param
    random = np.random.default_rng(0)
    arrays = [random.integers(256, size=(rows, *shape), dtype=np.uint8) for rows in (5, 2) for shape in shapes]
    server.files.update(files := make_files(*arrays))
    assert files.keys() == module.CHECKSUMS.keys()
    for name, content in files.items():
        monkeypatch.setitem(module.CHECKSUMS, name, hashlib.sha256(content).hexdigest())
    monkeypatch.setattr(module, "BASE_URL", f"{server.url}/")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return module, arrays


def test_a_data_set_is_fetched_once_and_again_if_damaged(served, server, tmp_path):
    module, arrays = served
    names = list(module.CHECKSUMS)
    module.load_data()
    module.load_data()
    next(tmp_path.rglob(names[0])).write_bytes(b"damaged")
    train, test = module.load_data()
    assert server.requests == [*names, names[0]]
    for found, expected in zip([*train, *test], arrays, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.writeable


def test_a_data_set_with_another_checksum_is_not_kept(served, server, tmp_path):
    module, _ = served
    server.files[next(iter(module.CHECKSUMS))] += b"\0"
    with pytest.raises(ValueError, match="SHA256"):
        module.load_data()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
