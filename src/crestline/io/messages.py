"""Formatting of values in messages."""

from collections.abc import Iterable


def quote_text(text: str, limit: int = 60) -> str:
    return f'"{text[:limit]}…"' if len(text) > limit else f'"{text}"'


def format_list(items: Iterable[object], limit: int = 12) -> str:
    texts = [str(item) for item in items]
    if len(texts) <= limit:
        return ", ".join(texts)
    return f"{', '.join(texts[: limit - 2])} and {len(texts) - limit + 2:,} more"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
