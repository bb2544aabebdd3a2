"""Finds a runner's secrets, and masks them in text, whole or in pieces."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from taskward.variables import unwrapped

MASK = "[masked]"

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN)|_PWD)(_|\d|$)"
)
# These say where a secret is, or how it is used.
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|TYPE|METHOD|MODE|NAME|TTL|TTL_MS)$|^GIT_CONFIG_KEY_")
_SETTINGS = {"enabled", "disabled", "default", "required", "optional"}
_SHORTEST = 6
# A line of a longer secret, or the start of one, is masked from this length.
_SHORTEST_PART = 8
# A collector's headers also hold plain words, such as `Bearer` or the name of a project.
_SHORTEST_HEADER_KEY = 16
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_TOKEN = re.compile(r"tw_[A-Za-z0-9_-]{43}")
_TOKEN_LENGTH = 46
_TOKEN_START = re.compile(r"t(w(_[A-Za-z0-9_-]{0,42})?)?\Z")


def secrets_in(environment: Mapping[str, str]) -> Iterator[str]:
    """The values of variables whose names say that they are secrets, and the password of any URL."""
    from taskward.notifications import urls  # Imported late, since `--help` loads this module.

    yield from urls.of_all_workspaces(environment)
    for name, value in environment.items():
        if _SECRET_NAME.search(name.upper()) and not _ABOUT_A_SECRET.search(name.upper()):
            yield value
        if name.startswith("OTEL_EXPORTER_") and name.endswith("_HEADERS"):
            yield from _keys_in(value)
        yield from _URL_PASSWORD.findall(value)


def _keys_in(headers: str) -> Iterator[str]:
    """The long words in the values of `name=value,name=value`, both as written and as sent."""
    for header in unwrapped(headers).split(","):
        value = header.partition("=")[2]
        yield from (word for word in f"{value} {unquote(value)}".split() if len(word) >= _SHORTEST_HEADER_KEY)


class Secrets:
    """Each secret, in each form in which it is likely to be printed. Any Taskward token is one too."""

    def __init__(self) -> None:
        self._forms: set[str] = set()
        self.longest = _TOKEN_LENGTH

    def add(self, value: str) -> None:
        # As it will look once a log has been decoded.
        value = os.fsencode(value).decode(errors="replace").strip()
        if len(value) < _SHORTEST or value.lower() in _SETTINGS or value in self._forms:
            return
        # A program may indent or number the lines, or end them otherwise.
        lines = (line.strip() for line in value.splitlines())
        forms = {value, *(line for line in lines if len(line) >= _SHORTEST_PART)}
        # Twice, because a tool's input is JSON that may hold JSON.
        for _ in range(2):
            forms |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)}
        self._forms |= forms
        self.longest = max(self.longest, *map(len, forms))

    def mask(self, text: str) -> str:
        return _masked(text, self.spans(text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the text has secrets, in order. Those that overlap make one span."""
        found = [token.span() for token in _TOKEN.finditer(text)]
        for form in self._forms:
            end = 0
            while (start := text.find(form, end)) >= 0:
                found.append((start, end := start + len(form)))
        merged: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def unfinished_from(self, text: str) -> int:
        """Where the text's end may be the start of a secret, or else its length."""
        token = _TOKEN_START.search(text, max(0, len(text) - _TOKEN_LENGTH))
        earliest = token.start() if token else len(text)
        for form in self._forms:
            start = max(0, len(text) - len(form) + 1)
            while (start := text.find(form[0], start, earliest)) >= 0:
                if form.startswith(text[start:]):
                    earliest = start
                start += 1
        return earliest


def masked(text: str) -> str:
    """Without this process's secrets, for text that ends up in a commit, a report or on a screen."""
    secrets = Secrets()
    for value in secrets_in(os.environ):
        secrets.add(value)
    return secrets.mask(text)


class MaskedStream:
    """Takes text in pieces, and holds back an end that the next piece could make into a secret."""

    def __init__(self, secrets: Secrets, *, after_gap: bool = False) -> None:
        self._secrets = secrets
        self._held = ""
        # After a gap, the text may begin with the rest of a secret, which nothing would match.
        self._to_drop = secrets.longest if after_gap else 0

    def feed(self, piece: str) -> str:
        text = self._held + piece
        spans, keep_from = self._secrets.spans(text), self._secrets.unfinished_from(text)
        for start, end in spans:
            if start < keep_from < end:
                # Secrets that overlap without end must not be held for ever.
                keep_from = start if end - start <= 2 * self._secrets.longest else end
        self._held = text[keep_from:]
        return self._release(text[:keep_from], [span for span in spans if span[1] <= keep_from])

    def end(self) -> str:
        """What was held back. The command may have been stopped in the middle of a secret."""
        held, self._held = self._held, ""
        return self._release(
            held, [(0, len(held))] if len(held) >= _SHORTEST_PART else self._secrets.spans(held)
        )

    def _release(self, text: str, spans: list[tuple[int, int]]) -> str:
        dropped = min(self._to_drop, len(text))
        self._to_drop -= dropped
        later = [(max(0, start - dropped), end - dropped) for start, end in spans if end > dropped]
        return _masked(text[dropped:], later)


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return MASK.join(text[start:end] for start, end in zip(starts, ends, strict=True))
