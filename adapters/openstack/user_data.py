"""The operator's user data: reading it, filling it in, and what `doctor` finds suspect in it."""

import base64
import re
from pathlib import Path

from adapters._shared.files import read_text
from adapters._shared.inventory import size_variables
from adapters.openstack.flavors import plain_word
from controller.model.cloud import Flavor
from controller.model.errors import Misconfigured

MAX_BYTES = 65535 // 4 * 3
"""Nova takes 65,535 characters of base64."""

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# munge's smallest key has 32 bytes. Public SSH keys and lines with an address are as long, but no secret.
_ENCODED_KEY = re.compile(r"(?m)^(?!.*(ssh-|ecdsa-|://)).*?(?<![\w/+])(?=[\w/+]*\d)[A-Za-z0-9+/]{43,}")
_WRITTEN_KEY = re.compile(
    r"(?m)^[^#\n]*(\b(echo|printf)\b.*munge\.key|munge\.key.*<<|<<.*munge\.key|path:.*munge\.key)"
)


def read_user_data(file: Path) -> str:
    """It comes without a byte-order mark and with Unix line endings, since either would spoil a script's `#!`."""
    try:
        return read_text(file, max_kib=1024)
    except OSError as error:
        raise Misconfigured(f"Cannot read {file}: {error.strerror}.", "Check provider.user_data_file.") from None


def fill_in(template: str, name: str, flavor: Flavor) -> str:
    """Replace our variables. All other text stays, such as the shell's `$$`, `$name` and `${HOME}`."""
    values = {"name": name, "flavor": plain_word(flavor.name), **size_variables(flavor)}
    return _VARIABLE.sub(lambda variable: str(values.get(variable[1], variable[0])), template)


def encoded(user_data: str) -> str:
    if len(data := user_data.encode()) > MAX_BYTES:
        detail = f"The user data has {len(data):,} bytes, and Nova takes {MAX_BYTES:,}."
        raise Misconfigured(detail, "Move what is large from provider.user_data_file into the image.")
    return base64.b64encode(data).decode()


def may_hold_munge_key(template: str) -> bool:
    return "munge" in template.lower() and bool(_ENCODED_KEY.search(template) or _WRITTEN_KEY.search(template))
