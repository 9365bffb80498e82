"""Names come from binaries from anywhere. They must stay text in whatever shows them."""


def inert(text: str) -> str:
    """Spell out what is not printable: control characters, line breaks, direction marks, stray bytes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spell(char) for char in text)


def valid_unicode(text: str) -> str:
    """Spell out only the bytes of a file name that are not UTF-8, which strict JSON readers refuse."""
    if text.isascii():
        return text
    return "".join(_spell(char) if "\ud800" <= char <= "\udfff" else char for char in text)


def _spell(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) - 0xDC00:02x}"
    return char.encode("unicode_escape").decode()
