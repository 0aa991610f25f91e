"""A model's recorded reply, taken apart."""

from chaosstudio.core.jsondata import Json
from chaosstudio.core.reply import Part, Payload
from chaosstudio.proxy.protocols.models import dialect_of


def parts_in(message: Json) -> dict[Part, Payload]:
    texts = dialect.texts_in(message) if (dialect := dialect_of(message)) else {}
    return {part: Payload((text,)) for part, text in texts.items() if text}
