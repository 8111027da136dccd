import asyncio
import tracemalloc
import zipfile
from contextlib import closing

import pytest
from starlette.requests import ClientDisconnect

from evolutiond.api.zips import zip_response
from evolutiond.core.promotion import Package
from evolutiond.protocol import MIB
from evolutiond.store.store import Store


def test_large_files_are_sent_in_little_memory_even_if_they_are_collected_meanwhile(tmp_path):
    async def save(response):
        with (tmp_path / "sent.zip").open("wb") as file:
            async for chunk in response.body_iterator:
                file.write(chunk)

    with closing(Store(tmp_path)) as store:
        store.transfers.mkdir()
        blob = store.blobs.put(weights := b"w" * 24 * MIB)
        tracemalloc.start()
        try:
            response = zip_response(store, lambda: Package(files={"a": "é"}, blobs={"b": blob, "c/d": blob}), "it")
            store.blobs.path(blob).unlink()
            asyncio.run(save(response))
            assert tracemalloc.get_traced_memory()[1] < 12 * MIB
        finally:
            tracemalloc.stop()
        assert not list(store.transfers.iterdir())
    with zipfile.ZipFile(tmp_path / "sent.zip") as archive:
        assert [archive.read(name) for name in ("a", "b", "c/d")] == ["é".encode(), weights, weights]
        # A reader that streams cannot find the end of a stored member whose size comes after it.
        assert {each.compress_type for each in archive.infolist()} == {zipfile.ZIP_DEFLATED}


def test_a_download_that_is_broken_off_leaves_no_link(tmp_path):
    async def hung_up(_message):
        raise OSError

    with closing(Store(tmp_path)) as store:
        store.transfers.mkdir()
        response = zip_response(store, lambda: Package(files={}, blobs={"b": store.blobs.put(b"w")}), "it")
        with pytest.raises(ClientDisconnect):
            asyncio.run(response({"type": "http", "asgi": {"spec_version": "2.4"}}, None, hung_up))
        assert not list(store.transfers.iterdir())
