"""Describes every type that the installed Taskward stores as JSON, by its place and its JSON paths.

Documents and the replies of services are found here. Any other stored type is listed in `columns`.
"""

import importlib
import pkgutil
import sys

import msgspec
from msgspec import inspect

import taskward
from taskward import wire
from tests.release.surface import REQUIRES

# Today's names of classes and services, each with its name in a pinned release.
FORMER_NAMES = {"RoutedEvent": "Notice", "StoredMessage": "Letter"}


def columns():
    _import_the_server()
    return {
        "agents.profile": _struct("_Profile"),
        "events.notice": _struct("RoutedEvent"),
        "history.entry": wire.HistoryEntry,
        "intake.payload(message)": _struct("StoredMessage"),
        "intake.payload(task)": _struct("Task"),
        "people.claims": _struct("PersonClaims"),
        "queues.defaults": wire.Queue,
        "replies.reply(outline)": _struct("_Outline"),
        "tasks.envelope": _struct("Envelope"),
        "tasks.lease": _struct("Lease"),
        "tasks.status": _struct("Status"),
        "tasks.work": _struct("Work"),
        "tokens.narrowed_to": _struct("TaskGrant") | _struct("TurnGrant"),
        "transcript_entries.entry": wire.TranscriptEntry,
    }


def describe():
    """For each place, the facts of each type that is stored there."""
    stored = list(columns().items())
    for each in _globals_and_their_attributes():
        if type(each).__name__ == "Documents":
            stored.append((f"{each._table.name}.document", each._decode.__self__.type))
        elif type(each).__name__ == "Service" and each.writes:
            name = each._body.__name__
            stored.append((f"replies.reply({FORMER_NAMES.get(name, name)})", each.reply_type))
    places = {}
    for place, shape in stored:
        places.setdefault(place, []).append(facts(place, shape))
    return places


def facts(place, shape):
    return sorted(set(_facts(f"{place} $", inspect.type_info(shape))))


def _facts(path, info):
    yield path
    match info:
        case inspect.Metadata():
            yield from _facts(path, info.type)
        case inspect.UnionType():
            for choice in info.types:
                yield from _facts(path, choice)
        case inspect.EnumType():
            yield from (f"{path} may equal {member.value!r}" for member in info.cls)
        case inspect.LiteralType():
            yield from (f"{path} may equal {value!r}" for value in info.values)
        case inspect.CollectionType():
            yield from _facts(f"{path}[]", info.item_type)
        case inspect.TupleType():
            yield f"{path} has {len(info.item_types)} items"
            for index, item in enumerate(info.item_types):
                yield from _facts(f"{path}[{index}]", item)
        case inspect.DictType():
            yield from _facts(f"{path}{{key}}", info.key_type)
            yield from _facts(f"{path}{{}}", info.value_type)
        case _ if hasattr(info, "fields"):
            yield from _fields(path, info)
        case _:
            yield f"{path} may be {type(info).__name__}"


def _fields(path, info):
    is_struct = isinstance(info, inspect.StructType)
    if is_struct and info.tag_field:
        yield (path := f"{path}<{info.tag_field}={info.tag}>")
    yield (owner := f"{path}{{fields}}")
    by_position = info.array_like if is_struct else isinstance(info, inspect.NamedTupleType)
    for index, field in enumerate(info.fields):
        name = f"{index}:{field.name}" if by_position else field.encode_name
        yield from _facts(f"{path}.{name}", field.type)
        if field.required:
            yield owner + REQUIRES + name
        elif is_struct and info.cls.__struct_config__.omit_defaults:
            # A default is not written, so another default would change what was stored.
            default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
            yield f"{path}.{name} defaults to {msgspec.json.encode(default).decode()}"


def _globals_and_their_attributes():
    modules = [module for name, module in sys.modules.items() if name.startswith("taskward.")]
    found, pending = {}, [value for module in modules for value in vars(module).values()]
    while pending:
        value = pending.pop()
        if str(type(value).__module__).startswith("taskward.") and id(value) not in found:
            found[id(value)] = value
            pending += getattr(value, "__dict__", {}).values()
    return found.values()


def _import_the_server():
    for module in pkgutil.walk_packages(taskward.__path__, "taskward."):
        if module.name.startswith(("taskward.repository.", "taskward.services.")):
            importlib.import_module(module.name)
    importlib.import_module("taskward.server.app")


def _struct(name):
    """The server's own struct of that name, in whichever module."""
    found, pending = set(), [msgspec.Struct]
    while pending:
        pending += (struct := pending.pop()).__subclasses__()
        own = struct.__module__.startswith(("taskward.domain.", "taskward.repository."))
        if own and struct.__name__ in (name, FORMER_NAMES.get(name)):
            found.add(struct)
    assert len(found) == 1, f"Expected one struct named {name}, and found {found}."
    return found.pop()
