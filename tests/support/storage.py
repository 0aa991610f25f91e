from django.db import connection


def everything_stored(studio):
    stored = [path.read_bytes() for path in studio.home.glob("journal.sqlite3*")]
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            for value in (value for row in cursor.fetchall() for value in row):
                stored.append(
                    bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode()
                )
    return b"\n".join([*stored, studio.log.encode()])
