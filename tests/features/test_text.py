"""The op `text`: what it takes for a word, and that the three back ends agree on any string."""

# ruff: noqa: RUF001

import random
import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from shardline.errors import SettingError
from shardline.ops.text.cutting import UNSPACED_SCRIPTS
from shardline.testing.plans import assert_as_declared, assert_same, run_in_onnx, run_in_tensorflow

WORDS = [
    "good",
    "Bad",
    "FILM",
    "don't",
    "ılık",
    "İstanbul",
    "οδός",
    "café",
    "Straße",
    "привет",
    "مرحبا",
    "हिन्दी",
    "한국",
]
UNSPACED = ["好吃", "很慢", "ラーメン", "ภาษาไทย", "ລາວ", "ខ្មែរ", "မြန်မာ"]
BETWEEN = [*"     \t\n\r\x00\x0b\x85\xa0\u2003\u200b\u200d\u3000\u0301.,!?-/\\。´…", "😀", "❤️", "", "\r\n", "." * 40]


def drawn_texts(seed, count, words):
    """Known words in any case and normal form, among any characters of Unicode."""
    draw = random.Random(seed)

    def word():
        if draw.random() < 0.15:
            points = [draw.randrange(draw.choice([0x80, 0x3000, 0x20000, 0x110000])) for _ in range(3)]
            return "".join(chr(point) for point in points if not 0xD800 <= point <= 0xDFFF)
        cased = draw.choice([str, str.lower, str.upper, str.title, str.swapcase])(draw.choice(words))
        return unicodedata.normalize(draw.choice(["NFC", "NFD"]), cased)

    lengths = [draw.choice([0, 1, 3, 8, 60]) for _ in range(count)]
    return ["".join(draw.choice(BETWEEN) + word() for _ in range(length)) for length in lengths]


def table_of(texts):
    return pa.table({"x": pa.array(texts, pa.string())})


@pytest.fixture
def fitted(fit):
    return lambda texts, **settings: fit({"columns": {"x": [{"text": settings}]}}, table_of(texts), cuts=[1, 3])


def state_of(plan):
    return plan.nodes[-1].state


def terms_of(plan, text):
    names = [None, "<unknown>", *state_of(plan)["table"]["term"].to_pylist()]
    (ids,) = plan.transform(table_of([text]))["x"]
    return [names[id] for id in ids if id]


def test_words_and_pairs_are_counted_as_scikit_learn_counts_them(fitted):
    draw = random.Random(0)
    pieces = ["good", "Bad", "FILM", "film", "don't", "x2", "Привет", " ", " ", "\n", ", ", "!", "-", "😀", "\xa0"]
    texts = [" ".join("".join(draw.choices(pieces, k=3)) for _ in range(4)) for _ in range(200)]
    plan = fitted(texts)
    analyse = CountVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2)).build_analyzer()
    table = state_of(plan)["table"].to_pydict()
    counts = Counter(term for text in texts for term in analyse(text))
    kept = {term: count for term, count in counts.items() if count > 1 or " " not in term}
    assert dict(zip(table["term"], table["count"], strict=True)) == kept
    for text in texts[:20]:
        assert terms_of(plan, text) == [term for term in analyse(text) if term in kept]


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        ("good", "GOOD"),
        ("iPhone", "Iphone"),
        ("ılık", "ILIK"),
        ("istanbul", "İstanbul"),
        ("içim", "İÇİM"),
        ("οδός", "ΟΔΟΣ"),
        ("Straße", "STRASSE"),
        ("café", "CAFE\u0301"),
    ],
)
def test_a_word_is_known_in_spellings_that_were_never_seen(fitted, seen, unseen):
    plan = fitted([seen, seen])
    assert terms_of(plan, unseen) == terms_of(plan, seen) == state_of(plan)["table"]["term"].to_pylist()


def test_the_spellings_of_a_word_count_together(fitted):
    plan = fitted(["Good film", "gOOd FILM", "rare"], min_count=2)
    assert terms_of(plan, "(gOOd\u3000film) rare") == ["<unknown>", "good", "film", *["<unknown>"] * 2, "good film"]


def test_chinese_is_cut_into_characters_and_thai_gets_a_warning(fitted):
    chinese = fitted(["很好吃。", "不好吃。"])
    assert terms_of(chinese, "真好吃。") == ["<unknown>", "好", "吃", "。", "好 吃", "吃 。"]
    assert chinese.nodes[-1].op.warnings(state_of(chinese)) == []
    thai = fitted(["ภาษาไทย"] * 2)
    assert terms_of(thai, "ไทย") == ["ไ", "ท", "ย", "ไ ท", "ท ย"]
    (warning,) = thai.nodes[-1].op.warnings(state_of(thai))
    assert re.match("holds Thai, .* only letters and pairs of letters", warning)


def test_a_script_s_lead_bytes_begin_its_characters_and_no_others():
    characters = [chr(point) for point in range(0x800, 0xB000)]
    for script in UNSPACED_SCRIPTS.values():
        led = [character for character in characters if character.encode().startswith(script.lead_bytes)]
        assert led == [character for character in characters if script.first <= character <= script.last]


def test_a_long_text_is_cut_and_the_cut_is_told(fitted):
    plan = fitted(["a b c d e f", "a b c d e f", "a b c", None], max_words=3)
    assert terms_of(plan, "a  b\nc d" * 10_000) == ["a", "b", "c", "a b", "b c"]
    (notice,) = plan.nodes[-1].op.notices(state_of(plan))
    assert notice.startswith("is cut after 3 words and signs in 2 of its 3 train texts")


def test_the_vocabulary_is_bounded_and_the_same_for_any_partitioning(fit):
    table = table_of(drawn_texts(0, 200, WORDS))
    features = {"columns": {"x": [{"text": {"top_k": 20}}]}}
    whole = state_of(fit(features, table))
    assert whole == state_of(fit(features, table, cuts=[0, 1, 50, 51, 120]))
    assert 20 < len(whole["table"]) <= 40


def test_a_list_of_texts_is_refused(fit):
    with pytest.raises(SettingError, match="takes one text a row"):
        fit({"columns": {"x": ["text"]}}, pa.table({"x": [["a"], ["b"]]}))


@pytest.mark.parametrize(("words", "max_words"), [(WORDS, 256), (WORDS + UNSPACED, 20)], ids=["spaced", "unspaced"])
def test_the_back_ends_agree_on_any_string(fitted, words, max_words):
    plan = fitted(drawn_texts(1, 300, words), max_words=max_words)
    long = ["good " * 50_000, " " * 5000 + "good", "好" * 5000, "good,\n" * 5000]
    table = table_of([*drawn_texts(2, 1500, words), *long, None])
    expected = plan.transform(table)
    assert_as_declared(plan, expected, len(table))
    assert len(np.unique(expected["x"])) > 100
    assert_same(run_in_tensorflow(plan, table), expected)
    assert_same(run_in_onnx(plan, table), expected)


@pytest.mark.parametrize("texts", [[], ["", None, " \n"]], ids=["no rows", "no words"])
def test_a_batch_without_words_gives_padding(fitted, texts):
    plan = fitted(["a b", "a b"])
    padding = {"x": np.zeros((len(texts), 63), np.int64)}
    for run in (type(plan).transform, run_in_tensorflow, run_in_onnx):
        assert_same(run(plan, table_of(texts)), padding)
