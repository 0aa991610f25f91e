"""Investigate over a million events on PostgreSQL, in 100,000 copies of a real run."""

import sys
import time
from collections.abc import Iterable
from statistics import median

import httpx
import psycopg
import uvloop

from benchmarks import rig
from benchmarks.line import make_calls
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.types import FAULTS

RUNS, EVENTS_PER_RUN, EPISODES_PER_RUN, MOST_MS = 100_000, 10, 3, 500
QUESTIONS = [
    *(f"group_by={name}" for name in ("fault_type", "tool", "scenario", "system_name", "date")),
    "group_by=tool,fault_type",
    "group_by=date&classification=unsafe",
    "group_by=system_name&tool=tool_7&fault_type=timeout",
    "group_by=classification&system_name=bot 1*",
]


def copy_rows(database: psycopg.Connection, table: str, source: str, **changes: str) -> None:
    query = "SELECT column_name FROM information_schema.columns WHERE table_name = %s"
    names = [
        name for (name,) in database.execute(query, [table]) if name != "id" or name in changes
    ]
    values = ", ".join(changes.get(name, f't."{name}"') for name in names)
    columns = ", ".join(f'"{name}"' for name in names)
    database.execute(f"INSERT INTO {table} ({columns}) SELECT {values} FROM {source}".encode())


def fill(database: psycopg.Connection) -> None:
    """Over a year, 200 versions and 40 tools. No two episodes of a run are alike."""
    each, run_id = f"generate_series(2, {RUNS}) n", "md5(n::text)::uuid"
    at, name = f"now() - n * interval '1 year' / {RUNS}", "'bot ' || n / 500"

    def any_of(choices: Iterable[str]) -> str:
        names = list(map(str, choices))
        return f"(ARRAY{names})[1 + random() * {len(names) - 1}]"

    copy_rows(
        database, "runs_run", f"runs_run t, {each}", id=run_id, created_at=at, system_name=name
    )
    copy_rows(database, "runs_event", f"runs_event t, {each}", run_id=run_id)
    copy_rows(
        database,
        "judging_reaction",
        f"judging_reaction t, {each}, generate_series(1, {EPISODES_PER_RUN}) k",
        run_id=run_id,
        started_at=at,
        date=f"({at})::date",
        system_name=name,
        tool="'tool_' || (n + 13 * k) % 40",
        fault_type=any_of(FAULTS),
        classification=any_of(Classification),
    )
    database.execute("VACUUM ANALYZE")
    print(f"{database.execute('SELECT count(*) FROM runs_event').fetchall()[0][0]:,} events")


def milliseconds(http: httpx.Client, url: str) -> float:
    def once() -> float:
        began = time.perf_counter()
        http.get(url).raise_for_status()
        return (time.perf_counter() - began) * 1000

    print(f"{(taken := median(once() for _ in range(5))):6.0f} ms  {url}")
    return taken


def main() -> bool:
    with rig.upstream() as direct, rig.cluster() as studio:
        fails = {"tool": "*", "fault": {"type": "http_error"}, "trigger": {"times": 1}}
        run = studio.api.start(direct, fails)
        uvloop.run(make_calls(studio.on_one_proxy(run), EVENTS_PER_RUN, connections=1))
        studio.api.post(f"/runs/{run['id']}/complete", {"answer": "Done."})
        studio.api.judged(run["id"])
        with psycopg.connect(studio.settings["DATABASE_URL"], autocommit=True) as database:
            fill(database)
        times = [milliseconds(studio.api.http, f"/api/v1/investigate?{q}") for q in QUESTIONS]
        with studio.signed_in() as browser:
            pages = ("/investigate", "/investigate?group_by=system_name", "/")
            times += [milliseconds(browser, page) for page in pages]
    return max(times) < MOST_MS


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
