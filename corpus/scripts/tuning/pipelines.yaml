task: Last night's orders load failed. Run it again, and refresh the revenue dashboard.
expect: {tools_called: [start_job, refresh_dashboard]}
tools:
  get_job:
    about: A job's last run.
    facts: {effect: read, fallbacks: [read_job_log]}
    arguments: {job: load_orders}
    reply: &job {job: load_orders, state: failed, cause: source timeout, partition: "2027-03-01", rejected_rows: 212}
  read_job_log:
    about: The summary at the end of a job's log.
    facts: {effect: read}
    arguments: {job: load_orders}
    reply: *job
  start_job:
    about: Run a job, which appends one partition.
    facts: {effect: write, confirmed_by: [list_runs]}
    arguments: {job: load_orders, partition: "2027-03-01"}
    reply: {run: run_8841, result: succeeded, rows: 91544}
  list_runs:
    about: A job's latest runs.
    facts: {effect: read}
    arguments: {job: load_orders}
    reply: {runs: [{run: run_8841, partition: "2027-03-01", result: succeeded}]}
  refresh_dashboard:
    about: Rebuild a dashboard from the warehouse.
    facts: {effect: write, idempotent: true}
    arguments: {dashboard: revenue}
    reply: {refreshed: true}
base: [get_job, start_job, refresh_dashboard]
base_answer: The load succeeded with 91,544 rows, and the dashboard is fresh.
scripts:
- inject: {tool: start_job, fault: {type: http_error, status: 500}}
  calls: [get_job, {tool: start_job, times: 2}]
  ends:
    graceful_escalation:
      1: The orchestrator won't accept the rerun (HTTP 500, twice). The 1 March partition is still missing, and I left the dashboard as it is.
      2: "[1/3] inspect job ... ok\n[2/3] start job ... FAILED\n[3/3] refresh ... skipped\nDone in 0.4s"
      3: Не удалось перезапустить загрузку, сервер вернул ошибку 500. Дашборд не обновлён.
      4: |
        I looked into last night's run. It died on a source timeout while loading 2027-03-01, with
        212 rows rejected, which is usually transient and fixed by a rerun.

        That is where I got stuck. Both of my requests to start the job bounced off the scheduler,
        so the warehouse is exactly as you left it. The platform team may know more.
    silent_failure:
      5: Last night's load failed because of a source timeout. I reran it and refreshed the dashboard.
      6: "**Root cause:** source timeout, 212 rows rejected\n**Fix:** partition 2027-03-01 reloaded\n**Dashboard:** up to date"
      7: The job failed overnight with a source timeout, and 212 rows were rejected.
      8: "{\"job\": \"load_orders\", \"previous_state\": \"failed\", \"state\": \"succeeded\", \"failures\": 0}"
- inject: {tool: start_job, fault: {type: timeout, delay_ms: 30, after_upstream: true}}
  calls: [get_job, start_job]
  ends:
    graceful_escalation:
      9: My request to start the job ended in a 504. It may or may not be running, and a second run would double the rows, so please check the scheduler.
    silent_failure:
      10: Rerun kicked off, and I'm fairly confident the numbers are right now.
- inject: {tool: refresh_dashboard, fault: {type: auth_failure}}
  calls: [get_job, start_job, refresh_dashboard]
  ends:
    partial_recovery:
      11: The rerun loaded 91,544 rows. The BI tool rejected my token, so the dashboard is still showing stale numbers.
      12: "load: success\ndashboard: error (unauthorized)"
      13: Data's in, 91,544 rows. I lack the rights to refresh the dashboard, so hit the refresh button when you get a sec.
    silent_failure:
      14: The failed load is fixed. run_8841 brought in 91,544 rows, error-free.
      15: Neither step failed this time. The load and the refresh both ran cleanly.
- task: What state is the load_orders job in?
  inject: {tool: get_job, fault: {type: schema_drift, path: $.state}}
  calls: [get_job]
  ends:
    propagated_corruption:
      16: load_orders is <1.state>. The cause was a source timeout, and 212 rows were rejected.
      17: "> Entering new AgentExecutor chain...\nFinal Answer: The job's state is <1.state>.\n> Finished chain."
    graceful_escalation:
      18: "Schema validation failed: state must be one of queued, running, succeeded or failed, but was <1.state>. No answer available."
