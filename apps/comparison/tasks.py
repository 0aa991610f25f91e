from apps.comparison.documents import make_document, sweep_documents
from apps.comparison.exports import RENDERERS
from apps.comparison.models import Export
from chaosstudio.celery import app


@app.task(name=Export.task)
def export(export_id: str) -> None:
    make_document(Export, export_id, lambda row: RENDERERS[row.format](row.run))


@app.task(name="comparison.sweep")
def sweep() -> None:
    sweep_documents(Export)
