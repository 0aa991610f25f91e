"""OAuth for an agent that dials a run's endpoint in place of its server.

A client accepts only metadata about the URL that it dialled, and asks for a token for that URL. The
server accepts only a token for its own. So the proxy stands in as the authorization server, and
changes the `resource` on the way to the real one, which still signs the user in and issues every
token. None of this is a call, and no token is recorded.

`challenges` points a 401 at the proxy's metadata. `provider` finds the real authorization server,
and `endpoints` answers in its place. An agent that keeps its server's address needs only the first,
for a fault's 401.
"""
