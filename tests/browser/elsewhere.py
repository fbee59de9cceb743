"""Another host, as far as a browser is concerned: a second listener on loopback."""

import contextlib
import socket
import socketserver
import threading

from tests.api.harness import wait_until

_HEAD = b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n"


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            words = self.request.recv(4096).split(b" ")
            if words[0] in (b"GET", b"POST"):
                self.server.asked.add(words[1].decode().strip("/?"))
                self.request.sendall(_HEAD + self.server.page.encode())


class Elsewhere(socketserver.ThreadingTCPServer):
    """`asked` has the path of each HTTP request. Connections count even if they stay silent."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, page=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://{self.host}"
        self.page = page
        self.asked = set()
        self.peers = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def verify_request(self, request, client_address):
        self.peers.append(client_address)
        return True

    def connections(self):
        """How many were made before now: one of our own goes through the queue behind them."""
        with socket.create_connection(self.server_address) as last:
            own = last.getsockname()
            wait_until(lambda: own in self.peers, "the listener has caught up")
        self.peers.remove(own)
        return len(self.peers)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
