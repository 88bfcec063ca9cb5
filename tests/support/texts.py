"""Made-up support tickets, whose words tell their topic."""

import numpy as np
import pyarrow as pa

_LETTERS = list("abcdefghijklmnopqrstuvwxyz")
_WORDS = 400
_WORDS_OF_TOPIC = 12


def tickets(rows=1500, topics=6, seed=0):
    """A quarter of a text's words belong to its topic. `size` adds to `cost`, and tells nothing of the topic."""
    letters = np.random.default_rng(0).choice(_LETTERS, (_WORDS, 6))
    words = np.array(["".join(word) for word in letters])
    random = np.random.default_rng(seed)
    topic = random.integers(topics, size=rows)
    texts = []
    for own in topic:
        count = random.integers(4, 12)
        telling = (own * _WORDS_OF_TOPIC + random.integers(_WORDS_OF_TOPIC, size=count)) % _WORDS
        chosen = np.where(random.random(count) < 0.25, telling, random.integers(_WORDS, size=count))
        texts.append(" ".join(words[chosen]).capitalize() + random.choice([".", "!", "?", ""]))
    size = random.normal(size=rows)
    return pa.table(
        {
            "remarks": pa.array(texts, mask=random.random(rows) < 0.02),
            "size": size,
            "topic": [f"topic {own}" for own in topic],
            "cost": 100 + 10 * (topic % 2) + 3 * size,
            "part": np.resize(["train"] * 3 + ["validation", "test"], rows),
        }
    )
