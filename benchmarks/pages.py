"""How long the pages and the PDF take, with 10,000 events in a run and 10,000 runs."""

import os
import sys
import time
import uuid
from statistics import median

import httpx

from benchmarks import rig
from chaosstudio.cli.studio import new_sign_in_link

EVENTS, RUNS, REPEATS = 10_000, 10_000, 9
MOST_PAGE_MS, MOST_PDF_S = 300, 15


def copy_run(run_id: str, copies: int) -> None:
    from django_scopes import scopes_disabled

    from apps.runs.models import Run

    with scopes_disabled():
        fields = Run.objects.filter(pk=run_id).values().get()
        Run.objects.bulk_create([Run(**{**fields, "id": uuid.uuid4()}) for _ in range(copies)], 500)


def page_ms(browser: httpx.Client, url: str) -> float:
    answers = [browser.get(url).raise_for_status() for _ in range(REPEATS)]
    return median(answer.elapsed.total_seconds() * 1000 for answer in answers)


def main() -> bool:
    with rig.upstream() as url, rig.studio() as studio, httpx.Client(trust_env=False) as browser:
        api = studio.api
        short, long, active = (api.start(url, rig.EVERY_TENTH) for _ in range(3))
        for run, calls in ((short, 50), (long, EVENTS), (active, EVENTS)):
            for _ in range(calls):
                browser.post(run["endpoints"]["shop"], content=rig.CALL)
        for run in (short, long):
            api.post(f"/runs/{run['id']}/complete", {"answer": "Done."})
            assert api.judged(run["id"])["status"] == "scored"
        os.environ["CHAOSSTUDIO_HOME"] = studio.settings["HOME"]
        browser.get(link := new_sign_in_link())
        browser.base_url = httpx.URL(link).join("/")
        copy_run(short["id"], RUNS)
        monitor = api.post("/monitors", {"scenario": short["scenario"], "name": "Shop"})
        pages = {
            "Comparison": long["url"],
            "Comparison, last page": f"{long['url']}&event={EVENTS}",
            "Comparison, faulted calls": f"{long['url']}&faulted",
            "Two runs": f"/chaos-studio/compare?run={short['id']}&run={long['id']}",
            "Active run": active["url"],
            "List of runs": "/chaos-studio/comparison",
            "List of runs, last page": "/chaos-studio/comparison?page=400",
            "List of runs, searched": "/chaos-studio/comparison?q=faults&status=scored",
            "Saved Profiles": "/chaos-studio/profiles",
            "Profile Builder": f"/chaos-studio/profiles/{short['profile']}",
            "Scenario": f"/scenarios/{short['scenario']}",
            "Home": "/",
            "Monitor": monitor["url"],
        }
        times = {name: page_ms(browser, page) for name, page in pages.items()}
        began = time.perf_counter()
        while (pdf := browser.get(f"/runs/{long['id']}/export.pdf")).status_code == 202:
            pass
        pdf_s = time.perf_counter() - began
        assert pdf.content.startswith(b"%PDF")

    for name, taken in times.items():
        print(f"{name:26} {taken:4.0f} ms (target: under {MOST_PAGE_MS})")
    print(f"{'PDF':26} {pdf_s:4.1f} s  (target: under {MOST_PDF_S})")
    return max(times.values()) < MOST_PAGE_MS and pdf_s < MOST_PDF_S


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
