"""Tells an option from free text that begins with a dash, such as "- Read the parser" or "-1"."""

import re
from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand, TyperOption

_NAME = re.compile(r"--?[A-Za-z][A-Za-z0-9_-]*")


class Command(TyperCommand):
    """A command whose arguments may begin with a dash."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        takes_value = {
            name: not (option.is_flag or option.count)
            for option in self.get_params(ctx)
            if isinstance(option, TyperOption)
            for name in (*option.opts, *option.secondary_opts)
        }
        return super().parse_args(ctx, _options_first(args, takes_value))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer would show a hidden argument in the line of usage."""
        hidden = (each for each in self.get_params(ctx) if getattr(each, "hidden", False))
        left_out = {piece for each in hidden for piece in each.get_usage_pieces(ctx)}
        return [piece for piece in super().collect_usage_pieces(ctx) if piece not in left_out]


def _options_first(words: list[str], takes_value: Mapping[str, bool]) -> list[str]:
    """Moves the arguments behind a `--`, where the parser takes none of them for an option."""
    options: list[str] = []
    arguments: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            arguments += list(rest)
        elif _is_option(word, takes_value):
            options.append(word)
            if takes_value.get(word):
                if (value := next(rest, None)) is None:
                    return options  # The parser says that the value is missing.
                options.append(value)
        else:
            arguments.append(word)
    return [*options, "--", *arguments]


def _is_option(word: str, takes_value: Mapping[str, bool]) -> bool:
    """A mistyped option counts too, so that it is refused and never sent as text."""
    name, _, value = word.partition("=")
    if not _NAME.fullmatch(name):
        return False
    is_sentence = bool(re.search(r"\s", value))
    if name in takes_value:
        return takes_value[name] or not is_sentence
    if not is_sentence and (name.startswith("--") or len(name) == 2):
        return True
    from difflib import get_close_matches

    return bool(get_close_matches(f"--{name.lstrip('-')}", takes_value, cutoff=0.8))
