"""The server between an agent and its targets, which injects faults and records every call.

It keeps no state that matters: plans come from the journal, and records go into it. Five
primitives make it up.

- A **route** (`routing.Route`) says which run and which target a request belongs to.
- An **exchange** (`exchange.Exchange`) is one request and its response, over HTTP or stdio.
- A **call** (`exchange.Call`) is one use of a tool, model or peer, and becomes one event. An
  exchange carries any number: none for a handshake, several for a batch. A call whose result comes
  in a later exchange is recorded as deferred, and that exchange adds the result under its key.
- An **adapter** (`protocols.base.ProtocolAdapter`) finds the calls in a request and the replies in
  a response. It holds all that the proxy knows of a protocol.
- A **decision** (`decide.Decision`) holds the faults that fire on one call.

Start at `pipeline`, which takes a request through five steps. `admission` runs the second, and
`answering` the last three.

    route       decide      forward             mutate      record
    `routing`   `decide`    `relay`, `replay`   `mutate`    `exchange`, `recorder`

A call's start is in the journal before it is forwarded, and its outcome before the agent has the
end of the reply. A reply with no fault passes unchanged and unbuffered. `model_calls` forwards a
call to a model, unless its turn can be replayed or it would pass a cap. A long request to a model
is only counted before it is forwarded, and `model_requests` reads what is new in it a moment later.

`server` listens, with `http1`. `tracker` knows the exchanges in flight, and ends them with their
run. The server's heartbeat proves that the proxy was there, and `receiver` takes OTLP spans.
`oauth` lets an agent sign in to a server whose address it does not dial.
"""
