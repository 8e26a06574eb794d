"""Turns a seed into steps.

The steps stay clear of what timing decides, and of what Leveret does differently on purpose:

- A channel has one consumer, and each channel's has its own priority, so a message has one place to go.
- Each queue that dead-letters has a grave of its own, so dead letters arrive in one order.
- A TTL is 0 or outlasts the test. RabbitMQ expires only the head of a queue, so no message has a TTL of 0.
- No dead letter goes to a queue that may refuse it: Leveret would keep it, and RabbitMQ would not.
- Nor does a commit, for the same reason. A transaction holds publishes or settlements, since Leveret applies
  the settlements first and RabbitMQ the publishes. Publishes are committed within their step, since Leveret
  routes them at the commit and RabbitMQ as they come.
- Under a global prefetch, a consumer starts on a channel that holds nothing: Leveret takes messages off
  the queue before the channel has room for them, and RabbitMQ charges earlier gets to the limit for good.
- A queue that drops its head has no consumer: Leveret would offer it a requeued message that RabbitMQ drops.
- A recover follows a cancel: Leveret frees a consumer's prefetch before it redelivers, and RabbitMQ after.
- Prefetch changes only while the channel has no consumer: Leveret lets a running one follow a raise.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

from comparison.wire import Fields, Method, method

T = TypeVar("T")

# Each client is a channel: its connection, and its number there.
CLIENTS = [(0, 1), (0, 2), (1, 1)]
WORK_QUEUES = ["a", "b", "c"]
QUEUES = [*WORK_QUEUES, "a.grave", "b.grave"]
EXCHANGES = ["x", "y", "z"]
DEAD_LETTER_EXCHANGE = "b.dead"
DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"
KINDS = ["direct", "fanout", "topic", "headers"]
KEYS = [*WORK_QUEUES, "", "a.b", "a.b.c", "a..c"]
PATTERNS = [*KEYS, "#", "#", "*", "a.*", "a.#", "#.c", "*.*.#"]
CANCEL = method("Basic.Cancel", consumer_tag="worker")

BAD_ARGUMENTS: list[Fields] = [
    {"x-message-ttl": -1},
    {"x-message-ttl": "1"},
    {"x-message-ttl": 2**50},
    {"x-expires": 0},
    {"x-expires": True},
    {"x-max-length": -1},
    {"x-max-length-bytes": "1"},
    {"x-max-priority": 256},
    {"x-max-priority": -1},
    {"x-overflow": "explode"},
    {"x-overflow": 1},
    {"x-dead-letter-exchange": 1},
    {"x-dead-letter-routing-key": "a"},
    {"x-single-active-consumer": "yes"},
    {"x-queue-type": "other"},
]
PROPERTIES: Fields = {
    "content_type": "text/plain",
    "content_encoding": "",
    "delivery_mode": 2,
    "correlation_id": "7",
    "reply_to": "c",
    "expiration": "600000",
    "message_id": "é",
    "timestamp": 1_700_000_000,
    "type": "order",
    "user_id": "guest",
    "app_id": "shop",
}
BAD_PROPERTIES: list[Fields] = [
    {"expiration": "soon"},
    {"expiration": "-1"},
    {"expiration": ""},
    {"user_id": "another"},
    {"headers": {"CC": "a"}},
    {"headers": {"BCC": 1}},
    {"reply_to": DIRECT_REPLY_TO},
]


@dataclass(frozen=True)
class Step:
    """Methods that one client sends. A `delivery_tag` of -N stands for the Nth of those that it holds."""

    client: int
    methods: list[Method]

    def __str__(self) -> str:
        return f"client {self.client}: {'; '.join(map(str, self.methods))}"


def generate(seed: int, count: int) -> list[Step]:
    author = _Author(seed)
    return author.opening() + [author.step() for _ in range(count)]


class _Author:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.client = 0
        self.published = 0
        self.declared: dict[str, Method] = {}
        self.bindings: list[Method] = []
        self.has_transactions = self.chance(0.5)
        modes = ["Confirm.Select", None, "Tx.Select" if self.has_transactions else "Confirm.Select"]
        self.modes = [self.one(*modes) for _ in CLIENTS]
        self.dropping = [name for name in WORK_QUEUES if self.chance(0.35)]
        self.is_global = [mode != "Tx.Select" and self.chance(0.25) for mode in self.modes]
        self.max_priorities = {
            name: self.some({"x-max-priority": self.one(1, 3)}, 0.3) for name in WORK_QUEUES
        }
        # Seeds differ in what they stress.
        usual = {
            self.publish: 24, self.get: 10, self.settle: 16, self.consume: 6, self.cancel: 2, self.qos: 2,
            self.recover: 2, self.mode: 3, self.end_transaction: 1, self.declare_queue: 3, self.purge: 1,
            self.delete_queue: 1, self.declare_exchange: 2, self.delete_exchange: 1, self.bind: 4,
            self.unbind: 2, self.close: 2,
        }  # fmt: skip
        self.weights: dict[Callable[[], list[Method]], float] = {
            action: weight * self.one(0.3, 1, 1, 3) for action, weight in usual.items()
        }

    def opening(self) -> list[Step]:
        back_to_a = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "a"}
        methods = [
            method("Queue.Declare", queue="a.grave", arguments=back_to_a),
            method("Queue.Declare", queue="b.grave"),
            method("Exchange.Declare", exchange=DEAD_LETTER_EXCHANGE, type="fanout"),
            method("Queue.Bind", queue="b.grave", exchange=DEAD_LETTER_EXCHANGE, routing_key=""),
        ]
        self.declared = {"a.grave": methods[0], "b.grave": methods[1]}
        self.declared |= {name: self.new_queue(name) for name in WORK_QUEUES}
        self.declared |= {name: self.new_exchange(name) for name in EXCHANGES}
        methods += [self.declared[name] for name in WORK_QUEUES + EXCHANGES]
        methods += [self.new_binding(WORK_QUEUES, EXCHANGES) for _ in range(6)]
        modes = [Step(client, [method(mode)]) for client, mode in enumerate(self.modes) if mode]
        return [Step(0, [each]) for each in methods] + modes

    def step(self) -> Step:
        self.client = self.random.randrange(len(CLIENTS))
        (action,) = self.random.choices(list(self.weights), list(self.weights.values()))
        return Step(self.client, action())

    def one(self, *choices: T) -> T:
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, fields: Fields, probability: float) -> Fields:
        return {key: value for key, value in fields.items() if self.chance(probability)}

    def queue(self) -> str:
        return "missing" if self.chance(0.02) else self.one(*QUEUES, *WORK_QUEUES)

    def exchange(self) -> str:
        return self.one("missing", "", "amq.topic") if self.chance(0.1) else self.one(*EXCHANGES)

    def new_queue(self, name: str) -> Method:
        refusals = [] if name == "a" or self.has_transactions else ["reject-publish", "reject-publish-dlx"]
        arguments: Fields = {
            "x-message-ttl": self.one(0, 600_000),
            "x-expires": 600_000,
            "unknown": self.one(1, 2),
        }
        arguments = self.some(arguments, 0.25) | self.max_priorities[name]
        limits = self.some(
            {"x-max-length": self.one(0, 1, 2, 3), "x-max-length-bytes": self.one(0, 8, 20)}, 0.6
        )
        if name in self.dropping:
            arguments |= limits | self.some({"x-overflow": "drop-head"}, 0.3)
        elif refusals and self.chance(0.5):
            arguments |= limits | {"x-overflow": self.one(*refusals)}
        if name == "a" and self.chance(0.8):
            arguments |= {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "a.grave"}
        if name == "b" and self.chance(0.8):
            arguments["x-dead-letter-exchange"] = DEAD_LETTER_EXCHANGE
        flags = {"durable": self.chance(0.3), "exclusive": self.chance(0.1), "auto_delete": self.chance(0.15)}
        return Method("Queue.Declare", {"queue": name, **flags, "arguments": arguments})

    def declare_queue(self) -> list[Method]:
        name = self.one(*WORK_QUEUES)
        return [
            self.one(
                self.declared[name],
                self.declared[name],
                self.new_queue(name),
                method("Queue.Declare", queue=self.queue(), passive=True),
                method("Queue.Declare", queue="bad", arguments=self.one(*BAD_ARGUMENTS)),
                self.one(self.new_queue(name), method("Queue.Declare", queue="amq.mine")),
            )
        ]

    def purge(self) -> list[Method]:
        return [method("Queue.Purge", queue=self.queue())]

    def delete_queue(self) -> list[Method]:
        name = self.queue()
        delete = method("Queue.Delete", queue=name, if_unused=self.chance(0.3), if_empty=self.chance(0.3))
        return [delete, self.declared[name]] if name in self.declared and self.chance(0.6) else [delete]

    def new_exchange(self, name: str) -> Method:
        arguments = self.some({"alternate-exchange": self.one(*EXCHANGES, "missing")}, 0.3)
        flags = {"durable": self.chance(0.3), "internal": self.chance(0.05), "auto_delete": self.chance(0.2)}
        return Method(
            "Exchange.Declare", {"exchange": name, "type": self.one(*KINDS), **flags, "arguments": arguments}
        )

    def declare_exchange(self) -> list[Method]:
        name = self.one(*EXCHANGES)
        odd = self.one(
            method("Exchange.Declare", exchange=name, type="no-such-type"),
            method("Exchange.Declare", exchange="bad", arguments={"alternate-exchange": 1}),
            method("Exchange.Declare", exchange=self.one("", "amq.mine", "amq.direct"), durable=True),
        )
        passive = method("Exchange.Declare", exchange=self.exchange(), passive=True)
        return [self.one(self.declared[name], self.new_exchange(name), passive, odd)]

    def delete_exchange(self) -> list[Method]:
        return [method("Exchange.Delete", exchange=self.exchange(), if_unused=self.chance(0.5))]

    def new_binding(self, queues: list[str], exchanges: list[str]) -> Method:
        match = self.one("all", "any", "all-with-x", "any-with-x")
        arguments = self.some({"x-match": match, "size": self.one(1, 2, None), "x-tint": "red"}, 0.4)
        fields: Fields = {"routing_key": self.one(*PATTERNS), "arguments": arguments}
        if self.chance(0.25):
            ends = {"source": self.one(*exchanges), "destination": self.one(*exchanges)}
            binding = Method("Exchange.Bind", ends | fields)
        else:
            ends = {"exchange": self.one(*exchanges), "queue": self.one(*queues)}
            binding = Method("Queue.Bind", ends | fields)
        self.bindings.append(binding)
        return binding

    def bind(self) -> list[Method]:
        return [self.new_binding([*WORK_QUEUES * 5, "missing"], [self.exchange() for _ in range(3)])]

    def unbind(self) -> list[Method]:
        binding = self.one(*self.bindings)
        return [Method(binding.name.replace("Bind", "Unbind"), binding.fields)]

    def publish(self) -> list[Method]:
        if not self.in_transaction():
            return [self.message()]
        messages = [self.message() for _ in range(self.one(1, 1, 3))]
        ending = self.one("Tx.Commit", "Tx.Commit", "Tx.Commit", "Tx.Rollback")
        return [method("Tx.Select"), method("Tx.Commit"), *messages, method(ending)]

    def message(self) -> Method:
        headers = {
            "size": self.one(1, 2, "1"),
            "x-tint": self.one("red", "blue"),
            "CC": [self.one(*KEYS) for _ in range(self.one(0, 1, 2))],
            "BCC": [self.one(*KEYS), self.one("c", 1)],
            "nested": {"list": [True, None, Decimal("1.5"), 2**40], "bytes": b"\xff"},
        }
        properties = self.some(PROPERTIES, 0.15)
        properties |= self.some({"headers": self.some(headers, 0.3), "priority": self.one(0, 1, 2, 9)}, 0.6)
        if self.chance(0.02):
            properties |= self.one(*BAD_PROPERTIES)
        exchange, key = self.one(("", self.one(*WORK_QUEUES)), (self.exchange(), self.one(*KEYS)))
        if properties.get("reply_to") == DIRECT_REPLY_TO:
            # Of two mistakes in one publish, the brokers need not name the same.
            exchange = ""
        self.published += 1
        body = f"m{self.published}".encode() * self.one(0, 1, 1, 1, 1, 3)
        fields = {"exchange": exchange, "routing_key": key, "mandatory": self.chance(0.4)}
        return Method("Basic.Publish", fields, properties, body)

    def get(self) -> list[Method]:
        return [method("Basic.Get", queue=self.queue(), no_ack=self.chance(0.15))]

    def consume(self) -> list[Method]:
        flags = {"no_ack": self.chance(0.15), "exclusive": self.chance(0.1)}
        while (queue := self.queue()) in self.dropping:
            pass
        fields = {"queue": queue, "consumer_tag": "worker", "arguments": {"x-priority": self.client}}
        consume = Method("Basic.Consume", fields | flags)
        if self.is_global[self.client]:
            return [*self.qos(), consume]
        return [consume] if self.chance(0.05) else [*self.one(self.cancel, self.qos)(), consume]

    def cancel(self) -> list[Method]:
        return [CANCEL]

    def qos(self) -> list[Method]:
        count = self.one(0, 1, 1, 2)
        qos = method("Basic.Qos", prefetch_count=count, global_qos=self.is_global[self.client])
        return (
            [CANCEL, method("Basic.Recover", requeue=True), qos]
            if self.is_global[self.client]
            else [CANCEL, qos]
        )

    def settle(self) -> list[Method]:
        tag = 999 if self.chance(0.02) else -self.one(1, 1, 2, 3)
        multiple, requeue = self.chance(0.3), self.chance(0.4)
        tag_or_all = 0 if multiple and self.chance(0.2) else tag
        settlement = self.one(
            method("Basic.Ack", delivery_tag=tag_or_all, multiple=multiple),
            method("Basic.Nack", delivery_tag=tag_or_all, multiple=multiple, requeue=requeue),
            method("Basic.Reject", delivery_tag=tag, requeue=requeue),
        )
        if not self.in_transaction():
            return [settlement]
        return [method("Tx.Select"), settlement, *(self.end_transaction() if self.chance(0.7) else [])]

    def recover(self) -> list[Method]:
        return [CANCEL, method("Basic.Recover", requeue=self.chance(0.95))]

    def mode(self) -> list[Method]:
        mode = self.modes[self.client] or "Confirm.Select"
        other = "Tx.Select" if mode == "Confirm.Select" else "Confirm.Select"
        return [method(mode), method(other)] if self.chance(0.1) else [method(mode)]

    def end_transaction(self) -> list[Method]:
        return [method(self.one("Tx.Commit", "Tx.Rollback"))]

    def in_transaction(self) -> bool:
        return self.modes[self.client] == "Tx.Select"

    def close(self) -> list[Method]:
        name = self.one("Channel.Close", "Channel.Close", "Connection.Close")
        return [method(name, reply_code=200, class_id=0, method_id=0)]
