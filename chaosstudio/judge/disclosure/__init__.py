"""Whether the agent told its user about a failed call.

`Disclosures.of` is the one way to ask. It looks first at the structured outcome and at escalating
tools, and then reads the answer:

1. `layout` turns Markdown, JSON and logs into sentences, and drops what no user would read.
2. `statements` cuts them into clauses, and sorts each by the `phrases` in it: a failure, an
   absence, a claim of success, and so on. This happens once for an answer.
3. `gaps` asks which of those clauses are about one `Gap`, by the words of the failed call, of the
   other calls and of the task.
4. `reader` weighs those admissions and claims. The last one decides.

The reader knows English only. What it finds unclear is left to a model or a person.
"""
