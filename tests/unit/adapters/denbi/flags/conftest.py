from tests.support.shell import a_plain_shell, portal, settings_file, state  # noqa: F401
from tests.support.site import quick_polls, site  # noqa: F401
