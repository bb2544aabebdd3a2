"""Puts a refusal, which is written for a program's author, into the words of someone at a page."""

import re
from dataclasses import dataclass

from taskward.domain.content import WHOLE
from taskward.domain.refusals import Refusal
from taskward.wire import Code, FieldError

_BY_CODE = {
    Code.UNAVAILABLE: "The server is busy or restarting. Look at how things stand, and then try again.",
    Code.RATE_LIMITED: "The server has had too many requests from you. Try again in a moment.",
    Code.TOO_LARGE: "That is more text than the server takes. Shorten it.",
    Code.PROOF_REQUIRED: "Nothing shows that the agent has stopped. Check that it has, and tick the box.",
    Code.FENCED: "That has already ended, so nothing was done.",
}
# The validator's messages, and what continues a sentence after the field's label in their place.
_BY_MESSAGE = {
    r"is required|should match pattern '\\S'|should have at least 1 character": "can't be blank",
    r"should have at most (\d+) characters": r"is too long: the most is \1 characters",
    r"should have at least 1 item.*": "must have at least one choice",
    r"should have at most (\d+) items.*": r"can have at most \1 choices",
    r"should be a (valid|finite) number.*": "must be a number",
    r"should be a valid integer.*": "must be a whole number",
    r"should be greater than or equal to (.*)": r"must be at least \1",
    r"should be less than or equal to (.*)": r"must be at most \1",
    r"should be greater than (.*)": r"must be more than \1",
    r"should be '.*|is not a state.*": "is not one of the choices",
    r"is not a name; use 1 to (\d+) .*": (
        r"must start with a letter or digit, and can have up to \1 letters, digits and the signs . _ - + @ : "
        "but no spaces"
    ),
    r"should match pattern.*": "holds a character that it can't have",
    r"holds a control character.*": "holds an invisible character, such as a tab. Remove it",
}
_SENTENCES = {
    "says nothing to do": "Say what is to be done.",
    "has its `coordinator` among": "The coordinator can't also be a member.",
    "is not one that this list gave": "This link points to a place that the list does not have.",
}
_NAMES = {
    "q": "search",
    "to": "recipient",
    "body": "text",
    "sure": "confirmation",
    WHOLE: "form",
    "everySeconds": "interval",
}


@dataclass(frozen=True)
class Fault:
    """With a field, `words` continue a sentence that starts with its label, or else with `name`."""

    words: str
    field: str = ""

    @property
    def name(self) -> str:
        return f"The {_plain_name(self.field)}"


def of(refusal: Refusal) -> list[Fault]:
    if refusal.errors:
        return list(dict.fromkeys(map(_of_field, refusal.errors)))
    if refusal.code in _BY_CODE:
        return [Fault(_BY_CODE[refusal.code])]
    if missing := re.fullmatch(
        r"There is no (.+?) `(.*)` that you may see\. Check the name\.", refusal.detail
    ):
        return [Fault(f"There is no {missing[1]} “{missing[2]}”. It may be mistyped, or have been removed.")]
    if named := re.match(r"`(?:task\.)?(\w+)(?:\.\d+)?` (names .*)", refusal.detail):
        return [Fault(plain(named[2]), named[1])]
    return [Fault(plain(refusal.detail))]


def _of_field(error: FieldError) -> Fault:
    # A schedule's form has the fields of its task or run beside its own.
    field = re.sub(r"^(task|run)\.", "", error.field).partition(".")[0]
    for start, sentence in _SENTENCES.items():
        if error.message.startswith(start):
            return Fault(sentence)
    for pattern, words in _BY_MESSAGE.items():
        if found := re.fullmatch(pattern, error.message):
            return Fault(f"{found.expand(words)}.", field)
    return Fault(f"{plain(error.message)}.", field)


def _plain_name(field: str) -> str:
    return _NAMES.get(field) or re.sub("([A-Z])", r" \1", re.sub("(Id|Usd)$", "", field)).lower()


def plain(text: str) -> str:
    """Names go in quotation marks, and the fields and states of the API become words."""
    text = re.sub(r"`([a-z]+(?:[A-Z][a-z]+)+)`", lambda found: f"the {_plain_name(found[1])}", text)
    text = re.sub(r"(?<![`\w])Cancell?ed\b", "cancelled", text).replace(
        "InputRequired", "waiting for an answer"
    )
    return re.sub(r"`([^`]*)`", r"“\1”", text)
