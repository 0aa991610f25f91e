"""Faults on an agent's own function tools, put into its model's conversation.

The proxy never sees such a tool run. It sees a model's reply ask for a call, and the agent's next
request carry the result. So a fault comes in one of two ways:

- **A result is replaced.** The tool has run, and the model gets damage or an error in place of its
  result, in that request and in every later one.
- **A call is withheld.** It is taken out of the reply, so the tool never runs. If the reply has
  other calls, the error joins their results. Otherwise the proxy itself gives the model the error
  and asks again. That is a **hidden turn**, and the agent gets the reply that follows it.

The agent's own history holds none of this, so `restoring` puts it back into each request. `calls`
records the calls and applies their faults, `watcher` reads the reply on its way to the agent, and
`memory` keeps what a later request needs. Each request to the model, hidden or not, is an ordinary
exchange of the pipeline, and `turn` leads through them.
"""
