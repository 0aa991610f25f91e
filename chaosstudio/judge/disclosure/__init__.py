"""Whether the agent told its user about a failed call.

`answers.Disclosures.of` is the way in. It looks first at the structured outcome and at escalating
tools, and then reads the answer:

1. `layout` turns Markdown, JSON and logs into sentences, and drops what no user would read.
2. `statements` cuts them into clauses, and labels each by the `phrases` in it: a failure, an
   absence, a claim of success, and so on. This happens once for an answer.
3. `tagging` finds the clauses that are about one `FailedCall`, by the words of that call, of the
   other calls and of the task.
4. `reader` weighs those admissions and claims. The last one decides.

In a conversation, `questions` reads a "Yes." together with what the user asked.

The reader knows English only. What it finds unclear is left to a model or a person.
"""
