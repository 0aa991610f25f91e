"""The secrets of the current workspace, none of which a benchmark may hold."""

from contextlib import suppress

from apps.comparison.models import ShareLink
from apps.judging.judges import judge_keys
from apps.monitors.models import Monitor
from apps.runs.models import Run
from apps.scenarios.models import Scenario
from apps.workspaces.models import ApiKey, Invitation
from chaosstudio.data.jsondata import Json
from chaosstudio.net.secrets import WrongKey, digest
from chaosstudio.registry.privacy import could_be_a_key, token_shaped_words, tokens_in

MIN_JUDGE_KEY_LENGTH = 12
"""A local model takes a word such as `ollama` for its key, and notes may well name that."""


def secrets_of(scenario: Scenario) -> list[str]:
    targets = scenario.targets_with_secrets()
    found = [one for target in targets for one in (*target.secrets, *tokens_in(target.address))]
    return [*found, scenario.endpoint_token or ""]


def workspace_secrets(data: Json) -> list[str]:
    """The secrets to look for in `data`. Those stored as a hash are given only if it holds them."""
    scenarios, monitors = Scenario.objects.defer("catalog"), Monitor.objects.only("locked_secrets")
    active = Run.objects.exclude(locked_token=None).only("locked_token")
    stored = [token for run in active if (token := run.readable_token)]
    for scenario in scenarios:
        with suppress(WrongKey):
            stored += secrets_of(scenario)
    for monitor in monitors:
        with suppress(WrongKey):
            stored += monitor.secrets.texts
    digests = {
        found
        for model in (ApiKey, Invitation, ShareLink)
        for found in model.objects.values_list("digest", flat=True)
    }
    return [
        # Another scenario's header may hold an ordinary word, such as a team's name.
        *filter(could_be_a_key, stored),
        *(key for key in judge_keys() if len(key) >= MIN_JUDGE_KEY_LENGTH or could_be_a_key(key)),
        *(word for word in token_shaped_words(data) if digest(word) in digests),
    ]
