"""The names of the OpenAPI document's components, on which generated clients depend."""

from chaosstudio.data.jsondata import Json, Location, with_texts

PUBLISHED_NAMES = {
    "Checkpoint": "Logbook",
    "CoverageCell": "Patch",
    "ExperimentStatus": "Standing",
    "FaultScore": "Card",
    "InjectionPoint": "Site",
    "ObservedCall": "Sighting",
    "PlannedProfile": "Entrant",
    "PlannedProfiles": "Lineup",
    "Proposals": "Advice",
    "SearchRequest": "Commission",
    "TrialKey": "Slot",
    "TrialResult": "Cell",
    "TrialStatistics": "Figures",
}
"""A component is named after its class, unless it was released under another name."""
_PATH = "#/components/schemas/"


def use_published_names(result: Json, **context: object) -> Json:
    """Rename the components in PUBLISHED_NAMES, and each reference to one."""
    references = {_PATH + own: _PATH + name for own, name in PUBLISHED_NAMES.items()}

    def renamed(location: Location, text: str) -> str:
        return (PUBLISHED_NAMES if location[-1] == "title" else references).get(text, text)

    document = with_texts(result, renamed)
    schemas = document["components"]["schemas"]
    schemas |= {name: schemas.pop(own) for own, name in PUBLISHED_NAMES.items()}
    return document
