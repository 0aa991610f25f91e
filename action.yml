name: Chaos Studio
description: Run an AI agent with its tools failing, and fail the job if it copes badly.
branding: {icon: zap, color: purple}

inputs:
  file:
    description: The experiment file. By default chaos.yaml, or with none, a watched run.
    default: ""
  command:
    description: The agent's command, unless the file has it. Quotes work, and nothing is expanded.
    default: ""
  options:
    description: More options of `chaosstudio run`, such as `--trials 3`.
    default: ""
  working-directory:
    description: The folder to run in. The other paths are relative to it.
    default: .
  junit:
    description: Where to write the JUnit report.
    default: chaos.xml
  json:
    description: Where to write the JSON report.
    default: chaos.json

outputs:
  status:
    description: passed, failed, inconclusive, or error if the experiment gave no result.
    value: ${{ steps.run.outputs.status }}
  score:
    description: The resiliency score, from 0 to 100. Empty if there is none.
    value: ${{ steps.run.outputs.score }}
  task-score:
    description: The task score, from 0 to 100. Empty if there is none.
    value: ${{ steps.run.outputs.task-score }}
  exit-code:
    description: The exit code of `chaosstudio run`.
    value: ${{ steps.run.outputs.exit-code }}
  program:
    description: The path of the installed `chaosstudio`, for later steps.
    value: ${{ steps.install.outputs.environment }}/bin/chaosstudio

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false # The agent keeps the job's own Python.

    - id: install
      name: Install Chaos Studio
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        environment=$(mktemp -d "$RUNNER_TEMP/chaosstudio.XXXXXX")
        "$PYTHON" -I -m venv "$environment"
        cd "$GITHUB_ACTION_PATH"
        "$environment/bin/python" -I -m pip install --quiet --constraint constraints.txt .
        echo "environment=$environment" >>"$GITHUB_OUTPUT"

    - id: run
      name: Run the experiment
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CHAOS_ACTION_ENVIRONMENT: ${{ steps.install.outputs.environment }}
        CHAOS_ACTION_FILE: ${{ inputs.file }}
        CHAOS_ACTION_COMMAND: ${{ inputs.command }}
        CHAOS_ACTION_OPTIONS: ${{ inputs.options }}
        CHAOS_ACTION_JUNIT: ${{ inputs.junit }}
        CHAOS_ACTION_JSON: ${{ inputs.json }}
      run: |
        exec "$CHAOS_ACTION_ENVIRONMENT/bin/python" -I "$GITHUB_ACTION_PATH/deploy/github_action.py"
