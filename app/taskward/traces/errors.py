"""Apart from the settings, so that every command can explain it without loading them."""


class BadTraceSettings(Exception):
    """The message tells a person what to change. It quotes no endpoint and no header."""
