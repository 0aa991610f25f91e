"""`chaosstudio fix`: a coding assistant patches the agent, and the original gate tests its patch.

`command` has the steps. `failure` reads the stored run or search, and finds its file and its agent.
`worktree` is the git side of a private copy of the project, which `copying` fills, and in which
`regression` adds the failing profile to the file. `experiments` runs that file as `chaosstudio run`
does. `brief` is what the assistant is told, and `assistant` runs it. `protected` lists what it may
not change, with the help of `imports`. `proof` decides whether its patch is shown to work, and
`pull_request` describes it.
"""
