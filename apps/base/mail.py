import logging
from collections.abc import Sequence

from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

logger = logging.getLogger(__name__)


class LogBackend(BaseEmailBackend):
    """With no mail server set, the operator reads a message in the log and passes it on."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        for message in email_messages:
            to = ", ".join(message.to)
            logger.warning(
                "Not sent to %s, as CHAOSSTUDIO_EMAIL_URL is unset:\n%s", to, message.body
            )
        return len(email_messages)
