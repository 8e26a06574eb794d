"""Load from a real client library: `pika_load.py URL SECONDS QUEUE_ARGUMENTS_AS_JSON`.

It does what most applications do: waits for each confirm, and then consumes with an ack for each message.
The report has the fields of `leveret perf --json` that the benchmark reads.
"""

import json
import os
import sys
import time

import pika

url, duration, arguments = sys.argv[1:]
queue = f"pika-{os.getpid()}"
with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.queue_declare(queue, durable=True, arguments=json.loads(arguments))
    channel.confirm_delivery()
    channel.basic_qos(prefetch_count=1000)
    persistent = pika.BasicProperties(delivery_mode=2)

    start, cpu_at_start, total = time.time(), time.process_time(), 0
    while total == 0 or time.time() < start + float(duration):
        channel.basic_publish("", queue, os.urandom(1024), persistent)
        total += 1
    deliveries = channel.consume(queue, inactivity_timeout=15)
    for _ in range(total):
        method = next(deliveries)[0]
        if method is None or method.delivery_tag is None:
            sys.exit("a confirmed message did not arrive")
        channel.basic_ack(method.delivery_tag)
    seconds, cpu = time.time() - start, {"seconds": time.process_time() - cpu_at_start}

    channel.cancel()
    channel.queue_delete(queue)
print(
    json.dumps({"started_at": start, "seconds": seconds, "total": total, "rate": total / seconds, "cpu": cpu})
)
