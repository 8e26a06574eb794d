"""A connection that sends what it is told to, and hides nothing that the broker says."""

import socket
from dataclasses import dataclass, field
from typing import Any

from pika import frame, spec

PATIENCE_SECONDS = 30
CAPABILITIES = {"consumer_cancel_notify": True, "basic.nack": True, "publisher_confirms": True}

Fields = dict[str, Any]


@dataclass(frozen=True)
class Method:
    """A method by its name in `pika.spec`, such as `Basic.Publish`, with its content if it has any."""

    name: str
    fields: Fields = field(default_factory=dict)
    properties: Fields | None = None
    body: bytes = b""

    def __str__(self) -> str:
        content = "" if self.properties is None else f" {self.properties} {self.body[:24]!r}"
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.fields.items())}){content}"

    def encode(self, channel: int) -> bytes:
        group, name = self.name.split(".")
        frames: list[Any] = [frame.Method(channel, getattr(getattr(spec, group), name)(**self.fields))]
        if self.properties is not None:
            frames.append(frame.Header(channel, len(self.body), spec.BasicProperties(**self.properties)))
            frames += [frame.Body(channel, self.body)] if self.body else []
        return b"".join(part.marshal() for part in frames)


def method(name: str, **fields: object) -> Method:
    return Method(name, fields)


class Wire:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self._socket.sendall(b"AMQP\0\0\x09\x01")
        login = {"client_properties": {"capabilities": CAPABILITIES}, "response": "\0guest\0guest"}
        self.receive()
        self.send(0, Method("Connection.StartOk", login))
        self.receive()
        self.send(0, method("Connection.TuneOk", channel_max=100, frame_max=131072))
        self.send(0, method("Connection.Open"))
        self.receive()

    def send(self, channel: int, *methods: Method) -> None:
        self._socket.sendall(b"".join(each.encode(channel) for each in methods))

    def receive(self) -> tuple[int, Method]:
        first = self._frame()
        name, fields = first.method.NAME, vars(first.method)
        if not spec.has_content(first.method.INDEX):
            return first.channel_number, Method(name, fields)
        header, body = self._frame(), b""
        while len(body) < header.body_size:
            body += self._frame().fragment
        properties = {key: value for key, value in vars(header.properties).items() if value is not None}
        return first.channel_number, Method(name, fields, properties, body)

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def _frame(self) -> Any:  # noqa: ANN401 (pika's frames share no fields)
        start = self._input.read(7)
        if len(start) < 7:
            raise ConnectionError("the broker hung up without connection.close")
        return frame.decode_frame(start + self._input.read(int.from_bytes(start[3:]) + 1))[1]
