"""Undoing a Content-Encoding, with a cap on what it may expand to."""

import sys
import zlib
from collections.abc import Callable

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Undecodable(Exception):
    pass


class ExpandsTooFar(Undecodable):
    pass


class Decoder:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.strip().lower()
        self._step: Callable[[bytes, int], bytes] | None = None

    @property
    def is_identity(self) -> bool:
        return self._encoding in ("", "identity")

    def feed(self, chunk: bytes, max_bytes: int) -> bytes:
        if self.is_identity or not chunk:
            return chunk
        try:
            self._step = self._step or self._start(chunk)
            decoded = self._step(chunk, max_bytes + 1)
        except (zlib.error, brotli.error, zstd.ZstdError, EOFError) as error:
            raise Undecodable(f"It is not valid {self._encoding}: {error}.") from None
        if len(decoded) > max_bytes:
            raise ExpandsTooFar(f"It expands to more than {max_bytes:,} bytes.")
        return decoded

    def _start(self, first: bytes) -> Callable[[bytes, int], bytes]:
        match self._encoding:
            case "gzip" | "x-gzip":
                return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress
            case "deflate":
                has_header = first[0] & 0x0F == zlib.DEFLATED
                return zlib.decompressobj(zlib.MAX_WBITS * (1 if has_header else -1)).decompress
            case "zstd":
                return zstd.ZstdDecompressor().decompress
            case "br":
                stream = brotli.Decompressor()
                return lambda chunk, max_bytes: stream.process(chunk, output_buffer_limit=max_bytes)
        raise Undecodable(f"Its Content-Encoding, {self._encoding!a}, is unknown.")
