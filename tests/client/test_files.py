import hashlib
import io
import os
import random
import tracemalloc

import pytest

from taskward.client import errors
from tests.client.proxy import DROP, Canned

LIMIT = 25 << 20


def test_a_path_bytes_and_the_rest_of_a_stream_are_the_same_file(connect, server, worker, tmp_path):
    client, content = connect(server, worker), os.urandom(300_000)
    (path := tmp_path / "shot.png").write_bytes(content)
    stream = io.BytesIO(b"skip" + content)
    stream.read(4)

    stored = [client.put_file(source) for source in (path, content, stream)]

    assert {(each.id, each.size) for each in stored} == {(hashlib.sha256(content).hexdigest(), 300_000)}
    assert stored[0].media_type == "image/png"
    assert client.read_file(f"file:{stored[0].id}") == content
    assert client.read_file(client.put_file(b"").id) == b""


def test_a_file_at_the_limit_travels_in_bounded_memory_and_one_past_it_is_refused(
    connect, server, worker, tmp_path
):
    client, up, down = connect(server, worker), tmp_path / "up", tmp_path / "down"
    up.write_bytes(random.Random(1).randbytes(LIMIT))
    tracemalloc.start()
    try:
        with up.open("rb") as stream:
            client.get_file(client.put_file(stream).id, down)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert down.read_bytes() == up.read_bytes()
    assert peak < LIMIT / 3
    os.truncate(up, LIMIT + 1)
    with pytest.raises(errors.TooLarge):
        client.put_file(up)


def test_a_broken_transfer_starts_again(connect, proxy, worker, tmp_path):
    client, content = connect(proxy, worker), os.urandom(1000)
    proxy.script = [DROP]
    stored = client.put_file(io.BytesIO(content))
    proxy.script = [Canned(200, content[:400], (("Content-Length", "1000"),))]

    client.get_file(stored.id, tmp_path / "copy")

    assert (tmp_path / "copy").read_bytes() == content
    assert [each.method for each in proxy.seen] == ["POST", "POST", "GET", "GET"]


def test_wrong_bytes_never_reach_the_path(connect, proxy, worker, tmp_path):
    client = connect(proxy, worker)
    (path := tmp_path / "copy").write_bytes(b"old")
    stored = client.put_file(b"right")
    other = b'{"id": "0", "sha256": "0", "size": 5, "mediaType": "text/plain"}'
    proxy.script = [Canned(200, b"wrong"), Canned(201, other)]

    with pytest.raises(errors.HashMismatch):
        client.get_file(stored.id, path)
    with pytest.raises(errors.HashMismatch):
        client.put_file(b"right")

    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("copy", b"old")]
