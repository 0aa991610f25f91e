"""Encrypting what must be read back, and hashing what need only be recognised."""

import hashlib
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

_URL_SAFE = str.maketrans("+/", "-_")


class WrongKey(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} cannot be decrypted. Add the key that it was saved under to "
            "CHAOSSTUDIO_ENCRYPTION_KEYS, or enter the secret again."
        )


class Vault:
    """Encrypts with the first key, and decrypts with any. A key is in either base64 alphabet."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._fernet = MultiFernet([Fernet(key.translate(_URL_SAFE)) for key in keys])

    def lock(self, secret: bytes) -> bytes:
        return self._fernet.encrypt(secret)

    def unlock(self, locked: bytes | memoryview, what: str = "A stored secret") -> bytes:
        """Raises WrongKey, whose message starts with `what`."""
        try:
            return self._fernet.decrypt(bytes(locked))
        except InvalidToken:
            raise WrongKey(what) from None

    def relock(self, locked: bytes | memoryview) -> bytes:
        return self.lock(self.unlock(locked))


def new_encryption_key() -> str:
    return Fernet.generate_key().decode()


def digest(token: str) -> str:
    """Hash a random token, which is too long to guess and so needs no salt."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
