"""A Celery application. Run as a program, it sends 200 tasks for an hour from now, then one for now."""

import os

from celery import Celery

app = Celery(broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(broker_transport_options={"confirm_publish": True})


def upper(text: str) -> str:
    return text.upper()


shout = app.task(name="shout")(upper)

if __name__ == "__main__":
    for _ in range(200):
        shout.apply_async(["later"], countdown=3600)
    print(shout.delay("now").get())
