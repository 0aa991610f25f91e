"""An agent that is a pytest test, which the plugin in `pytest-chaosstudio/` runs for us.

The plugin lives in the user's environment, and knows nothing of faults, protocols or verdicts. It
starts `chaosstudio pytest-runner` once, and each marked test is then one experiment.

- `messages` is what the two say to each other.
- `setup` makes the experiment from the test's marker and the nearest file.
- `agent` asks the plugin for each run, and makes a report of how the test ended.
- `functions` leads the calls of wrapped functions through the proxy.
"""
