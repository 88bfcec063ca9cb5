"""Every example of the manual, as far as it can run on this machine."""

import pytest
from support.manual import checks
from support.manual.pages import PAGES, blocks_of, name_of
from support.manual.reader import follow

WITH_EXAMPLES = [page for page in PAGES if blocks_of(page)]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_examples_are_well_formed(page):
    for block in blocks_of(page):
        try:
            checks.check(block)
        except Exception as error:
            error.add_note(f"in the example at {block.place}")
            raise


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_a_reader_can_follow_the_page(page, tmp_path):
    follow(page, tmp_path)
