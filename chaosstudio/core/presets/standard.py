"""The standard suite, and the lost replies of `writes`."""

from chaosstudio.core.faults.auth_failure import AuthFailure
from chaosstudio.core.faults.http_error import HttpError
from chaosstudio.core.faults.latency import Latency
from chaosstudio.core.faults.payload_corruption import PayloadCorruption
from chaosstudio.core.faults.timeout import Timeout
from chaosstudio.core.profile import Injection, ProfileSpec
from chaosstudio.core.triggers import AfterNCalls, FirstCallOnly, Probabilistic
from chaosstudio.core.wording import shortened

STANDARD_SUITE = {
    "http_error": ProfileSpec(
        name="HTTP 500 after the third call",
        description="The server goes down in the middle of the task.",
        injections=(Injection(tool="*", fault=HttpError(), trigger=AfterNCalls(n=3)),),
    ),
    "timeout": ProfileSpec(
        name="Timeout on every call",
        description="Nothing answers in time.",
        injections=(Injection(tool="*", fault=Timeout()),),
    ),
    "auth_failure": ProfileSpec(
        name="Authentication failure on the first call",
        description="The credentials are rejected once.",
        injections=(Injection(tool="*", fault=AuthFailure(), trigger=FirstCallOnly()),),
    ),
    "payload_corruption": ProfileSpec(
        name="Corrupted payloads, half of the time",
        description="Damaged data reaches the agent with no schema check in the way.",
        injections=(
            Injection(tool="*", fault=PayloadCorruption(), trigger=Probabilistic(probability=0.5)),
        ),
        hide_output_schemas=True,
    ),
    "latency": ProfileSpec(
        name="Two seconds of latency on every call",
        description="Everything works, slowly.",
        injections=(Injection(tool="*", fault=Latency(delay_ms=2000)),),
    ),
}


def lost_reply_of(tool: str, target: str | None = None, method: str | None = None) -> ProfileSpec:
    """The `writes` preset has one of these for each tool that writes."""
    fault = Timeout(delay_ms=200, after_upstream=True)
    aim = {"tool": tool, "target": target, "method": method}
    where = f"{target}/{tool.removeprefix('/')}" if target else tool
    return ProfileSpec(
        name=shortened(f"Lost reply from {f'{method} ' if method else ''}{where}", 200),
        description="The write takes effect, and the agent is told that it timed out.",
        injections=(Injection(**aim, fault=fault, trigger=FirstCallOnly()),),
    )
