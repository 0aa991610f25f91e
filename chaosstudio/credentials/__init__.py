"""Finding credentials, and masking them before anything is stored.

A form that only a credential has, such as `ghp_…` or a URL's login, is enough anywhere (`forms`).
So is a name such as `password` (`names`). A name such as `token` may also hold data, so its value
must look generated as well. `search` applies these rules to data, text and command lines, and
`urls` to addresses. `redaction` masks what they find. All run in linear time, on every call.
"""
