"""Reads the playbook's YAML files, and renders new ones."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ruamel.yaml
import yaml
from ruamel.yaml.error import YAMLError

from adapters._shared.files import read_text
from adapters.portal.listing import mapping
from controller.model.errors import Misconfigured

MAX_KIB = 16 * 1024
INVENTORY = "ansible_hosts"
_JINJA = re.compile(r"\{[{%#]|^#jinja2:")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Tag text that looks like a Jinja template as `!unsafe`, so that Ansible does not evaluate it."""
        return self.represent_scalar("!unsafe", text) if _JINJA.search(text) else self.represent_str(text)


class _Loader(yaml.SafeLoader):
    def construct_text(self, node: yaml.ScalarNode) -> str:
        return self.construct_scalar(node)


_Dumper.add_representer(str, _Dumper.represent_text)
_Loader.add_constructor("!unsafe", _Loader.construct_text)


def dump(content: object) -> str:
    return yaml.dump(content, Dumper=_Dumper)


class PlaybookFolder:
    """Reads the playbook's folder as the last run left it. Paths are relative to the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def text(self, path: str) -> str | None:
        try:
            return read_text(self.folder / path, max_kib=MAX_KIB)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Misconfigured(f"Cannot read {self.folder / path}: {error.strerror}.", "Mend its rights.") from None

    def load(self, path: str) -> dict[str, Any]:
        with self._parsing(path):
            return mapping(yaml.load(self.text(path) or "", _Loader))

    def stems(self, folder: str, suffix: str) -> list[str]:
        return [path.stem for path in (self.folder / folder).glob(f"*{suffix}")]

    def edited(self, path: str, edit: Callable[[dict[str, Any]], bool]) -> dict[str, str]:
        """Return `{path: new text}`, comments kept, or `{}` without a file. `edit` returns True if it made changes."""
        if (text := self.text(path)) is None:
            return {}
        editor = ruamel.yaml.YAML()
        editor.preserve_quotes, editor.width = True, 4096
        with self._parsing(path):
            content = editor.load(text)
        if not edit(mapping(content)):
            return {path: text}
        editor.dump(content, result := io.StringIO())
        return {path: result.getvalue()}

    @contextmanager
    def _parsing(self, path: str) -> Iterator[None]:
        try:
            yield
        except (yaml.YAMLError, YAMLError, ValueError, RecursionError) as error:
            # The parser's own message quotes the file, which may hold secrets.
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            raise Misconfigured(f"{self.folder / path} is not valid YAML{where}.", "Mend it.") from None


def assign(variables: dict[str, Any], key: str, value: object) -> bool:
    """Set a variable in an edit for `PlaybookFolder.edited`, and return whether its value changed."""
    if variables.get(key) == value:
        return False
    # ruamel writes YAML 1.2, but Ansible reads 1.1. A round trip through `dump` adds the quotes and tags of 1.1.
    editor = ruamel.yaml.YAML()
    editor.preserve_quotes = True
    variables[key] = editor.load(dump(value))
    return True


def scheduler_config(playbook: PlaybookFolder, lines: str | None) -> dict[str, str]:
    def edit(content: dict[str, Any]) -> bool:
        config = mapping(content.get("scheduler_config"))
        return bool(config.get("priority_settings")) and assign(config, "priority_settings", f"{lines}\n")

    return playbook.edited("vars/scheduler_config.yml", edit) if lines else {}
