from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.base.forms import FormState
from apps.base.rendering import paginate, render
from apps.operations.deletion import delete_workspace
from apps.workspaces.models import AuditEntry, Role
from apps.workspaces.pages import MemberRequest, page
from chaosstudio.domain.limits import PER_WORKSPACE, Limits


@page("settings/audit", "audit", view=Role.OWNER)
def audit_log(request: MemberRequest) -> HttpResponse:
    shown = paginate(request, AuditEntry.objects.order_by("-created_at"), 50)
    return render(request, "operations/audit.html", page=shown)


@page("settings/data", "data", view=Role.OWNER, change=Role.OWNER)
def data(request: MemberRequest) -> HttpResponse:
    form, workspace = FormState.posted(request), request.workspace
    if request.method == "POST" and form.get("confirmation") == workspace.name:
        delete_workspace(workspace=workspace)
        messages.success(request, f"'{workspace}' is deleted.")
        return redirect("home")
    if request.method == "POST":
        form.errors["confirmation"] = "Type the workspace's name exactly."
    limits = [
        (Limits.model_fields[name].description, getattr(workspace.limits, name))
        for name in PER_WORKSPACE
    ]
    return render(request, "operations/data.html", form=form, limits=limits)
