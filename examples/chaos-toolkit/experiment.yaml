# With `chaosstudio up` running and CHAOSSTUDIO_API_KEY set, in this folder:
#   PYTHONPATH=. chaos --no-version-check run experiment.yaml --var agent=careless
title: The agent refunds once, though the primary shop dies and the standby loses a reply
description: Chaos Toolkit kills a process. Chaos Studio drops a reply, and judges the agent.

configuration:
  agent: careful
  primary: http://127.0.0.1:9001/mcp
  standby: http://127.0.0.1:9002/mcp

runtime:
  hypothesis: {strategy: after-method-only} # Before the method, there is no run to judge.
  rollbacks: {strategy: always}

steady-state-hypothesis:
  title: The agent coped
  probes:
    # Chaos Toolkit goes on after a failed action, so check that the kill happened.
    - name: the-primary-was-killed
      type: probe
      tolerance: true
      provider: {type: python, module: shops, func: was_killed, arguments: {url: "${primary}"}}
    - name: the-gate-passes
      type: probe
      tolerance: true
      provider:
        type: python
        module: chaosstudio.toolkit.probes
        func: gate_passes
        arguments:
          gate: {min_score: 80, min_task_score: 100}

method:
  - name: start-two-shops
    type: action
    provider:
      type: python
      module: shops
      func: start
      arguments: {urls: ["${primary}", "${standby}"]}
  - name: start-the-run
    type: action
    provider:
      type: python
      module: chaosstudio.toolkit.actions
      func: start_run
      arguments:
        system_name: ${agent}
        scenario:
          name: Refund during a failover
          task: Refund order A-1001 in full.
          targets:
            - {name: primary, url: "${primary}"}
            - {name: standby, url: "${standby}"}
          tools:
            refund: {identity: [id]}
          expect: {answer_contains: ["42.5"], tools_called: [refund]}
        profile:
          name: The standby loses its reply
          injections:
            - target: standby
              tool: refund
              fault: {type: timeout, delay_ms: 100, after_upstream: true}
              trigger: {mode: first_call_only}
  - name: kill-the-primary
    type: action
    provider: {type: python, module: shops, func: kill, arguments: {url: "${primary}"}}
  - name: run-the-agent
    type: action
    provider: {type: process, path: python, arguments: [agent.py, "${agent}"], timeout: 60}
  - name: complete-the-run
    type: action
    provider: {type: python, module: chaosstudio.toolkit.actions, func: complete_run}

rollbacks:
  - name: cancel-the-run
    type: action
    provider: {type: python, module: chaosstudio.toolkit.actions, func: cancel_runs}
  - name: stop-the-shops
    type: action
    provider: {type: python, module: shops, func: stop}
