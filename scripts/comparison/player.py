"""Plays methods against one broker, and keeps what its clients see."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from comparison.differences import comparable
from comparison.steps import CLIENTS, DEAD_LETTER_EXCHANGE, EXCHANGES, QUEUES
from comparison.wire import Method, Wire, method

# A request that changes nothing, and whose answer shows that the channel has dealt with all before it.
PING = method("Channel.Flow", active=True)
PROBE_CHANNEL = 10
LOCKED = 405

# What was seen, by where it was seen. Order counts only within an entry.
View = dict[str, list[Method]]


@dataclass
class _Channel:
    held: list[int] = field(default_factory=list)
    no_ack: bool = False
    consumer_no_ack: bool = False
    cancels: int = 0


class Player:
    def __init__(self, port: int) -> None:
        self._port = port
        self._wires: dict[int, Wire] = {}
        self._channels: dict[tuple[int, int], _Channel] = {}
        self._seen: View = defaultdict(list)

    def play(self, client: int, request: Method) -> None:
        self._seen.clear()
        connection, number = CLIENTS[client]
        # Leveret refuses every unbind of another connection's queue; RabbitMQ, only if the binding is there.
        if request.name == "Queue.Unbind" and self._is_locked(connection, request.fields["queue"]):
            return
        channel = self._open(connection, number)
        channel.no_ack = request.fields.get("no_ack", False)
        if "delivery_tag" in request.fields:
            tag = request.fields["delivery_tag"]
            if tag < 0:
                if not channel.held:
                    return
                tag = channel.held[(-tag - 1) % len(channel.held)]
            first = 0 if request.fields.get("multiple") else tag
            channel.held = [held for held in channel.held if tag and not first <= held <= tag]
            request = replace(request, fields=request.fields | {"delivery_tag": tag})
        if "consumer_tag" in request.fields:
            # RabbitMQ credits a consumer for the acks of an earlier one with the same tag.
            request = replace(request, fields=request.fields | {"consumer_tag": f"worker-{channel.cancels}"})
            channel.cancels += request.name == "Basic.Cancel"
        if request.name == "Basic.Recover":
            channel.held.clear()

        if request.name in ("Basic.Publish", "Basic.Ack", "Basic.Nack", "Basic.Reject"):
            self._wires[connection].send(number, request)
        else:
            answer = self._call(connection, 0 if request.name == "Connection.Close" else number, request)
            if not answer.name.endswith(".Close"):
                self._note(connection, number, answer)

    def look(self) -> View:
        """What has arrived since the last method was played, and the state of every queue."""
        for connection, number in CLIENTS:
            if (connection, number) in self._channels:
                self._call(connection, number, PING)
        queues = {f"queue {name}": [self._probe(name)] for name in QUEUES}
        return {place: list(seen) for place, seen in self._seen.items()} | queues

    def clear(self) -> None:
        """Leaves the broker as it was at first."""
        for queue in [*QUEUES, "bad"]:
            self._ask_owner(method("Queue.Delete", queue=queue))
        for exchange in [*EXCHANGES, DEAD_LETTER_EXCHANGE]:
            self._ask_owner(method("Exchange.Delete", exchange=exchange))
        for connection in list(self._wires):
            self._call(connection, 0, method("Connection.Close", reply_code=200, class_id=0, method_id=0))

    def _probe(self, queue: str) -> Method:
        return comparable(self._ask_owner(_inspect(queue)))

    def _is_locked(self, connection: int, queue: str) -> bool:
        return self._ask(connection, _inspect(queue)).fields.get("reply_code") == LOCKED

    def _ask_owner(self, request: Method) -> Method:
        answer = self._ask(0, request)
        return self._ask(1, request) if answer.fields.get("reply_code") == LOCKED else answer

    def _ask(self, connection: int, request: Method) -> Method:
        self._open(connection, PROBE_CHANNEL)
        return self._call(connection, PROBE_CHANNEL, request)

    def _open(self, connection: int, number: int) -> _Channel:
        if connection not in self._wires:
            self._wires[connection] = Wire(self._port)
        if (connection, number) not in self._channels:
            self._call(connection, number, method("Channel.Open"))
            self._channels[connection, number] = _Channel()
        return self._channels[connection, number]

    def _call(self, connection: int, number: int, request: Method) -> Method:
        """Returns the answer, or the close that came in its place."""
        wire = self._wires[connection]
        wire.send(number, request)
        while True:
            source, received = wire.receive()
            if received.name.endswith(".Close"):
                wire.send(source, method(f"{received.name}Ok"))
            is_answer = received.name.endswith(("Ok", "Empty"))
            if not is_answer:
                self._note(connection, source, received)
            if received.name.startswith("Connection.Close"):
                self._wires.pop(connection).close()
                self._channels = {key: kept for key, kept in self._channels.items() if key[0] != connection}
                return received
            if received.name.startswith("Channel.Close"):
                self._channels.pop((connection, source), None)
            if source == number and (is_answer or received.name == "Channel.Close"):
                return received

    def _note(self, connection: int, number: int, received: Method) -> None:
        if number == PROBE_CHANNEL:
            return
        if channel := self._channels.get((connection, number)):
            if received.name == "Basic.ConsumeOk":
                channel.consumer_no_ack = channel.no_ack
            no_ack = {"Basic.GetOk": channel.no_ack, "Basic.Deliver": channel.consumer_no_ack}
            if not no_ack.get(received.name, True):
                channel.held.append(received.fields["delivery_tag"])
        stream = "consumer" if received.name in ("Basic.Deliver", "Basic.Cancel") else "answers"
        self._seen[f"connection {connection}, channel {number}, {stream}"].append(comparable(received))


def _inspect(queue: str) -> Method:
    return method("Queue.Declare", queue=queue, passive=True)
