"""Close an order that is still unpaid two seconds after it was placed."""

import os
import time

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.confirm_delivery()  # A publish returns once a majority of nodes has stored it.
    channel.queue_declare("unpaid")

    for order in ["order-1", "order-2"]:
        timer = {"x-schedule-id": order, "x-deliver-at": int(time.time() * 1000) + 2000}
        channel.basic_publish("", "unpaid", order, pika.BasicProperties(headers=timer))

    channel.basic_publish("leveret.cancel", "order-1", "")  # order-1 is paid.

    method, _, body = next(channel.consume("unpaid"))
    assert method and method.delivery_tag and body
    print(body.decode(), "is unpaid: closed")
    channel.basic_ack(method.delivery_tag)
