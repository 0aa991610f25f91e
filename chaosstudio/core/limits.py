"""Every limit on input. Each is a setting: its name in capitals after `CHAOSSTUDIO_`."""

from pydantic import PositiveInt

from chaosstudio.core.values import Spec

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Limits(Spec):
    max_request_bytes: PositiveInt = 16 * MIB
    """Request body through the proxy"""
    max_reply_bytes: PositiveInt = 16 * MIB
    """Reply held for a fault; a larger one passes unchanged"""
    max_kept_body_bytes: PositiveInt = 256 * KIB
    """Body kept per event; the rest is counted and hashed"""
    max_trace_bytes: PositiveInt = 16 * MIB
    """Body of an API request, trace included"""
    max_trace_depth: PositiveInt = 100
    """Nesting in an API request"""
    max_injections: PositiveInt = 50
    """Injections per profile"""
    max_delay_ms: PositiveInt = 120_000
    """Delay of one fault"""
    max_calls_per_run: PositiveInt = 1_000_000
    """Calls per run"""
    max_bytes_per_run: PositiveInt = GIB
    """Bytes kept per run"""
    max_held_bytes: PositiveInt = 256 * MIB
    """Bytes held per proxy process"""
    max_calls_in_flight: PositiveInt = 2_000
    """Calls in flight per workspace, per proxy process"""
    max_run_seconds: PositiveInt = 24 * 3600
    """Life of an active run"""

    def cite(self, name: str) -> str:
        """How a refusal names the limit."""
        return f"the limit of {getattr(self, name):,} (CHAOSSTUDIO_{name.upper()})"
