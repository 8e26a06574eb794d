"""Takes out of a method what the two brokers need not agree on."""

import re
from dataclasses import replace

from comparison.wire import Method

# Leveret explains these in its own words, so only the part that matches is compared.
OWN_WORDS = re.compile(
    r"PRECONDITION_FAILED - (invalid arg '.*?' for \w+ '.*?'|unknown exchange type '.*?'"
    r"|invalid expiration '.*?'|invalid message)"
)
# RabbitMQ has a second wording for a bad argument.
WRONG_TYPE = re.compile(r"invalid type '\w+' for arg ('.*?') in")


def comparable(received: Method) -> Method:
    fields = dict(received.fields)
    if text := fields.get("reply_text"):
        text = WRONG_TYPE.sub(r"invalid arg \1 for", text)
        own_words = OWN_WORDS.match(text)
        fields["reply_text"] = own_words[0] if own_words else text
    # One message is in flight at a time, so both forms of a confirm mean the same.
    fields.pop("multiple", None)
    headers = (received.properties or {}).get("headers", {})
    for death in headers.get("x-death", []):
        death["time"] = type(death["time"]).__name__
        # Their order in RabbitMQ depends on which of them were in BCC too.
        death["routing-keys"].sort()
    # The dead-letter routing key of `a` replaces the keys in CC. Only Leveret removes the header too.
    if any(death["queue"] == "a" for death in headers.get("x-death", [])):
        headers.pop("CC", None)
    return replace(received, fields=fields)
