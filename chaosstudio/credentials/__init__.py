"""Telling credentials from data.

Three kinds of evidence count. A form that only a credential has, such as `ghp_…` or a URL's login,
is enough anywhere (`forms`). So is a name such as `password` (`names`). A name such as `token` may
also hold data, so its value must look generated as well. `search` applies these rules.

The proxy runs them on every call. Each takes time in proportion to its input.
"""
