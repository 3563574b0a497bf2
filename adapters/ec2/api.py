"""Calls EC2 or the pricing service with boto3, in a thread and under a deadline. Retries are left to the controller."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import anyio
from pydantic import HttpUrl

from adapters._shared.threads import in_thread
from adapters.ec2.errors import CREDENTIALS_REMEDY, EC2, AwsService, translate_error
from adapters.ec2.settings import Ec2Settings
from controller.model.errors import LockedOut, Misconfigured, OutcomeUnknown, PortError, Unavailable
from controller.model.units import format_duration

MAX_PAGES = 200
# The pricing service runs in three regions, each of which has the prices of all.
_PRICING_REGIONS = {"eu": "eu-central-1", "ap": "ap-south-1"}

Payload = dict[str, Any]


class Api:
    def __init__(self, settings: Ec2Settings, service: AwsService = EC2) -> None:
        try:
            import boto3
        except ImportError:
            remedy = "Run: pip install 'fleetkeeper[ec2]'"
            raise Misconfigured("provider.kind is ec2, but boto3 is not installed.", remedy) from None
        self._new_session = boto3.Session
        self._settings = settings
        self._service = service
        self._client: Any = None

    def close(self) -> None:
        if self._client:
            self._client.close()

    async def read(self, action: str, key: str, **parameters: object) -> list[Payload]:
        """Call a paginated action, and return the items under `key` from all pages."""
        items: list[Payload] = []
        with self._calling(action, Unavailable):
            for _ in range(MAX_PAGES):
                page = await in_thread(partial(self._send, action, parameters, Unavailable))
                # botocore parses any XML, even a proxy's error page, into an empty reply.
                if key not in page:
                    raise Unavailable(f"The reply to {action} is not {self._service.name}'s.")
                items += page[key]
                if not page.get("NextToken"):
                    return items
                parameters["NextToken"] = page["NextToken"]
        raise Unavailable(f"The reply to {action} has more than {MAX_PAGES} pages.")

    async def change(self, action: str, **parameters: object) -> Payload:
        with self._calling(action, OutcomeUnknown):
            send = partial(self._send, action, parameters, OutcomeUnknown)
            # Unlike a read, a change has effects, so the process waits for its thread before it ends.
            return await anyio.to_thread.run_sync(send, abandon_on_cancel=True)

    @contextmanager
    def _calling(self, action: str, on_no_answer: type[PortError]) -> Iterator[None]:
        seconds = self._settings.request_timeout
        try:
            with anyio.fail_after(seconds):
                yield
        except TimeoutError:
            detail = f"{self._service.name} did not answer {action} within {format_duration(seconds)}."
            raise on_no_answer(detail) from None
        except LockedOut:
            # Drop the client: it keeps the credentials that it was created with, and would never see corrected ones.
            self._client = None
            raise

    def _send(self, action: str, parameters: Payload, on_no_answer: type[PortError]) -> Payload:
        from botocore import exceptions, parsers, xform_name

        try:
            client = self._client = self._client or self._connect()
            reply: Payload = getattr(client, xform_name(action))(**parameters)
        except exceptions.ClientError as error:
            raise translate_error(self._service, action, error.response, on_no_answer) from None
        except (
            exceptions.NoCredentialsError,
            exceptions.PartialCredentialsError,
            exceptions.CredentialRetrievalError,
            exceptions.SSOError,
            exceptions.TokenRetrievalError,
        ) as error:
            raise LockedOut(f"There are no usable AWS credentials: {error}.", CREDENTIALS_REMEDY) from None
        except (exceptions.ProfileNotFound, exceptions.ConfigParseError) as error:
            raise Misconfigured(f"{error}.", "Check provider.profile and AWS's configuration files.") from None
        except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError) as error:
            raise Unavailable(f"{self._service.name} cannot be reached. {error}.") from None
        except exceptions.BotoCoreError as error:
            raise on_no_answer(f"{action} failed: {str(error).rstrip('.')}.") from None
        except (parsers.ResponseParserError, ValueError, RuntimeError, AttributeError, TypeError) as error:
            # botocore has no exception class for expired credentials.
            if str(error).startswith("Credentials were refreshed"):
                raise LockedOut("The AWS credentials have expired.", CREDENTIALS_REMEDY) from None
            # These errors are not quoted: they contain the reply, which may echo our signed request.
            raise on_no_answer(f"The reply to {action} is not {self._service.name}'s.") from None
        return reply

    def _connect(self) -> Any:
        from botocore.config import Config

        settings, timeout = self._settings, self._settings.request_timeout
        region, endpoint = self._address()
        session = self._new_session(profile_name=settings.profile, region_name=region)
        config = Config(retries={"total_max_attempts": 1}, connect_timeout=timeout / 2, read_timeout=timeout)
        return session.client(self._service.id, endpoint_url=str(endpoint) if endpoint else None, config=config)

    def _address(self) -> tuple[str, HttpUrl | None]:
        """Return the region to call, and the endpoint that replaces its public one."""
        settings = self._settings
        if self._service is EC2:
            return settings.region, settings.endpoint_url
        # Whoever points us away from AWS must not find that some calls still go there.
        if settings.endpoint_url and not settings.pricing_endpoint_url:
            detail = "provider.endpoint_url is set, so the public pricing service is not asked."
            raise Misconfigured(detail, "Set provider.pricing_endpoint_url too, or state the prices.")
        return _PRICING_REGIONS.get(settings.region.partition("-")[0], "us-east-1"), settings.pricing_endpoint_url
