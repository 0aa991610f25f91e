"""Filling in a page's main form and saving it."""

import re

from tests.support.html_forms import forms_in


def fields_of(page):
    """What a browser would send for the page's largest form, with line breaks as it sends them."""
    fields = max((form.fields for form in forms_in(page)), key=len)
    one_line = re.findall(r'<input type="text"[^>]* name="([^"]*)"', page.text)
    return {
        name: re.sub(r"\r\n?|\n", "" if name in one_line else "\r\n", text)
        for name, text in fields.items()
    }


def saved_with(visitor, url, changes):
    """The reply to opening a page, typing these into its form, and saving."""
    return visitor.post(url, {**fields_of(visitor.get(url)), "action": "save", **changes})
