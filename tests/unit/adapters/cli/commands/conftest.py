from tests.support.site import quick_polls, site  # noqa: F401
