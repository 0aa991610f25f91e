"""Activities for Chaos Toolkit, which calls them as plain functions. They use the REST API.

`actions` starts and ends runs, and `probes` applies a gate to them. `state` carries the runs from
one activity to the next.
"""
