"""Every limit on input. Each is a setting: its name in capitals after `CHAOSSTUDIO_`."""

from pydantic import ConfigDict, Field, PositiveInt

from chaosstudio.data.base_models import MAX_ITEMS, Spec

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PER_WORKSPACE = (
    "max_active_runs",
    "max_api_requests_per_minute",
    "max_runs_judged_at_once",
    "max_judge_tokens_per_run",
    "max_calls_in_flight",
    "max_calls_per_run",
    "max_bytes_per_run",
    "retention_days",
)
"""The limits that an operator can set for one workspace."""


class Limits(Spec):
    model_config = ConfigDict(use_attribute_docstrings=True)  # A page shows them.

    max_request_bytes: PositiveInt = 16 * MIB
    """Request body through the proxy"""
    max_reply_bytes: PositiveInt = 16 * MIB
    """Reply held for a fault; a larger one passes unchanged"""
    max_kept_body_bytes: PositiveInt = 256 * KIB
    """Body kept per event, or per message to a model; the rest is counted and hashed"""
    max_trace_bytes: PositiveInt = 16 * MIB
    """Body of an API request, trace included"""
    max_trace_depth: PositiveInt = 100
    """Nesting in an API request"""
    max_state_bytes: PositiveInt = 256 * MIB
    """A scenario's `state` folder, which is copied for each run"""
    max_injections: int = Field(50, ge=1, le=MAX_ITEMS)
    """Injections per profile"""
    max_delay_ms: PositiveInt = 120_000
    """Delay of one fault"""
    max_hidden_requests: PositiveInt = 25
    """Times that a model is asked again after withheld function calls, for one request"""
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
    max_quiet_seconds: PositiveInt = 300
    """Silence from a runner, or from the owner of a run on a stable endpoint"""
    max_linger_seconds: PositiveInt = 30
    """Wait for the reply to an abandoned call"""
    max_active_runs: PositiveInt = 500
    """Active runs per workspace"""
    max_runs_judged_at_once: PositiveInt = 2
    """Runs being judged at once, per workspace"""
    max_judge_tokens_per_run: PositiveInt = 200_000
    """Tokens of an LLM judge, each time that a run is judged"""
    max_api_requests_per_minute: PositiveInt = 12_000
    """API requests a minute, per workspace"""
    retention_days: int | None = Field(None, ge=1, le=36_500)
    """Days that runs, experiments and the audit log are kept"""

    def cite(self, name: str) -> str:
        """Name a limit and its setting, for an error message."""
        return f"the limit of {getattr(self, name):,} (CHAOSSTUDIO_{name.upper()})"
