"""The fixed parts of the files that are written beside a library."""

from pathlib import Path


def template(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
