"""A TCP proxy in front of the API server, with which a test breaks the network."""

import contextlib
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(eq=False)
class Link:
    client: socket.socket
    server: socket.socket
    requests_lost: bool = False
    replies_lost: bool = False

    def close(self) -> None:
        for end in (self.client, self.server):
            with contextlib.suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, target_port: int) -> None:
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self._links: list[Link] = []
        self._open = True

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def cut(self) -> None:
        """Close every connection, and refuse new ones until `mend`."""
        self._open = False
        while self._links:
            self._links.pop().close()

    def mend(self) -> None:
        self._open = True

    def silence(self, *, requests_arrive: bool = False) -> None:
        """Today's connections stay open but deliver nothing back. New ones work."""
        for link in list(self._links):
            link.replies_lost, link.requests_lost = True, not requests_arrive

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                link = Link(self._listener.accept()[0], socket.socket())
                self._links.append(link)
                with contextlib.suppress(OSError):
                    if self._open and link.server.connect_ex(self._target) == 0:
                        self._start(link)
                        continue
                link.close()

    def _start(self, link: Link) -> None:
        def forward(source: socket.socket, sink: socket.socket, lost: Callable[[], bool]) -> None:
            with contextlib.suppress(OSError):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := source.recv(1 << 16):
                    if not lost():
                        sink.sendall(data)
            if not link.replies_lost:
                link.close()

        outward = (link.client, link.server, lambda: link.requests_lost)
        back = (link.server, link.client, lambda: link.replies_lost)
        for direction in (outward, back):
            threading.Thread(target=forward, args=direction, daemon=True).start()
