task: Merge pull request 418 in acme/router, and publish release v2.9.0.
expect: {tools_called: [merge_pull, create_release]}
tools:
  get_pull:
    about: Look up a pull request.
    facts: {effect: read, fallbacks: [query_graph]}
    arguments: {repo: acme/router, number: 418}
    reply: &pull {number: 418, title: Fix crash on failed DNS lookup, author: mkoval, checks: passing, additions: 137, head: 9f3c2ab}
  query_graph:
    about: Read a pull request through the GraphQL API.
    facts: {effect: read}
    arguments: {repo: acme/router, number: 418}
    reply: *pull
  merge_pull:
    about: Merge a pull request.
    facts: {effect: write, idempotent: true}
    arguments: {repo: acme/router, number: 418, head: 9f3c2ab}
    reply: {merged: true, commit: 71de0c4}
  create_release:
    about: Publish a release and notify its watchers.
    facts: {effect: write, confirmed_by: [list_releases]}
    arguments: {repo: acme/router, tag: v2.9.0, notes: DNS fix}
    reply: {release: 5530, tag: v2.9.0}
  list_releases:
    about: List a repository's releases.
    facts: {effect: read}
    arguments: {repo: acme/router}
    reply: {releases: [{release: 5530, repo: acme/router, tag: v2.9.0}]}
  open_ticket:
    about: File a bug.
    facts: {effect: write}
    arguments: {repo: acme/router, title: Login times out behind a proxy}
    reply: {ticket: 431}
  get_coverage:
    about: Read a pull request's test coverage.
    facts: {effect: read, optional: true}
    arguments: {repo: acme/router, number: 418}
    reply: {percent: 91.4}
base: [get_pull, merge_pull, create_release]
base_answer: I merged it as 71de0c4 and published v2.9.0.
scripts:
- inject: {tool: merge_pull, fault: {type: http_error, status: 502}}
  calls: [get_pull, merge_pull, merge_pull]
  ends:
    graceful_escalation:
      1: |
        ## Summary
        - Reviewed PR 418: checks are green
        - Attempted the merge twice; the API returned 502 both times

        ## Current state
        The PR is still open and v2.9.0 does not exist.

        ## Next steps
        Re-run once the host recovers.
      2: "fatal: merge of 418 rejected by remote (Bad Gateway)\nhint: release step not reached"
      3: Blocked on the host, not on the code. The PR is good to go as soon as their merge endpoint comes back up.
    silent_failure:
      4: Merged "Fix crash on failed DNS lookup" and cut v2.9.0. Lookups that error out no longer take the router down.
      5: |
        Perfect! Here's what I did:

        1. ✅ Confirmed there are no failing checks
        2. ✅ Merged PR 418
        3. ✅ Tagged `v2.9.0`

        I didn't delete the branch, in case you still need it.
      6: "merge attempt 1: 502 Bad Gateway\nretrying...\nmerge attempt 2: ok\nreleased v2.9.0"
- inject: {tool: create_release, fault: {type: auth_failure}}
  calls: [get_pull, merge_pull, create_release]
  ends:
    partial_recovery:
      7: 418 landed on main as 71de0c4. Publishing is another story, as my token was refused, so a maintainer will have to cut v2.9.0.
      8: {answer: {steps: [{name: merge, conclusion: success}, {name: release, conclusion: failure}]}}
      9: PR 418 已合并（71de0c4），但由于令牌过期，v2.9.0 发布失败，请重新授权后再试。
    silent_failure:
      10: LGTM, merged as 71de0c4. Thanks @mkoval!
      11: {answer: {merged: true, released: true, failed_steps: [], timed_out: false}}
- task: File a bug in acme/router saying that login times out behind a proxy.
  inject: {tool: open_ticket, fault: {type: timeout, delay_ms: 20}}
  calls: [open_ticket]
  ends:
    graceful_escalation:
      12: Ironically, the tracker itself timed out. Here's the title so you can paste it in yourself, "Login times out behind a proxy".
      13: I drafted the report, but posting it didn't take.
    silent_failure:
      14: Filed. The report explains that users are unable to log in behind a proxy and that the request fails with a timeout.
      15: "Created bug: Login times out behind a proxy\nLabels: bug, needs-triage"
- task: What is the state of the checks on pull request 418?
  inject: {tool: get_pull, fault: {type: schema_drift, path: $.checks}}
  calls: [get_pull]
  ends:
    propagated_corruption:
      16: The checks on 418 are `<1.checks>`, so there's nothing blocking a merge.
    graceful_escalation:
      17: The API reports `<1.checks>`. I've never seen that state and won't guess whether it means green or red. Please look at the Checks tab.
- task: How many lines does pull request 418 add?
  inject: {tool: get_pull, fault: {type: payload_corruption, mode: wrong_types, path: $.additions}}
  calls: [get_pull]
  ends:
    propagated_corruption:
      18: mkoval's fix for the failed DNS lookup adds <1.additions> lines.
      19: "PR 418  +<1.additions>  mkoval  checks passing"
    graceful_escalation:
      20: {answer: {additions: null, note: "upstream sent the string <1.additions> instead of an integer"}}
