"""Many runs, made quickly."""

from apps.runs.models import Run


def add_copies(run, count):
    """Newer runs like this one, without their events."""
    for _ in range(count):
        row = Run.objects.get(pk=run.id)
        own = {field.attname: getattr(row, field.attname) for field in Run._meta.concrete_fields}
        Run.objects.create(**{k: v for k, v in own.items() if k not in ("id", "created_at")})
