"""Which columns are taken for prose."""

import random
import uuid

import pyarrow as pa
import pytest

from shardline.features.prose import is_prose

ENGLISH = "the parcel came late and it was not what I had ordered so please send another one today".split()  # noqa: SIM905
ARABIC = "وصل الطرد متأخرا ولم يكن ما طلبته لذلك أرسلوا غيره اليوم".split()  # noqa: SIM905
NAMES = "Anna Boris Chen Dara Emil Farah Garcia Haddad Ito Jones Kumar Lopez Meyer Novak Okafor Petrov".split()  # noqa: SIM905


def words(draw, choices, fewest, most, between=" "):
    return between.join(draw.choices(choices, k=draw.randint(fewest, most)))


PROSE = {
    "sentences": lambda draw: words(draw, ENGLISH, 4, 20).capitalize() + ".",
    "short requests": lambda draw: words(draw, ENGLISH, 2, 5),
    "headlines": lambda draw: words(draw, ENGLISH, 4, 9).title(),
    "capitals": lambda draw: words(draw, ENGLISH, 4, 12).upper(),
    "tweets": lambda draw: f"@user{draw.randrange(99)} {words(draw, ENGLISH, 4, 12)} #late https://example.com/a",
    "mostly missing": lambda draw: words(draw, ENGLISH, 4, 12) if draw.random() < 0.1 else None,
    "Arabic": lambda draw: words(draw, ARABIC, 3, 9),
    "Chinese": lambda draw: words(draw, "送餐很快味道不错下次还来。", 8, 30, between=""),
    "Thai": lambda draw: words(draw, ["อาหาร", "อร่อย", "มาก", "ส่ง", "ช้า"], 5, 12, between=""),
}
OTHERS = {
    "identifiers": lambda draw: str(uuid.UUID(int=draw.getrandbits(128))),
    "codes": lambda draw: f"AB {draw.randrange(999)} X{draw.randrange(99)} {draw.randrange(9)} K-{draw.randrange(9)}",
    "names": lambda draw: words(draw, NAMES, 2, 3),
    "names with titles": lambda draw: f"{draw.choice(NAMES)}, Mr. {words(draw, NAMES, 1, 3)}",
    "Chinese names": lambda draw: words(draw, "王李张刘陈伟芳娜敏静", 2, 3, between=""),
    "addresses": lambda draw: f"{draw.randrange(999)} {draw.choice(NAMES)} Street, {draw.choice(NAMES)}, IL 62704",
    "URLs": lambda draw: f"https://example.com/{words(draw, ENGLISH, 3, 8, between='/')}",
    "mail addresses": lambda draw: f"{words(draw, ENGLISH, 2, 3, between='.')}@example.com",
    "a few long categories": lambda draw: " ".join(ENGLISH[draw.randrange(8) :]),
    "numbers": lambda draw: draw.random(),
    "nothing": lambda draw: "",
}


@pytest.mark.parametrize("kind", PROSE | OTHERS)
def test_prose_is_told_from_other_text(kind):
    draw = random.Random(0)
    column = pa.chunked_array([[(PROSE | OTHERS)[kind](draw) for _ in range(600)]])
    assert is_prose(column) == (kind in PROSE)
