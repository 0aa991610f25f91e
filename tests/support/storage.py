import redis
from django.db import connection


def everything_stored(studio):
    """The database, every file of the journal and the task queue, and the logs."""
    files = ("journal.sqlite3*", "appendonlydir/*", "queue/*.msg")
    stored = [_read(path) for pattern in files for path in studio.home.glob(pattern)]
    return b"\n".join([*stored, everything_in_the_database(), studio.log.encode()])


def everything_in_the_database():
    stored = []
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            for value in (value for row in cursor.fetchall() for value in row):
                stored.append(
                    bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode()
                )
    return b"\n".join(stored)


def _read(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # A message that a worker has just taken.
        return b""


def lose_the_journal(studio):
    redis.Redis.from_url(studio.settings["REDIS_URL"]).flushall()
