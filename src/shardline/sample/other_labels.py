"""Tables whose label is a number, several classes, or a grade within a group."""

import numpy as np
import pyarrow as pa

from shardline.sample.draws import happens, yes_or_no

_HOURS_OF_CARRIER = {"courier": 8, "freight": 40, "post": 24}
_COMPLAINTS = {
    "billing": ["I was charged twice", "The invoice has the wrong sum", "My refund has not arrived"],
    "delivery": ["The parcel is a week late", "It went to the wrong address", "The courier never rang"],
    "quality": ["The seam came apart", "The screen is cracked", "It stopped working on the first day"],
}
_OPENINGS = ["Hello.", "Dear shop.", "Good morning.", "Hi there!"]
_CALM_ENDINGS = ["There is no hurry.", "Thanks for your help.", "Let me know when you can."]
_URGENT_ENDINGS = ["Please call me today!", "I need an answer at once.", "This is my third message!"]


def deliveries(random: np.random.Generator, count: int = 5000) -> pa.Table:
    """How many hours each parcel took. Longer trips vary more."""
    carrier = random.choice(list(_HOURS_OF_CARRIER), count)
    distance = random.integers(5, 900, count)
    weight = random.lognormal(0.5, 0.8, count).round(1)
    usual_hours = np.array([_HOURS_OF_CARRIER[name] for name in carrier]) + distance / 25 + weight
    hours = usual_hours * random.lognormal(0, 0.15, count)
    return pa.table({"carrier": carrier, "distance_km": distance, "weight_kg": weight, "hours": hours.round(1)})


def tickets(random: np.random.Generator, count: int = 3000) -> pa.Table:
    """Messages to the shop, each with one or two topics. The ending hints at whether it is urgent."""
    sounds_urgent = random.random(count) < 0.3
    messages = []
    topics = []
    for row in range(count):
        about = sorted(random.choice(list(_COMPLAINTS), random.integers(1, 3), replace=False))
        complaints = [f"{random.choice(_COMPLAINTS[topic])}." for topic in about]
        ending = random.choice(_URGENT_ENDINGS if sounds_urgent[row] else _CALM_ENDINGS)
        order = f"This is about order {random.integers(1, 24000)}."
        messages.append(" ".join([random.choice(_OPENINGS), order, *complaints, ending]))
        topics.append("|".join(about))
    urgent = happens(random, np.where(sounds_urgent, 2, -2))
    return pa.table({"message": messages, "topics": topics, "urgent": yes_or_no(urgent)})


def searches(random: np.random.Generator, queries: int = 1000, results: int = 8) -> pa.Table:
    """The results of each search, with a relevance from 0 to 3."""
    count = queries * results
    title_match = random.random(count).round(2)
    stars = random.uniform(2, 5, count).round(1)
    price = random.lognormal(3.5, 0.7, count).round(2)
    appeal = random.normal(3 * title_match + 0.5 * stars - 0.3 * np.log(price), 0.5)
    relevance = np.digitize(appeal, np.quantile(appeal, [0.5, 0.75, 0.9]))
    query_id = np.repeat(np.arange(1, queries + 1), results)
    return pa.table(
        {"query_id": query_id, "title_match": title_match, "stars": stars, "price": price, "relevance": relevance}
    )
