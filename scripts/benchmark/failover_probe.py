"""Times confirms through a fault: `failover_probe.py QUEUE_ARGUMENTS_AS_JSON URL OTHER_URL...`.

It declares queues through every node, so that each leads some, and publishes to each through the first node,
one message at a time. It prints a line once all confirm. It then reads a time of the monotonic clock, goes on
until every queue has confirmed a message sent after that, and prints each queue's times of send and confirm.
"""

import json
import math
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pika
import pika.exceptions

QUEUES_PER_NODE = 3
PAUSE_SECONDS = 0.005
PATIENCE_SECONDS = 120

arguments, *urls = sys.argv[1:]
queues = {f"failover-{os.getpid()}-{n}": url for n, url in enumerate(urls * QUEUES_PER_NODE)}
flowing = threading.Barrier(len(queues) + 1, timeout=PATIENCE_SECONDS)
until = math.inf


def publish(queue: str) -> list[tuple[float, float]]:
    times: list[tuple[float, float]] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    with pika.BlockingConnection(pika.URLParameters(urls[0])) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        while not times or times[-1][0] < until:
            if (sent := time.monotonic()) > deadline:
                raise TimeoutError(queue)
            try:
                channel.basic_publish(
                    "", queue, b"ping", pika.BasicProperties(delivery_mode=2), mandatory=True
                )
            except pika.exceptions.NackError:
                continue
            times.append((sent, time.monotonic()))
            if len(times) == 1:
                flowing.wait()
            time.sleep(PAUSE_SECONDS)
    return times


for name, url in queues.items():
    with pika.BlockingConnection(pika.URLParameters(url)) as declarer:
        declarer.channel().queue_declare(name, durable=True, arguments=json.loads(arguments))
with ThreadPoolExecutor(len(queues)) as pool:
    results = pool.map(publish, queues)
    flowing.wait()
    print(flush=True)
    until = float(sys.stdin.readline() or 0)
    print(json.dumps(list(results)))
