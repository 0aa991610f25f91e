"""The one store that the proxy and the studio share: plans go in, and records come out.

The studio publishes a `RunPlan` (`plan`) under a token. Proxies append each call's start and
outcome, and the new pieces of a long request to a model (`domain.pieces`). The studio seals the
run, reads the entries into its database, and deletes them.

- `interface` defines the operations, and makes one write of all that is waiting. `sqlite`
  implements them for one machine, and `redis` for a cluster.
- `presence` proves that a proxy was running for the whole of a run.
- `wakeup` lets the processes of one machine sleep until there is work.
- `uploads` carries the entries of a runner's private journal to a studio.
"""
