"""A worker that rejects the jobs it cannot do, and a dead-letter queue that keeps them."""

import os
from itertools import islice

import pika

JOBS = ["4", "five", "6"]

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    channel.queue_declare("jobs.failed")
    dead_letters = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs.failed"}
    channel.queue_declare("jobs", arguments=dead_letters)

    for job in JOBS:
        channel.basic_publish("", "jobs", job)

    channel.basic_qos(prefetch_count=1)
    for method, _, body in islice(channel.consume("jobs"), len(JOBS)):
        assert method and method.delivery_tag and body
        job = body.decode()
        try:
            print(f"{job} squared is {int(job) ** 2}")
        except ValueError:
            print(f"{job} is not a number: rejected")
            channel.basic_reject(method.delivery_tag, requeue=False)
        else:
            channel.basic_ack(method.delivery_tag)
    channel.cancel()

    method, properties, body = next(channel.consume("jobs.failed"))
    assert method and method.delivery_tag and properties and properties.headers and body
    death = properties.headers["x-death"][0]
    print(f"{body.decode()} is in jobs.failed: {death['reason']} from {death['queue']}")
    channel.basic_ack(method.delivery_tag)
