"""A TCP proxy on loopback that stands for a network which fails."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


@contextmanager
def failing_after(limit, port):
    """The port of a proxy that passes on this many bytes from the server, and then closes every connection.

    Also gives an event that is set once it has failed.
    """
    failed = threading.Event()
    passed = 0

    class Handler(BaseRequestHandler):
        def handle(self):
            nonlocal passed
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                while not failed.is_set():
                    for sender in select.select([self.request, server], [], [], 0.1)[0]:
                        data = sender.recv(4096)
                        if not data:
                            return
                        if sender is self.request:
                            server.sendall(data)
                            continue
                        self.request.sendall(data)
                        passed += len(data)
                        if passed > limit:
                            failed.set()

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        proxy.block_on_close = False
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy.server_address[1], failed
        finally:
            proxy.shutdown()
