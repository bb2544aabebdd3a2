"""An HTTP server on loopback that a test can keep down, or slow."""

import threading
from http.server import ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """It holds its port from the start, and refuses connections until `open()`.

    Its handler should wait for `answering` before it replies.
    """

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.port = self.socket.getsockname()[1]
        self.answering, self._open = threading.Event(), False
        self.answering.set()

    def open(self):
        self.server_activate()
        self._open = True
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        if self._open:
            self.shutdown()
        self.server_close()
