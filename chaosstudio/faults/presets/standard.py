"""The standard suite."""

from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.faults.triggers import AfterNCalls, FirstCallOnly, Probabilistic
from chaosstudio.faults.types.auth_failure import AuthFailure
from chaosstudio.faults.types.http_error import HttpError
from chaosstudio.faults.types.latency import Latency
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from chaosstudio.faults.types.timeout import Timeout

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
