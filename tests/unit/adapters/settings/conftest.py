from tests.support.shell import a_plain_shell, portal, settings_file, state  # noqa: F401
