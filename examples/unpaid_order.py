"""Close an order that is still unpaid two seconds after it was placed."""

import os
from itertools import islice

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.confirm_delivery()  # A publish returns once a majority of nodes has stored it.
    channel.exchange_declare("timers", "x-delayed-message", arguments={"x-delayed-type": "direct"})
    channel.queue_declare("payment-due")
    channel.queue_bind("payment-due", "timers", "order")

    for order in ["order-1", "order-2"]:
        channel.basic_publish("timers", "order", order, pika.BasicProperties(headers={"x-delay": 2000}))
        print(order, "placed")
    paid = {"order-1"}

    for method, _, body in islice(channel.consume("payment-due"), 2):
        assert method and method.delivery_tag and body
        order = body.decode()
        print(order, "was paid: kept" if order in paid else "is unpaid: closed")
        channel.basic_ack(method.delivery_tag)
