"""Sending an alert to its e-mail addresses and its webhook, with a limited number of retries."""

import html
import logging
from datetime import timedelta
from smtplib import SMTPException, SMTPRecipientsRefused

from django.core.mail import EmailMessage
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.base.errors import Conflict
from apps.base.mail import LogBackend
from apps.monitors.models import Alert, Delivery, Monitor
from apps.workspaces.jobs import Job
from chaosstudio.config import config
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import storable
from chaosstudio.net.posting import DeliveryFailed, WebhookClient
from chaosstudio.net.secrets import WrongKey

logger = logging.getLogger(__name__)

WAITS_S = (5, 30, 120, 600)
TIMEOUT_S, MAX_REPLY_BYTES = 10, 1 << 20
_TRANSIENT_STATUSES = (408, 425, 429)
_NO_MAIL_SERVER = "The studio has no mail server (CHAOSSTUDIO_EMAIL_URL), so it was only logged."


def send(alert: Alert) -> list[Delivery]:
    routes = [("email", address) for address in dict.fromkeys(alert.monitor.spec.emails)]
    routes += [("webhook", "")] if alert.monitor.webhook_host else []
    made = [
        Delivery.objects.create(
            workspace_id=alert.workspace_id, alert=alert, channel=channel, address=address
        )
        for channel, address in routes
    ]
    for delivery in made:
        DELIVERY_JOB.enqueue(delivery.pk)
    return made


@transaction.atomic
def send_test(*, monitor: Monitor) -> Alert:
    if pending().filter(alert__monitor=monitor, alert__kind=Alert.Kind.TEST).exists():
        raise Conflict("The last test is still on its way.")
    message = "This is a test. A regression, and then its recovery, will each be told here once."
    alert = monitor.new_alert(Alert.Kind.TEST, message)
    if not send(alert):
        raise Conflict("This monitor has no e-mail address and no webhook. Give it one first.")
    return alert


def pending() -> QuerySet[Delivery]:
    return Delivery.objects.filter(status=Delivery.Status.PENDING)


def _is_due() -> Q:
    """Matches the deliveries to try now. A recovery never overtakes its regression."""
    same = {"alert__monitor": OuterRef("alert__monitor"), "address": OuterRef("address")}
    earlier = pending().filter(**same, created_at__lt=OuterRef("created_at"))
    return Q(~Exists(earlier), status=Delivery.Status.PENDING, due_at__lte=timezone.now())


def _deliver(delivery: Delivery, held: QuerySet[Delivery]) -> None:
    """Try once. Whatever goes wrong counts as an attempt, or it would hold up every later alert."""
    send_by_channel = _send_email if delivery.channel == "email" else _post_webhook
    try:
        send_by_channel(delivery)
    except DeliveryFailed as error:
        _record_failure(delivery, held, str(error), retry=error.is_transient)
    except Exception as error:
        logger.exception("Could not deliver %s", delivery.pk)
        problem = f"Sending failed with {type(error).__name__}. The studio's log has more."
        _record_failure(delivery, held, problem, retry=True)
    else:
        held.update(status=Delivery.Status.SENT, problem="")


def _record_failure(
    delivery: Delivery, held: QuerySet[Delivery], problem: str, *, retry: bool
) -> None:
    status, due_at = Delivery.Status.FAILED, timezone.now()
    if retry and delivery.attempts <= len(WAITS_S):
        status = Delivery.Status.PENDING
        due_at += timedelta(seconds=WAITS_S[delivery.attempts - 1])
    held.update(status=status, due_at=due_at, problem=storable(problem))


DELIVERY_JOB = Job(
    "monitors.deliver",
    Delivery,
    pending=_is_due,
    run=_deliver,
    give_up=lambda delivery, held: _record_failure(
        delivery, held, "The worker stopped while it was sending this.", retry=False
    ),
    max_attempts=len(WAITS_S) + 1,
    per_workspace=lambda workspace: 4,
    own_thread=True,
)


def _headline(alert: Alert) -> str:
    return " ".join(f"{alert.get_kind_display()}: {alert.monitor}".split())


def _links(alert: Alert) -> dict[str, str]:
    result = {"Latest result": config().variables.public_url + alert.link} if alert.link else {}
    return {"Monitor": alert.monitor.url, **result}


def _send_email(delivery: Delivery) -> None:
    alert = delivery.alert
    lines = [alert.message, "", *(f"{name}: {url}" for name, url in _links(alert).items())]
    subject, address = f"Chaos Studio: {_headline(alert)}", delivery.address
    message = EmailMessage(subject, "\n".join(lines), to=[address])
    try:
        message.send()
    except SMTPRecipientsRefused as refusal:
        [(code, text)] = refusal.recipients.values()
        cause = f"The mail server refused {address}: {code} {text.decode(errors='replace')}"
        raise DeliveryFailed(cause, is_transient=code < 500) from None
    except (SMTPException, OSError) as error:
        cause = f"The mail server did not take it: {error}"
        raise DeliveryFailed(cause, is_transient=True) from None
    if isinstance(message.connection, LogBackend):
        raise DeliveryFailed(_NO_MAIL_SERVER)


def _post_webhook(delivery: Delivery) -> None:
    try:
        secrets = delivery.alert.monitor.secrets
    except WrongKey as error:
        raise DeliveryFailed(str(error)) from None
    if secrets.webhook_url is None:
        raise DeliveryFailed("The webhook has been removed.")
    client = WebhookClient(config().egress, secrets.signing_secret, TIMEOUT_S, MAX_REPLY_BYTES)
    try:
        reply = client.post(secrets.webhook_url, str(delivery.pk), _payload(delivery.alert), {})
        if not 200 <= reply.status < 300:
            is_transient = reply.status >= 500 or reply.status in _TRANSIENT_STATUSES
            raise DeliveryFailed(reply.description, is_transient=is_transient)
    except DeliveryFailed as error:
        cause = Redactor(secrets.texts).text(f"The webhook {error}.")
        raise DeliveryFailed(cause, is_transient=error.is_transient) from None


def _payload(alert: Alert) -> Json:
    """The webhook's body. Slack shows `text`, which is escaped so that it mentions nobody."""
    text = html.escape(f"{_headline(alert)}. {alert.message}", quote=False)
    links = " ".join(f"<{url}|{name}>" for name, url in _links(alert).items())
    own = ("message", "measure", "before", "after", "system_name")
    return {
        "text": f"{text} {links}",
        "type": f"monitor.{alert.kind}",
        "timestamp": alert.created_at.isoformat(),
        "data": {
            "monitor": str(alert.monitor_id),
            "name": str(alert.monitor),
            "url": alert.monitor.url,
            **{name: getattr(alert, name) for name in own},
        },
    }
