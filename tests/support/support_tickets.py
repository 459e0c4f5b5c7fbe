"""Generated support tickets on three known topics."""

from itertools import product

import numpy as np

_OPENINGS = ["", "Hello, ", "Please help: ", "Hi there. ", "Urgent! "]
_TOPICS = [
    (
        ["my parcel", "the parcel I ordered", "our parcel"],
        ["has not arrived", "is late for delivery", "was lost in delivery"],
    ),
    (
        ["I forgot my password", "my password is rejected", "the password reset fails"],
        ["and I cannot log in", "at login", "so my account is locked"],
    ),
    (
        ["I want a refund", "where is my refund", "send me a refund"],
        ["for the double charge", "of the money I paid", "for this invoice"],
    ),
]

TICKETS = [
    f"{opening}{subject} {predicate}"
    for subjects, predicates in _TOPICS
    for opening, subject, predicate in product(_OPENINGS, subjects, predicates)
]
TICKET_TOPICS = np.repeat(np.arange(3), len(TICKETS) // 3)
