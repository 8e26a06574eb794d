"""The workloads on which the two brokers are compared. Flags are those of `leveret perf`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    flags: str
    target: float | None = None
    """How many times better than RabbitMQ Leveret aims to be."""
    nodes: int = 3
    backlog: int = 0
    """If set, the row drains this many messages instead of publishing for a time."""
    bindings: int = 0
    consumer_node: int = 0
    by_latency: bool = False
    with_pika: bool = False


TABLE = [
    Row("1k", "1 KiB", "--size 1024", 8),
    Row("16b", "16 B", "--size 16", 30),
    Row("64k", "64 KiB, 64 in flight", "--size 65536 --in-flight 64", 1.2),
    Row("remote", "256 B, consumer on another node", "--size 256", 15, consumer_node=1),
    Row(
        "100-queues",
        "256 B, 100 queues, 4 publishers and 4 consumers",
        "--size 256 --queues 100 --publishers 4 --consumers 4",
        20,
    ),
    Row("each-confirm", "1 KiB, wait for each confirm", "--in-flight 1", 2),
    Row("prefetch-1", "1 KiB, drain with prefetch 1", "--prefetch 1", 1.5, backlog=4000),
    Row("latency", "p99 publish to delivery at 2,000/s", "--rate 2000", 3, by_latency=True),
    Row("drain", "256 B, drain a backlog of 200,000", "--size 256", 8, backlog=200_000),
    Row("dead-letter", "256 B, TTL then dead letter", "--size 256 --ttl 100", 20),
    Row("declare", "Declare queues one after another", "--workload declare", 8),
    Row("single-1k", "One node, 1 KiB, against a classic queue", "--size 1024", 12, nodes=1),
    Row("single-16b", "One node, 16 B, against a classic queue", "--size 16", 18, nodes=1),
]

WIDE = [
    Row("direct", "256 B, direct exchange, 1,000 bindings", "--size 256 --exchange direct", bindings=1000),
    Row("topic", "256 B, topic exchange, 1,000 bindings", "--size 256 --exchange topic", bindings=1000),
    Row("headers", "256 B, headers exchange, 100 bindings", "--size 256 --exchange headers", bindings=100),
    Row("fanout", "256 B, deliveries of a fan-out to 10 queues", "--size 256 --exchange fanout --queues 10"),
    Row("get", "256 B, drain with basic.get", "--size 256 --get", backlog=3000),
    Row("no-confirms", "256 B, no confirms", "--size 256 --in-flight 0"),
    Row("no-ack", "256 B, no-ack", "--size 256 --no-ack"),
    Row("prefetch-10", "256 B, 10 in flight, prefetch 10", "--size 256 --in-flight 10 --prefetch 10"),
    Row("8k", "8 KiB", "--size 8192"),
    Row("1m", "1 MiB, 8 in flight", "--size 1048576 --in-flight 8 --prefetch 8"),
    Row("50-publishers", "1 KiB, 50 publishers that wait for each confirm", "--publishers 50 --in-flight 1"),
    Row("50-consumers", "1 KiB, 50 consumers with prefetch 10", "--consumers 50 --prefetch 10"),
    Row(
        "connection-churn", "Open and close connections, 4 clients", "--workload connection-churn --clients 4"
    ),
    Row(
        "queue-churn", "Declare and delete temporary queues, 4 clients", "--workload queue-churn --clients 4"
    ),
    Row("pika", "1 KiB with pika: confirm each, then consume", "", with_pika=True),
    # RabbitMQ's quorum queues refuse x-max-priority.
    Row("priorities", "One node, 256 B, 10 priorities", "--size 256 --max-priority 9", nodes=1),
]
