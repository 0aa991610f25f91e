"""Sending mail without making a request wait, and logging it when there is no mail server."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

logger = logging.getLogger(__name__)

_senders = ThreadPoolExecutor(4, "mail")


def send_in_background(message: EmailMessage) -> None:
    """Send from another thread, and log a failure.

    Neither a response nor the time that it takes then shows whether there was mail to send.
    """
    _senders.submit(_send, message)


def _send(message: EmailMessage) -> None:
    try:
        message.send()
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors.
        logger.error("Could not send '%s' to %s: %r", message.subject, ", ".join(message.to), error)


class LogBackend(BaseEmailBackend):
    """With no mail server set, the operator reads a message in the log and passes it on."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        for message in email_messages:
            to = ", ".join(message.to)
            logger.warning(
                "Not sent to %s, as CHAOSSTUDIO_EMAIL_URL is unset:\n%s", to, message.body
            )
        return len(email_messages)
