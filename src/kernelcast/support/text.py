"""Bytes as text, however an editor, a shell or a spreadsheet saved it."""

import codecs
import json


def decode_text(content: bytes) -> str:
    """UTF-8, -16 or -32, told apart by a byte order mark or leading zeros; or else Windows-1252."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        return content.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
