"""The sections of the top bar, and the pages in each."""

import re
from dataclasses import dataclass

from django.http import HttpRequest


@dataclass(frozen=True)
class Tab:
    label: str
    route: str
    paths: str
    """Matches the paths of the pages that belong to it."""


_RUNS = Tab("Comparison", "runs", r"/chaos-studio/compar.*|/runs/(?!.*/monitor$).*")
SECTIONS = {
    "Test": (
        Tab("Scenarios", "scenarios", r"/scenarios.*"),
        Tab("Profile Builder", "builder", r"/chaos-studio(/profiles/[^/]+)?"),
        Tab("Saved Profiles", "profiles", r"/chaos-studio/profiles(/.+/start)?"),
        Tab("Experiments", "experiments", r"/experiments.*"),
        Tab("Explore", "explorations", r"/explorations.*"),
        Tab("Registry", "registry", r"/registry.*"),
    ),
    "Fix": (
        _RUNS,
        Tab("Investigate", "investigate", r"/investigate"),
        Tab("Verifiers", "verifiers", r"/verifiers.*"),
    ),
    "Watch": (
        Tab("Home", "home", r"/|/welcome"),
        Tab("Monitors", "monitors", r"/monitors.*|/runs/.*/monitor"),
    ),
}


def current_tab(request: HttpRequest) -> Tab | None:
    if "chaosRunId" in request.GET:
        return _RUNS
    tabs = (tab for section in SECTIONS.values() for tab in section)
    return next((tab for tab in tabs if re.fullmatch(tab.paths, request.path_info)), None)
