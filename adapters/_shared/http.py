"""An HTTP client that uses the proxies set in the environment."""

from typing import Any

import httpx

from controller.model.errors import Misconfigured


def http_client(**options: Any) -> httpx.AsyncClient:
    try:
        return httpx.AsyncClient(**options)
    except (httpx.InvalidURL, ImportError, ValueError):
        # The original error is dropped, because it may quote a proxy's password.
        remedy = "Check ALL_PROXY, HTTPS_PROXY and NO_PROXY: SOCKS proxies and IPv6 ranges are not supported."
        raise Misconfigured("The proxy variables cannot be used.", remedy) from None
