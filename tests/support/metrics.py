from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import http


def metrics(url):
    scraped = http.get(f"{url}/metrics", headers={"Authorization": "Bearer for-the-tests"})
    families = text_string_to_metric_families(scraped.raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    return {(s.name.removeprefix("chaosstudio_"), *s.labels.values()): s.value for s in samples}
