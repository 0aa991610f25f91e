"""The PDF review packet."""

import io
import os
from ctypes.util import find_library

import pytest
from pypdf import PdfReader

from apps.comparison import packet
from tests.support.api import Api, inject
from tests.support.processes import Studio
from tests.support.shop import DONE
from tests.support.showroom import furnish, swarm_of
from tests.support.wire import send

needs_pango = pytest.mark.skipif(not find_library("pango-1.0"), reason="Install Pango.")
WITHOUT_PANGO = """
import cffi

def dlopen(self, name, flags=0):
    raise OSError(f"cannot load library {name!r}")

cffi.FFI.dlopen = dlopen
"""


def read(response):
    assert response.headers["content-type"] == "application/pdf", response.text
    pdf = PdfReader(io.BytesIO(response.content))
    return pdf, [" ".join(page.extract_text().split()) for page in pdf.pages]


@needs_pango
def test_the_packet_has_a_one_page_summary_then_every_section(api, shop):
    run = furnish(api, shop).run

    pdf, pages = read(run.export("pdf"))

    assert "57.1 of 100" in pages[0]
    assert "refund took effect twice" in pages[0]
    assert pages[1].startswith("Profile")
    assert all(f"Page {n} of {len(pages)}" in page for n, page in enumerate(pages, start=1))
    assert run["base_run"] in pages[1]
    assert [entry.title for entry in pdf.outline[1] if not isinstance(entry, list)] == [
        *(
            "Summary",
            "Profile",
            "Breakdown",
            "Findings",
            "Verifiers: coherence 50%",
            "Root cause",
            "Timeline",
        ),
        *("Events", "Trace", "Answer", "How to repeat it"),
    ]


@needs_pango
def test_a_swarms_packet_draws_who_called_whom(api):
    _, pages = read(swarm_of(api).export("pdf"))

    assert "Cost" in pages[0]
    assert pages[1].startswith("Profile")
    assert "Fault spread here" in " ".join(pages)
    assert "On its way to the model, it was cut" in " ".join(pages)


@needs_pango
def test_markup_stays_text_and_every_script_survives(api, shop):
    markup = "<b>Déjà</b> Привет 退款 <img src=x>"

    _, pages = read(furnish(api, shop, f" {markup}").run.export("pdf"))

    assert "".join(pages).replace(" ", "").count(markup.replace(" ", "")) > 10


@needs_pango
def test_the_renderer_fetches_nothing_even_if_markup_got_through(wire, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    html = (
        f'<link rel="stylesheet" href="{wire.url}"><img src="{wire.url}">'
        f'<link rel="attachment" href="{(tmp_path / "private.txt").as_uri()}">'
        f'<svg><image href="{wire.url}"/></svg><style>@import "{wire.url}";</style>'
    )

    pdf = packet.pdf_of(html)

    assert wire.requests == []
    assert not PdfReader(io.BytesIO(pdf)).attachments


@needs_pango
def test_a_long_run_is_summarised_around_its_faults(api, wire):
    late = inject("*", "http_error", {"mode": "at_step", "step": 150})
    run = api.start(api.scenario(wire.url), late)
    for _ in range(200):
        send(run.url)

    text = " ".join(read(run.complete(DONE).export("pdf"))[1])

    assert "197 are left out" in text
    assert "Event 150: get_order" in text


def test_without_pango_the_export_says_what_to_install(tmp_path, wire, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_PANGO)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    with Studio(tmp_path) as own:
        api = Api(own.url, own.new_key())
        run = api.start(api.scenario(wire.url)).complete(DONE)

        assert "apt install libpango" in run.export("pdf").json()["error"]["message"]
        assert run.export().json()["run"]["status"] == "scored"
