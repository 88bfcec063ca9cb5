"""The report of a hundred columns with awkward names, in a wide window and in a narrow one."""

import numpy as np
import pandas as pd
import pytest
from support.browser import page_opener

import shardline

pytestmark = pytest.mark.slow

LONG = "a_very_long_name_with_no_spaces_" * 6
HEBREW = "מספר הלקוח"
NAMES = [
    f"{LONG}one",
    f"{LONG}two",
    HEBREW,
    "<img src=x>",
    "顧客の年齢と居住地域" * 3,
    "👩‍👧",
    " ",
    "\u200b",
    "a\u202eb",
]
CLIPPED = """[...document.querySelectorAll("body *:not(svg, svg *)")]
    .filter(element => element.clientWidth && element.scrollWidth > element.clientWidth + 1)
    .map(element => element.outerHTML.slice(0, 80))"""


def wide_frame(seed, rows=600):
    random = np.random.default_rng(seed)
    names = [*NAMES, *(f"column_{number}" for number in range(91))]
    frame = pd.DataFrame(random.normal(size=(rows, len(names))), columns=names)
    frame[HEBREW] = random.choice([HEBREW, " ", f"{LONG}one"], rows)
    frame["key"] = random.integers(0, 20, rows)
    classes = [f"a rather long class name {number}" for number in range(15)]
    frame["label"] = pd.qcut(frame[NAMES[0]] + random.normal(size=rows), len(classes), labels=classes)
    return frame


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    pipeline = {
        "name": "n" * 60,
        "root": str(folder),
        "params": {"note": LONG},
        "label": "label",
        "joins": {"j" * 40: {"source": pd.DataFrame({"key": range(20), LONG: range(20)}), "key": "key"}},
        "train": {"model": "gbdt", "options": {"n_estimators": 3, "num_leaves": 3}},
        "export": ["onnx"],
        "evaluate": {"slices": [HEBREW]},
        "gates": {"enforce": False},
        "publish": str(folder / "models"),
    }
    published = shardline.run({**pipeline, "source": wide_frame(0)})
    with pytest.raises(shardline.GateError) as refused:
        shardline.run({**pipeline, "gates": {}, "source": wide_frame(1).assign(column_90=99.0).drop(columns=NAMES[1])})
    return {"published": published.report, "refused": refused.value.report}


@pytest.fixture(scope="module")
def opened():
    with page_opener() as open_report:
        yield open_report


@pytest.mark.parametrize("width", [1400, 380])
@pytest.mark.parametrize("night", ["published", "refused"])
def test_nothing_is_clipped_and_every_section_has_a_link(reports, opened, night, width):
    page = opened(reports[night], width)
    assert page.evaluate(CLIPPED) == []
    targets = page.locator("nav a").evaluate_all("links => links.map(link => link.hash.slice(1))")
    assert targets == page.locator("h2").evaluate_all("titles => titles.map(title => title.id)")


def test_names_can_be_seen_and_told_apart(reports, opened):
    page = opened(reports["published"], 1400)
    names = page.locator("#profile td.name").all_inner_texts()
    assert len(set(names)) == len(names) == 103
    assert {"' '", r"'\u200b'", r"'a\u202eb'", "👩‍👧", "<img src=x>"} <= set(names)
    assert len(set(page.locator("#confusion th.name").all_inner_texts())) == 12
    assert "the 12 commonest of 15 classes" in page.inner_text("#confusion")

    # Unless it is isolated, a right-to-left value swaps places with its share.
    pair = page.locator("#profile .pair", has_text=HEBREW)
    assert pair.locator(".value").bounding_box()["x"] == pytest.approx(pair.bounding_box()["x"], abs=1)


def test_what_failed_comes_first(reports, opened):
    page = opened(reports["refused"], 380)
    assert page.inner_text(".checks > span >> nth=0") == "failed"
    assert page.inner_text("#profile td.name >> nth=0") == "column_90"
