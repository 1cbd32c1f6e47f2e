"""A terminal's escape codes, which can stand anywhere between a label and its secret."""

from launchlink.model.secrets.patterns import pattern

_ESCAPE = r"(?:\x1b|\\{1,4}(?:x1[bB]|u001[bB]|033))"  # Also as a repr or JSON spells it.
_CODE = pattern(
    rf"(?:{_ESCAPE}\[|\x9b)[0-?]{{0,64}}[@-~]"  # A colour, or a move of the cursor.
    r"|\x1b\][^\x07\x1b]{0,2048}(?:\x07|\x1b\\)"  # A link or a title.
    r"|\x1b(?:[()][0-Z])?"
)


def without_colours(text: str) -> str:
    return _CODE.sub("", text)
