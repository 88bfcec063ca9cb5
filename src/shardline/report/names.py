"""The user's own names and values, shown so that each can be seen and told from the next."""

import re

from markupsafe import Markup

_LONGEST = 60
# They join the parts of an emoji, or part the letters of a Persian word.
_JOINER_IN_WORD = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])")
# Python calls these printable, but they draw nothing: Hangul's fillers and Braille's blank.
_BLANK_LETTER = re.compile("[\u115f\u1160\u3164\uffa0\u2800]")


def shown(text: str, longest: int = _LONGEST) -> Markup:
    """The text as HTML. A long one loses its middle, since long names often differ only at their ends.

    `bdi` keeps right-to-left text from drawing the figures beside it into its own order.
    """
    visible = _visible(text)
    if len(visible) <= longest:
        return Markup("<bdi>{}</bdi>").format(visible)
    half = longest // 2
    return Markup('<bdi title="{}">{}…{}</bdi>').format(visible, visible[:half], visible[-half:])


def _visible(text: str) -> str:
    """In quotes and with escapes, as messages write it, if a browser would hide any of it."""
    if _BLANK_LETTER.search(text):
        return ascii(text)
    has_hidden_spaces = text != " ".join(text.split())
    if not text or has_hidden_spaces or not _JOINER_IN_WORD.sub("", text).isprintable():
        return repr(text)
    return text
