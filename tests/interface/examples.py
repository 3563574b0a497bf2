"""Finds the examples and links in a page of the manual, and says what is wrong with them. It runs no command."""

import inspect
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import typer
from markdown_it import MarkdownIt
from markdown_it.token import Token

from adapters._shared.errors import UsageError
from adapters.denbi.flags.table import FLAGS
from adapters.settings.document import read_document
from adapters.settings.loading import check_settings, overlaid
from adapters.settings.model import Settings
from adapters.settings.source import open_settings
from tests.interface.surface import ROOT, commands, groups

_SHELLS = {"", "sh", "bash", "shell", "console"}
_CALL = re.compile(
    r"""(?:^|[|;&(])\ *
    (?:(?:\$|sudo(?:\ -u\ \S+)?|exec|\w+=\S*|docker\ compose\ (?:exec\ fleetkeeper|run\ --rm))\ +)*
    (?:\S*/bin/)?(?=((?:fleetkeeper|autoscaling|make)\ (?!ALL=).*))""",
    re.VERBOSE | re.MULTILINE,
)
_SETTING = re.compile(rf"(?:{'|'.join(Settings.model_fields)})(?:\.[a-z_]+)+(?<!\.py)(?<!\.md)(?=$|: )")
_KEYS = {group.key(name) for group in groups() for name in group.fields}
_PROGRAM = dict(commands())["fleetkeeper"]


def faults_in(page: Path) -> list[str]:
    return [fault for token in _tokens(page) for fault in _faults(token, page)]


def _faults(token: Token, page: Path) -> Iterator[str]:
    if token.type == "fence" and token.info in ("yaml", "yml"):
        yield from _of_settings(token.content)
    elif token.type in ("fence", "code_block") and token.info in _SHELLS:
        yield from _of_shell(token.content.replace("\\\n", " "), whole=True)
    elif token.type == "code_inline":
        yield from _of_code_in_prose(token.content)
    elif token.type in ("link_open", "image"):
        yield from _of_link(str(token.attrGet("href") or token.attrGet("src")), page)


@cache
def _tokens(page: Path) -> list[Token]:
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def _of_settings(text: str) -> Iterator[str]:
    """A block with no key like one of ours is for another program. One that is a part gets a portal's address."""
    keys = re.findall(r"^(\w+):", text, re.MULTILINE)
    if not any(get_close_matches(key, [*Settings.model_fields, "scaling"], cutoff=0.8) for key in keys):
        return
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "example.yaml")).write_text(text)
        try:
            values = read_document(file).values
            is_portal = "pools" not in values and (values.get("provider") or {}).get("kind", "portal") == "portal"
            rest = {"provider": {"url": "https://portal.example.org"}} if is_portal else {}
            document = open_settings(file)
            check_settings(document, overlaid(rest, document.values))
        except UsageError as error:
            yield f"settings: {error.detail}"


def _of_code_in_prose(text: str) -> Iterator[str]:
    if (setting := _SETTING.match(text)) and setting[0] not in _KEYS:
        yield f"{setting[0]}: there is no such setting"
    name, _, rest = text.partition(" ")
    leaves_out_the_program = name in _PROGRAM.commands and (rest.startswith("--") or (name == "workers" and rest))
    yield from _of_shell(f"fleetkeeper {text}" if leaves_out_the_program else text, whole=False)


def _of_shell(text: str, *, whole: bool) -> Iterator[str]:
    """Prose may name a command without the arguments that it needs; a block has to be `whole`."""
    for line in _CALL.findall(text):
        lexer = shlex.shlex(re.sub(r" [0-9]>", " >", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        program, *words = takewhile(lambda word: word.strip("();<>|&"), lexer)
        check = {"fleetkeeper": _of_fleetkeeper, "autoscaling": _of_autoscaling, "make": _of_make}[program]
        yield from (f"{line}: {fault}" for fault in check(words, whole))


def _of_fleetkeeper(words: list[str], whole: bool) -> Iterator[str]:
    command, context = _PROGRAM, None
    # Asking for help would print it, and end the parsing.
    words = [word for word in words if word not in ("-h", "--help")]
    try:
        while hasattr(command, "commands"):
            group = command.make_context(command.name, list(words), parent=context)
            _, words, _ = command.make_parser(group).parse_args(words)
            if not words:
                return
            _, command, words = command.resolve_command(context := group, words)
        command.make_context(command.name, words, parent=context)
    except typer.TyperException as error:
        if whole or not re.search("Missing argument|requires an argument", error.format_message()):
            yield error.format_message()


def _of_autoscaling(words: list[str], whole: bool) -> Iterator[str]:
    if not words:
        return
    for flag in FLAGS:
        if words[0] in (f"{dashes}{name}" for name in flag.names for dashes in ("-", "--")):
            signature = inspect.signature(flag.action)
            with suppress(TypeError):
                (signature.bind if whole else signature.bind_partial)(*words[1:])
                return
    yield "there is no such flag, or it takes other arguments"


def _of_make(words: list[str], whole: bool) -> Iterator[str]:
    rules = re.findall(r"^([a-z][\w. -]*):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    targets = " ".join(rules).split()
    for word in words:
        if word not in targets and "=" not in word and not word.startswith("-"):
            yield f"there is no target {word}"


def _of_link(link: str, page: Path) -> Iterator[str]:
    address = urlsplit(unquote(link))
    if address.scheme:
        return
    target = page.parent / address.path if address.path else page
    if not target.exists():
        yield f"{link}: there is no such file"
    elif address.fragment and target.suffix == ".md" and address.fragment not in _anchors(target):
        yield f"{link}: there is no such heading"


def _anchors(page: Path) -> set[str]:
    tokens = _tokens(page)
    headings = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
