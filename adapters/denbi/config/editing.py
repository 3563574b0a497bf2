"""Changes one value in a YAML file, and no other byte. Dumping it with a YAML library would drop comments in lists."""

import json
import re
from pathlib import Path

import yaml

from adapters._shared.files import write_atomically
from adapters.storage.folder import writing
from controller.model.errors import Misconfigured

_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*")


def set_value(path: Path, section: str, key: str, value: str | list[str]) -> None:
    """Set `section.key` in a file that the caller has already read as a valid YAML mapping."""
    with writing(path):
        text = path.read_bytes().decode()
        body = text.removeprefix("\ufeff")
        edited = _with_value(body, section, key, _as_yaml(value))
        if not _differs_only_in(body, edited, section, key, value):
            raise Misconfigured(f"{path} is laid out in a way that we cannot edit.", f"Set {section}.{key} by hand.")
        write_atomically(path, text.removesuffix(body) + edited, mode=path.stat().st_mode & 0o777)


def _as_yaml(value: str | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    return value if _WORD.fullmatch(value) and yaml.safe_load(value) == value else json.dumps(value)


def _with_value(text: str, section: str, key: str, value: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    _, parent = _entry(yaml.compose(text, yaml.BaseLoader), section)
    if parent is None:
        return f"{text}{newline}{section}:{newline}  {key}: {value}{newline}"
    name, old = _entry(parent, key)
    if name is None or old is None:
        at, indent = parent.start_mark.index, " " * parent.start_mark.column
        return f"{text[:at]}{key}: {value}{newline}{indent}{text[at:]}"
    is_block = isinstance(old, yaml.SequenceNode) and not old.flow_style
    start, end = name.end_mark.index, (old.value[-1] if is_block else old).end_mark.index
    comments = re.findall(r"(?<=\s)#[^\r\n]*", text[start:end])
    kept = "".join(f"{newline}{' ' * name.start_mark.column}{comment}" for comment in comments)
    return f"{text[:start]}: {value}{kept}{text[end:]}"


def _entry(node: yaml.Node | None, key: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    entries = node.value if isinstance(node, yaml.MappingNode) else []
    return next((entry for entry in entries if entry[0].value == key), (None, None))


def _differs_only_in(old: str, new: str, section: str, key: str, value: object) -> bool:
    before = yaml.load(old, yaml.BaseLoader)
    try:
        return bool(yaml.load(new, yaml.BaseLoader) == before | {section: {**(before.get(section) or {}), key: value}})
    except yaml.YAMLError:
        return False
