import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("profiles", "0001_initial"),
        ("scenarios", "0001_initial"),
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease_id", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("system_name", models.CharField(blank=True, max_length=200)),
                ("seed", models.BigIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("scoring", "Scoring"),
                            ("scored", "Scored"),
                            ("inconclusive", "Inconclusive"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("expired", "Expired"),
                        ],
                        db_index=True,
                        default="active",
                        max_length=20,
                    ),
                ),
                (
                    "recorded_by",
                    models.CharField(
                        choices=[("studio", "Studio"), ("client", "Client")],
                        default="studio",
                        max_length=10,
                    ),
                ),
                ("scenario_spec", models.BinaryField()),
                ("profile_spec", models.BinaryField(null=True)),
                ("faults_digest", models.CharField(blank=True, max_length=16)),
                ("catalog", models.BinaryField()),
                ("rulebook", models.BinaryField()),
                ("locked_token", models.BinaryField(null=True)),
                ("idempotency_digest", models.CharField(blank=True, max_length=64)),
                ("request_digest", models.CharField(blank=True, max_length=64)),
                ("expires_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("sealed_count", models.IntegerField(null=True)),
                ("uploaded_bytes", models.BigIntegerField(default=0)),
                ("record_lost", models.BooleanField(default=False)),
                ("report", models.BinaryField(null=True)),
                ("trace", models.BinaryField(null=True)),
                ("report_digest", models.CharField(blank=True, max_length=64)),
                ("summary", models.BinaryField(null=True)),
                ("score", models.FloatField(null=True)),
                ("quality", models.CharField(blank=True, max_length=10)),
                ("solved", models.BooleanField(null=True)),
                ("recovered", models.BooleanField(null=True)),
                ("judged_at", models.DateTimeField(null=True)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("keeps_verdicts", models.BooleanField(default=False)),
                (
                    "base_run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
                (
                    "profile",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="profiles.profile",
                    ),
                ),
                (
                    "scenario",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scenarios.scenario",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64)),
                ("digest", models.CharField(max_length=64)),
                ("note", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.IntegerField()),
                ("tool", models.TextField()),
                ("ended", models.BooleanField()),
                ("matched", models.TextField(blank=True)),
                ("fired", models.TextField(blank=True)),
                ("start", models.BinaryField()),
                ("outcome", models.BinaryField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["workspace", "-created_at"], name="runs_run_workspa_4f15e7_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["workspace", "status"], name="runs_run_workspa_74779b_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["scenario", "-judged_at"], name="runs_run_scenari_a36da4_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["profile", "workspace", "-created_at"], name="runs_run_profile_911e69_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("record_lost", False), ("sealed_count", None)),
                fields=["ended_at"],
                name="unsealed_runs",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_digest", ""), _negated=True),
                fields=("workspace", "idempotency_digest"),
                name="one_run_per_idempotency_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.UniqueConstraint(fields=("run", "key", "digest"), name="one_note"),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.UniqueConstraint(fields=("run", "seq"), name="one_event_per_seq"),
        ),
    ]
