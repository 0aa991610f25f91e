from django.apps.registry import Apps
from django.db import migrations

OWNER = 3


def find_makers(apps: Apps, editor: object) -> None:
    """Note who made each key and invitation, and withdraw the invitations of former owners."""
    entries, users, members, keys, invitations = (
        apps.get_model("workspaces", name)._base_manager
        for name in ("AuditEntry", "User", "Membership", "ApiKey", "Invitation")
    )
    for entry in entries.filter(action__in=["api_key.created", "invitation.created"]):
        if (user := users.filter(email=entry.actor).first()) is None:
            continue
        keys.filter(pk=entry.subject_id).update(created_by=user)
        invitation = invitations.filter(pk=entry.subject_id)
        if owner := members.filter(workspace=entry.workspace_id, user=user, role=OWNER).first():
            invitation.update(created_by=owner)
        else:
            invitation.delete()


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0002_created_by")]

    operations = [migrations.RunPython(find_makers, migrations.RunPython.noop)]
