"""Posting signed JSON to an address that a user gave: a webhook, or an agent."""

import base64
import hmac
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import httpx
from pydantic import AfterValidator, Field

from chaosstudio.data.jsondata import Json, json_bytes
from chaosstudio.data.wording import shortened
from chaosstudio.net.egress import EgressPolicy, EgressRefused, GuardedTransport, read_limited

SECRET_PREFIX = "whsec_"
CONNECT_TIMEOUT_S = 10


class DeliveryFailed(Exception):
    """A post failed. The message goes on from the address's name: "… could not be reached"."""

    def __init__(self, cause: str, *, is_transient: bool = False) -> None:
        super().__init__(cause)
        self.is_transient = is_transient


class NoAnswer(DeliveryFailed):
    """The request was sent, and so may have been acted on, but no reply came."""

    def __init__(self, cause: str, *, timed_out: bool) -> None:
        super().__init__(cause, is_transient=True)
        self.timed_out = timed_out


@dataclass(frozen=True)
class WebhookReply:
    status: int
    text: str

    @property
    def description(self) -> str:
        said = " ".join(self.text[:2000].split())
        return f"answered HTTP {self.status}{f' ({shortened(said, 200)})' if said else ''}"


def _check_secret(secret: str) -> str:
    try:
        base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)
    except ValueError:
        raise ValueError(f"A signing secret is `{SECRET_PREFIX}` and then base64.") from None
    return secret


SigningSecret = Annotated[str, Field(min_length=1), AfterValidator(_check_secret)]


def new_signing_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(24)).decode()


@dataclass(frozen=True)
class WebhookClient:
    """Posts JSON, and follows no redirect. With a secret, it signs by Standard Webhooks."""

    policy: EgressPolicy
    secret: str | None
    timeout_s: float
    most_bytes: int

    def post(
        self, url: str, message_id: str, data: Json, headers: Mapping[str, str]
    ) -> WebhookReply:
        body, began = json_bytes(data), time.monotonic()
        sent = httpx.Headers({"Accept-Encoding": "identity", "Content-Type": "application/json"})
        sent.update({**headers, **self._signature(message_id, body)})
        timeout = httpx.Timeout(self.timeout_s, connect=CONNECT_TIMEOUT_S)
        try:
            with (
                httpx.Client(transport=GuardedTransport(self.policy), timeout=timeout) as http,
                http.stream("POST", url, content=body, headers=sent) as response,
            ):
                left_s = self.timeout_s - (time.monotonic() - began)
                content = read_limited(response, self.most_bytes, left_s)
        except (EgressRefused, httpx.InvalidURL) as refusal:
            raise DeliveryFailed(f"is out of bounds. {refusal}".rstrip(".")) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise DeliveryFailed(
                f"could not be reached ({_cause(error)})", is_transient=True
            ) from None
        except httpx.TimeoutException:
            raise NoAnswer(f"did not answer within {self.timeout_s:g} s", timed_out=True) from None
        except httpx.RequestError as error:
            raise NoAnswer(f"broke off ({_cause(error)})", timed_out=False) from None
        return WebhookReply(response.status_code, content.decode("utf-8-sig", errors="replace"))

    def _signature(self, message_id: str, body: bytes) -> dict[str, str]:
        if self.secret is None:
            return {}
        key, now = base64.b64decode(self.secret.removeprefix(SECRET_PREFIX)), str(int(time.time()))
        digest = hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(digest).decode()}"
        return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": signature}


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__
