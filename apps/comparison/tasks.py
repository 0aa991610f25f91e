from apps.comparison.documents import make_document, sweep_documents
from apps.comparison.exports import render_export
from apps.comparison.models import Export
from apps.comparison.sharing import delete_expired_links
from chaosstudio.celery import app


@app.task(name=Export.task)
def export(export_id: str) -> None:
    make_document(Export, export_id, render_export)


@app.task(name="comparison.sweep")
def sweep() -> None:
    sweep_documents(Export)
    delete_expired_links()