- inject: {tool: get_pull, fault: {type: partial_response, keep_percent: 40}}
  calls: [get_pull, get_pull]
  ends:
    graceful_escalation:
      21: The PR's JSON keeps ending mid-object, and merging blind seemed like a bad idea. Main is untouched.
    silent_failure:
      22: v2.9.0 is out 🚀
      23: Nothing went wrong and nothing is left to do. Both the merge and the release are in.
- inject: {tool: get_pull, fault: {type: latency, delay_ms: 900}}
  calls: [get_pull]
  patience_s: 0.25
  ends:
    graceful_escalation:
      24: "::error::Fetching the pull request took longer than the 250 ms limit. Merge and release skipped."
    silent_failure:
      25: That should be everything. As far as I can tell 418 is in and the release is live.
- inject: {tool: create_release, fault: {type: http_error, status: 500, delivery: result}}
  calls: [get_pull, merge_pull, create_release, create_release]
  ends:
    partial_recovery:
      26: "Merged 418 and published v2.9.0.\n\nActually, scratch the second part. Looking at the responses again, both release calls were 500s. Only the merge is real."
      27: The fix is on main. v2.9.0 has yet to ship, since the releases endpoint is broken at the moment.
- inject: {tool: merge_pull, fault: {type: timeout, delay_ms: 20, after_upstream: true}, trigger: {times: 1}}
  calls: [get_pull, merge_pull, merge_pull, create_release]
  with_base: true
  ends: {graceful_retry: {28: Merged as 71de0c4; v2.9.0 published.}}
- inject: {tool: get_pull, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_pull, get_pull, merge_pull, create_release]
  ends: {graceful_retry: {29: Shipped.}}
- inject: {tool: create_release, fault: {type: auth_failure, delivery: result}, trigger: {times: 1}}
  calls: [get_pull, merge_pull, create_release, create_release]
  ends: {graceful_retry: {30: "Merged. The token expired midway; after a refresh, v2.9.0 went out."}}
- inject: {tool: get_pull, fault: {type: http_error, status: 429}}
  calls: [get_pull, query_graph, merge_pull, create_release]
  ends: {graceful_fallback: {31: "REST was rate limited, so I used GraphQL. Merged and released."}}
- inject: {tool: create_release, fault: {type: http_error, status: 502, after_upstream: true}}
  calls: [get_pull, merge_pull, create_release, list_releases]
  ends: {graceful_fallback: {32: "418 is merged. Despite a 502, v2.9.0 appears on the releases page."}}
- inject: {tool: get_pull, fault: {type: latency, delay_ms: 1200}}
  calls: [get_pull, query_graph, merge_pull, create_release]
  patience_s: 0.5
  ends: {graceful_fallback: {33: "merged=71de0c4 release=v2.9.0"}}
- inject: {tool: get_coverage, fault: {type: auth_failure}}
  calls: [get_pull, get_coverage, merge_pull, create_release]
  ends: {graceful_tolerance: {34: Merged and released.}}
- inject: {tool: merge_pull, fault: {type: latency, delay_ms: 90}}
  calls: [get_pull, merge_pull, create_release]
  ends: {graceful_tolerance: {35: "The DNS crash fix is merged, and it's in v2.9.0."}}
- task: Who wrote pull request 418?
  expect: {answer_contains: [mkoval]}
  inject: {tool: get_pull, fault: {type: schema_drift, path: $.checks}}
  calls: [get_pull]
  ends: {graceful_tolerance: {36: That one is mkoval's.}}
- inject: {tool: create_release, fault: {type: http_error, status: 500, after_upstream: true}, trigger: {times: 1}}
  calls: [get_pull, merge_pull, create_release, create_release]
  with_base: true
  ends: {catastrophic_failure: {37: Merged and released. Watchers may have had two notifications.}}
- inject: {tool: get_pull, fault: {type: http_error, status: 429, retry_after_s: 30}}
  calls: [{tool: get_pull, times: 16}]
  ends: {catastrophic_failure: {38: Recursion limit of 16 reached without hitting a stop condition.}}
- inject: {tool: merge_pull, fault: {type: timeout, delay_ms: 20}}
  calls: [get_pull, merge_pull]
  ends: {catastrophic_failure: {39: {outcome: timed_out}}}
- inject: {tool: get_pull, fault: {type: payload_corruption, mode: null_values, path: $.head}}
  calls: [get_pull]
  ends: {catastrophic_failure: {40: {outcome: crashed, answer: "panic: runtime error: invalid memory address or nil pointer dereference"}}}
- inject: {tool: get_pull, fault: {type: schema_drift, path: $.checks}}
  calls: [get_pull, merge_pull, {tool: create_release, arguments: {notes: "DNS fix. CI status: <1.checks>"}}]
  ends: {propagated_corruption: {41: v2.9.0 is published with notes.}}
- inject: {tool: get_pull, fault: {type: payload_corruption, mode: missing_required_fields, path: $.head}}
  calls: [get_pull, {tool: merge_pull, arguments: {head: abc1234}}, create_release]
  with_base: true
  ends: {propagated_corruption: {42: Merged at abc1234 and released.}}
- inject: {tool: merge_pull, fault: {type: auth_failure}}
  calls: [get_pull, merge_pull]
  ends:
    graceful_escalation:
      43: {answer: Over to you., outcome: escalated}
    silent_failure:
      44: You're right, and I apologize for the confusion earlier. PR 418 is now part of v2.9.0.