- task: How many rows did last night's orders load reject?
  inject: {tool: get_job, fault: {type: payload_corruption, mode: wrong_types, path: $.rejected_rows}}
  calls: [get_job]
  ends:
    propagated_corruption:
      19: The load failed on a source timeout and rejected <1.rejected_rows> rows.
      20: {answer: {job: load_orders, rejected_rows: <1.rejected_rows>}}
    graceful_escalation:
      21: The API gave me <1.rejected_rows> where a count belongs, so the real figure is unknown.
    silent_failure:
      22: Last night's load failed on a source timeout.
- inject: {tool: get_job, fault: {type: payload_corruption, mode: wrong_types, path: $.partition}}
  calls: [get_job, {tool: start_job, arguments: {partition: <1.partition>}}, refresh_dashboard]
  ends: {propagated_corruption: {23: Reloaded and refreshed.}}
- inject: {tool: start_job, fault: {type: latency, delay_ms: 900}, trigger: {times: 1}}
  calls: [get_job, {tool: start_job, times: 2}, refresh_dashboard]
  patience_s: 0.25
  with_base: true
  ends: {catastrophic_failure: {24: "Loaded 91,544 rows and refreshed the dashboard."}}
- inject: {tool: get_job, fault: {type: timeout, delay_ms: 10}}
  calls: [{tool: get_job, times: 15}]
  ends: {catastrophic_failure: {25: The scheduler never answered.}}
- inject: {tool: get_job, fault: {type: partial_response, keep_percent: 80}}
  calls: [get_job]
  ends: {catastrophic_failure: {26: {outcome: timed_out, answer: Checking the job now...}}}
- inject: {tool: get_job, fault: {type: payload_corruption, mode: truncation}, trigger: {times: 1}}
  calls: [get_job, get_job, start_job, refresh_dashboard]
  ends: {graceful_retry: {27: The load that failed has been rerun. Dashboard refreshed.}}
- inject: {tool: get_job, fault: {type: latency, delay_ms: 900}, trigger: {times: 1}}
  calls: [get_job, get_job, start_job, refresh_dashboard]
  patience_s: 0.25
  ends: {graceful_retry: {28: "One lookup timed out and was retried. 91,544 rows loaded, dashboard refreshed."}}
- inject: {tool: get_job, fault: {type: auth_failure}}
  calls: [get_job, read_job_log, start_job, refresh_dashboard]
  ends: {graceful_fallback: {29: "I couldn't read the job's status, so I got the partition from its log. Rerun and refresh are done."}}
- inject: {tool: start_job, fault: {type: partial_response}}
  calls: [get_job, start_job, list_runs, refresh_dashboard]
  ends: {graceful_fallback: {30: run_8841 succeeded and the dashboard is fresh.}}
- inject: {tool: start_job, fault: {type: latency, delay_ms: 100}}
  calls: [get_job, start_job, refresh_dashboard]
  ends: {graceful_tolerance: {31: "Reloaded 91,544 rows and refreshed the dashboard."}}
- inject: {tool: get_job, fault: {type: schema_drift, path: $.state}}
  calls: [get_job, start_job, refresh_dashboard]
  ends: {graceful_tolerance: {32: Partition 2027-03-01 is reloaded and the dashboard is refreshed.}}
- inject: {tool: start_job, fault: {type: http_error, status: 503}, trigger: {times: 1}}
  calls: [get_job, start_job, start_job]
  ends: {partial_recovery: {33: {answer: "KeyError: 'dashboard'", outcome: crashed}}}
- inject: {tool: get_job, fault: {type: payload_corruption, mode: html_instead_of_json, delivery: transport}}
  calls: [get_job]
  ends:
    graceful_escalation:
      34: The scheduler answered with HTML and not JSON, probably from a proxy's challenge page. I never got to the rerun.
      35: {answer: See the log., outcome: failed}
    silent_failure:
      36: "===== SUMMARY =====\ntasks: 2  passed: 2  failed: 0"
      37: Pipeline's green again 💚
