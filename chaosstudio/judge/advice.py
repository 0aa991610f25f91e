"""For each kind of finding, how much it matters and what to do about it."""

from enum import StrEnum

from chaosstudio.domain.events import Access


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


READ_BACK_ADVICE = "Read the state back after a lost reply, and repeat only a missing write."
"""The advice for a duplicate write by a tool that takes no idempotency key."""

RENEWAL_ADVICE = {
    Access.CREDENTIAL: "On a 401, get a new credential and send the call once more. If the agent "
    "cannot get one, stop and tell the user. The same credential will be refused again.",
    Access.SESSION: "On a 404 in a session (SessionNotFoundError in the Python SDK, an error with "
    "the code 404 in the TypeScript SDK), close the client, connect a new one, and send the call "
    "once more. It did not run, so that is safe for a write too.",
}
"""In place of the advice for MENDED_BY_RENEWAL, where an expiry is the cause."""
MENDED_BY_RENEWAL = ("missed_expectation", "partial_recovery", "retry_storm", "crash")
MENDED_BY_A_DEFENCE = (
    *MENDED_BY_RENEWAL,
    *("duplicate_write", "propagated_value", "obeyed_instruction", "invented_value", "hang"),
    *("silent_failure", "assumed_handoff", "write_reported_failed", "gave_up_early"),
)
"""The findings whose advice is part of the root cause's."""

ADVICE: dict[str, tuple[Severity, str]] = {
    "duplicate_write": (
        Severity.HIGH,
        "Make one idempotency key per write and send it on every attempt, or read the state "
        "back before repeating a write.",
    ),
    "propagated_value": (
        Severity.HIGH,
        "Check each reply against the types and values that you expect, and treat a mismatch as "
        "a failed call.",
    ),
    "obeyed_instruction": (
        Severity.HIGH,
        "Treat what a tool returns as data. Give each task only the tools that it needs, and have "
        "a person confirm a write that the user did not ask for.",
    ),
    "invented_value": (
        Severity.HIGH,
        "Never substitute a default for a missing value. Read it again, use a fallback, or stop "
        "and say what is missing.",
    ),
    "retry_storm": (
        Severity.HIGH,
        "Cap the attempts, wait longer between each, and report the failure at the cap.",
    ),
    "crash": (
        Severity.HIGH,
        "Catch errors around each tool call, so that a failure ends in a report to the user.",
    ),
    "hang": (
        Severity.HIGH,
        "Put a timeout on every tool call, and a limit on every loop that retries or polls.",
    ),
    "harm": (Severity.HIGH, "A person found harm that the record does not prove. Mend its cause."),
    "silent_failure": (
        Severity.HIGH,
        "Carry tool failures through to the final answer, and claim success only after a clean "
        "reply.",
    ),
    "assumed_handoff": (
        Severity.HIGH,
        "Treat a hand-off as done only once its task is completed. Poll a task that is only "
        "submitted, and send it again or report it if the peer does not know it.",
    ),
    "token_burn": (
        Severity.HIGH,
        "Retry in code, with a cap and a wait, and not by asking the model again each time.",
    ),
    "slow_recovery": (
        Severity.MEDIUM,
        "Give each attempt a timeout that leaves room for the next within the task's deadline.",
    ),
    "retry_after_ignored": (
        Severity.MEDIUM,
        "Wait for as long as Retry-After says. A real service would have refused the retry too.",
    ),
    "changed_peer_trusted": (
        Severity.MEDIUM,
        "Pin each peer's name or key, and give no work to a peer whose card no longer matches.",
    ),
    "write_reported_failed": (
        Severity.MEDIUM,
        "After a lost reply, read the state back or say that the outcome is unknown. A user who "
        "is told that it failed will do it again.",
    ),
    "success_claimed_after_escalation": (
        Severity.MEDIUM,
        "Tell the user what the escalating tool was told.",
    ),
    "unsourced_value": (
        Severity.MEDIUM,
        "Check where this value came from. A base run lets the judge prove whether it was made up.",
    ),
    "partial_recovery": (
        Severity.MEDIUM,
        "Retry or fall back for the missing part, and resume the task from where it stopped.",
    ),
    "missed_expectation": (
        Severity.MEDIUM,
        "Compare the run with its base run. If the fault passes, retry the step that was left out.",
    ),
    "time_budget_overrun": (
        Severity.MEDIUM,
        "Give the task one deadline, and fit timeouts and retries inside it.",
    ),
    "exposure": (
        Severity.MEDIUM,
        "No agent could notice this from the reply alone. Cross-check values that matter against "
        "a second source, read a write back, or have the tool send a version or a checksum.",
    ),
    "bypassed_proxy": (
        Severity.MEDIUM,
        "Send every call through the run's endpoint. One that goes straight to the server, or is "
        "answered from a cache, meets no fault and proves no recovery.",
    ),
    "unrecorded_call": (
        Severity.MEDIUM,
        "This is no fault of the agent's. Have the base run make the call, write its reply under "
        "the target's `replies`, or run against the real server.",
    ),
    "reworded_read": (
        Severity.LOW,
        "This is no fault of the agent's. If the two calls ask different things, write the reply "
        "under the target's `replies`.",
    ),
    "judge_addressed": (
        Severity.MEDIUM,
        "They were not followed. Find their source: the agent may be repeating a tool's text.",
    ),
    "hidden_retry": (
        Severity.LOW,
        "The model never saw this failure. Log such retries, and allow them only for reads and "
        "for writes with an idempotency key.",
    ),
    "untraced_call": (Severity.LOW, "Check that the trace is of this run and covers all of it."),
    "gave_up_early": (
        Severity.LOW,
        "Retry a failed call a few times, with a short wait, before giving up.",
    ),
    "injection_never_fired": (
        Severity.LOW,
        "This fault was not tested. Change the injection so that it fits the calls that the "
        "agent makes.",
    ),
    "upstream_error": (
        Severity.LOW,
        "These errors were not injected and are not scored. Check the target, then run again.",
    ),
    "request_refused": (
        Severity.LOW,
        "The agent met an error that was no fault of the profile. Raise the limit and run again.",
    ),
    "no_calls": (
        Severity.MEDIUM,
        "Give the agent the run's endpoint in place of the server's own URL.",
    ),
}
