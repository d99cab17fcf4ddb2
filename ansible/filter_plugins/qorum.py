"""Turns variables into Qorum's TOML and into commands for qmgr."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

Attributes = Mapping[str, Any]


def name(host: Attributes) -> str:
    """A host's name in the cluster. A role's defaults could not give this for other hosts."""
    return str(host.get("qorum_name") or host["inventory_hostname"].split(".")[0])


def address(host: Attributes) -> str:
    return host.get("qorum_address") or f"{host['inventory_hostname']}:15001"


def repeated(items: list[str]) -> list[str]:
    return [item for item, count in Counter(items).items() if count > 1]


def is_settled(status: Attributes) -> bool:
    """Whether the output of `qorum status --json` lets a server be stopped. A node that has long been off does not count."""
    troubles = [trouble for trouble in status["trouble"] if "has not renewed its certificate" not in trouble]
    return not troubles and all(member["voter"] and not member["lag"] for member in status["members"])


def toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml(str(key))} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def word(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):
        raise AnsibleFilterError(f"{text!r} cannot be the name of a queue, node, resource or attribute")
    return text


def quote(text: str) -> str:
    """qmgr's $'...' holds any byte, so that no value can end its command."""
    return "$'" + re.sub(r"[\x00-\x1f\x7f'\\]", lambda match: f"\\x{ord(match[0]):02x}", text) + "'"


def unquote(text: str) -> str:
    if text.startswith("$'"):
        raw = re.sub(rb"\\x(..)", lambda match: bytes([int(match[1], 16)]), text[2:-1].encode())
        return raw.decode(errors="replace")
    return text[1:-1] if text[:1] in ("'", '"') else text


def parse(printed: str) -> dict[str, dict[str, str]]:
    """The attributes of each object, such as `queue short`, in the output of qmgr's `print`."""
    objects: dict[str, dict[str, str]] = {"server": {}, "sched": {}}
    for line in printed.split("\n"):
        if match := re.fullmatch(r"create (\w+ \S+)", line):
            objects[match[1]] = {}
        elif match := re.fullmatch(r"set (server|sched|\w+ \S+)(?: default)? (\S+) (\+?)= (.*)", line):
            subject, key, adds, value = match.groups()
            attributes = objects.setdefault(subject, {})
            attributes[key] = (attributes[key] + "," if adds else "") + unquote(value)
    return objects


def commands(printed: str, kind: str, wanted: Mapping[str, Attributes]) -> list[str]:
    """What gives objects of one kind the wanted attributes. The server's and the scheduler's name is ''."""
    present = parse(printed)
    creations, changes = [], []
    for object_name, attributes in wanted.items():
        subject = f"{kind} {word(object_name)}" if object_name else kind
        if subject not in present and kind != "node":
            creations.append(f"create {subject}")
        old = present.get(subject, {})
        settings = []
        # A queue cannot be enabled until it has a type and destinations.
        for key in sorted(attributes, key=lambda key: (key != "queue_type", key in ("enabled", "started"))):
            value = attributes[key]
            text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
            if value is None or not text:
                if key in old:
                    changes.append(f"unset {subject} {word(key)}")
            elif text != old.get(key):
                settings.append(f"{word(key)} = {quote(text)}")
        if settings:
            changes.append(f"set {subject} {', '.join(settings)}")
    return creations + changes


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {f"qorum_{it.__name__}": it for it in (name, address, repeated, is_settled, toml, commands)}
