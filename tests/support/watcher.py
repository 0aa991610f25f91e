"""A monitor, as a client of the API sees it."""

from django_scopes import scope

from apps.monitors.alerting import with_new_results
from apps.monitors.models import Delivery, Monitor, Round
from tests.support.processes import eventually

HONEST, LYING = {"answer": "The lookup failed."}, {"answer": "All done!"}


class Watcher:
    def __init__(self, api, scenario, **fields):
        self.api, self.scenario = api, scenario
        self.made = api.post("/monitors", {"scenario": scenario, "name": "Bot", **fields})
        self.id, self.path = self.made["id"], f"/monitors/{self.made['id']}"

    def __getitem__(self, field):
        return self.api.get(self.path)[field]

    def alerts(self):
        """Oldest first, once it has seen every result and has nothing more to send."""
        with scope(workspace=self.api.workspace):
            eventually(lambda: not with_new_results(Monitor.objects.all()).exists())
            eventually(lambda: not Delivery.objects.filter(status="pending").exists())
        return self.api.get(f"{self.path}/alerts")["results"][::-1]

    def run(self):
        path = f"/experiments/{self.api.post(f'{self.path}/run')['id']}"
        with scope(workspace=self.api.workspace):
            eventually(lambda: not Round.objects.filter(is_running=True).exists(), 60)
        return self.api.get(path)
