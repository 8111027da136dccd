import socket
import threading
from contextlib import closing

import httpx
import pytest

from evolutiond.core.errors import Cancelled
from evolutiond.workers.http import Http


@pytest.mark.parametrize("ending", [Cancelled, TimeoutError])
def test_an_abandoned_request_closes_its_reused_connection(ending):
    cancelled, after_request = threading.Event(), []

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as incoming:
            connection.settimeout(30)
            for answer in (b"2\r\n\r\nok", b"9\r\n\r\nhalf"):
                while incoming.readline().strip():
                    pass
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: " + answer)
            if ending is Cancelled:
                cancelled.set()
            after_request.append(incoming.read())

    with socket.create_server(("127.0.0.1", 0)) as listener, closing(Http()) as http:
        url = httpx.URL(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        (server := threading.Thread(target=serve)).start()
        assert http.post(url, {}, b"", 30, cancelled).body == b"ok"
        assert http._idle[url][0]._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        with pytest.raises(ending):
            http.post(url, {}, b"", 30 if ending is Cancelled else 0.3, cancelled)
        server.join()
    assert after_request == [b""]
