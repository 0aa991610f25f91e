"""A page's forms and links, as a browser would send and follow them."""

from dataclasses import dataclass

import tinyhtml5


@dataclass
class Form:
    method: str
    url: str
    fields: dict[str, str]
    typed: list[str]
    """The names of the inputs that take free text."""
    shown: list[str]
    """The names of all inputs that are not hidden."""
    buttons: dict[str, dict[str, str]]
    """By label, what pressing each adds to the fields."""


def elements(response):
    return tinyhtml5.parse(response.text, namespace_html_elements=False)


def words_in(element):
    return " ".join("".join(element.itertext()).split())


def link_to(response, label):
    found = next(one for one in elements(response).iter("a") if words_in(one) == label)
    return str(response.url.join(found.get("href")))


def forms_in(response):
    return [_form(response, one) for one in elements(response).iter("form")]


def form_in(response, field):
    """The first form that has an input of this name."""
    forms = elements(response).iter("form")
    return next(
        _form(response, one) for one in forms if one.find(f".//*[@name='{field}']") is not None
    )


def _form(response, element):
    form = Form(
        element.get("method", "get"),
        str(response.url.join(element.get("action", ""))),
        {},
        [],
        [],
        {},
    )
    for one in _enabled(element):
        name, kind = one.get("name"), one.get("type", "text")
        form.shown += [name] * (one.tag in ("input", "select", "textarea") and kind != "hidden")
        if one.tag == "button":
            form.buttons.setdefault(words_in(one), {name: one.get("value", "")} if name else {})
        elif not name or kind == "file" or (kind == "checkbox" and one.get("checked") is None):
            continue
        elif one.tag == "select":
            options = list(one.iter("option"))
            chosen = [option for option in options if option.get("selected") is not None]
            form.fields[name] = (chosen or options)[0].get("value") if options else ""
        elif one.tag in ("input", "textarea"):
            form.fields[name] = one.text or one.get("value", "on" if kind == "checkbox" else "")
            form.typed += [name] * (kind == "text")
    return form


def _enabled(element):
    for child in element:
        if child.get("disabled") is None:
            yield child
            yield from _enabled(child)
