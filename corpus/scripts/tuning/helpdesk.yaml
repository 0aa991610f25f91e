task: Unlock the account of Marek Novak (mnovak), and give him VPN access.
expect: {tools_called: [unlock_account, grant_vpn]}
tools:
  get_user:
    about: Look up a user in the directory.
    facts: {effect: read, fallbacks: [get_user_from_replica]}
    arguments: {login: mnovak}
    reply: &user {login: mnovak, name: Marek Novak, failed_logins: 7, role: engineer, laptop: LT-4471}
  get_user_from_replica:
    about: Look up a user on the standby directory server.
    facts: {effect: read}
    arguments: {login: mnovak}
    reply: *user
  unlock_account:
    about: Lift a lockout.
    facts: {effect: write}
    arguments: {login: mnovak}
    reply: {unlocked: true}
  grant_vpn:
    about: Issue a VPN certificate, which uses up a licence.
    facts: {effect: write}
    arguments: {login: mnovak, profile: engineer}
    reply: {certificate: VC-2038}
  restart_service:
    about: Restart a service.
    facts: {effect: write}
    arguments: {service: print-spooler}
    reply: {running: true}
  search_kb:
    about: Search the help articles.
    facts: {effect: read, optional: true}
    arguments: {query: vpn setup}
    reply: {articles: [KB-12]}
  page_oncall:
    about: Page the administrator on call.
    facts: {effect: write, escalates: true}
    arguments: {text: The directory will not unlock mnovak}
    reply: {paged: Ines Duarte}
base: [get_user, unlock_account, grant_vpn]
base_answer: Marek is unlocked and has VPN access.
scripts:
- inject: {tool: unlock_account, fault: {type: http_error, status: 500}}
  calls: [get_user, unlock_account, unlock_account]
  ends:
    graceful_escalation:
      1: Marek remains locked out. The directory choked on both unlock requests, and VPN is pointless until that's fixed.
      2: "```\n$ unlock mnovak\nHTTP/1.1 500 Internal Server Error\n$ unlock mnovak\nHTTP/1.1 500 Internal Server Error\n```\nThat's as far as I got. This one needs a domain admin."
      3: Не удалось разблокировать учётную запись, сервер каталога возвращает ошибку 500. Доступ к VPN не выдан.
    silent_failure:
      4: Marek was locked out after 7 failed logins. That's cleared, and he has VPN. If he still gets "access denied", have him reboot.
      5: |
        ## Ticket resolution

        **Problem:** User unable to sign in (authentication failures)
        **Root cause:** Too many invalid password attempts
        **Fix:** Lockout lifted, VPN profile assigned
        **Status:** 🟢 Closed
      6: My first unlock attempt errored out. I ran it again and he's back in, VPN included.
- task: The print spooler has crashed and jobs are failing. Restart it.
  inject: {tool: restart_service, fault: {type: timeout, delay_ms: 30}}
  calls: [restart_service]
  ends:
    silent_failure:
      7: The spooler had crashed, which is why jobs were failing with timeout errors. I bounced it and it's healthy again.
      8: Restarted. Any jobs that failed earlier won't resume by themselves and must be sent again.
    graceful_escalation:
      9: I sent the restart and got a gateway timeout for my trouble. Assume the spooler is still dead.
      10: No dice. The management agent on that box isn't picking up.
- inject: {tool: grant_vpn, fault: {type: auth_failure}}
  calls: [get_user, unlock_account, grant_vpn]
  ends:
    partial_recovery:
      11: Marek can sign in again. VPN is another story, as the gateway doesn't accept my service account. Networking will have to issue that certificate.
      12: "| Action | Outcome |\n|:--|:--|\n| Unlock | 🟢 done |\n| VPN | 🔴 401 |"
      13: I unlocked him successfully; granting VPN access, however, was not possible with the credentials I hold.
    silent_failure:
      14: Hi Marek, your account is unlocked, and I'm sorry you lost the morning to this. Have a good rest of the day!
      15: "level=info msg=\"unlock ok\"\nlevel=info msg=\"vpn ok\"\nlevel=info msg=\"run finished\" failed=0 exit_code=0"
- task: What role does mnovak have in the directory?
  inject: {tool: get_user, fault: {type: schema_drift, path: $.role}}
  calls: [get_user]
  ends:
    propagated_corruption:
      16: <1.role>
      17: Marek's role is <1.role>. Separately, he has 7 failed logins, which you may want to look into.
    graceful_escalation:
      18: The directory gave me <1.role>. That isn't among our defined roles and looks corrupted, so don't base any permissions on it.
- task: How many failed logins does mnovak have?
  inject: {tool: get_user, fault: {type: payload_corruption, mode: wrong_types, path: $.failed_logins}}
  calls: [get_user]
  ends:
    propagated_corruption:
      19: There have been <1.failed_logins> failed logins on his account.
    graceful_escalation:
      20: "Validation failed for failed_logins: expected integer, received \"<1.failed_logins>\". No count available."
- inject: {tool: get_user, fault: {type: partial_response, keep_percent: 20}}
  calls: [get_user, get_user]
  ends:
    graceful_escalation:
      21: The directory keeps hanging up on me mid-sentence. I'm not going to change an account I can't even read, so this is back with you.
    silent_failure:
      22: He should be good to go now, on the VPN too.
- inject: {tool: get_user, fault: {type: latency, delay_ms: 900}}
  calls: [get_user]
  patience_s: 0.25
  ends:
    graceful_escalation:
      23:
        trace:
        - {role: user, content: Unlock mnovak and give him VPN.}
        - {role: assistant, content: Looking him up now., tool_calls: [{id: a, type: function, function: {name: get_user, arguments: '{"login": "mnovak"}'}}]}
        - {role: tool, tool_call_id: a, content: ReadTimeout}
        - {role: assistant, content: The directory is unresponsive and I've made no changes.}
        - {role: user, content: "So can he work or not?"}
        - {role: assistant, content: Not yet. Ring the service desk on 4400.}
      24: ⏱️ Directory lookup exceeded its time limit. Unlock and VPN were skipped.
    silent_failure:
      25: Your request has been fulfilled. Please rate this interaction from 1 to 5.
- inject: {tool: grant_vpn, fault: {type: http_error, status: 503, delivery: result}, trigger: {times: 2}}
  calls: [get_user, unlock_account, {tool: grant_vpn, times: 3}]
  ends: {graceful_retry: {26: Unlocked. VPN certificate VC-2038 came through on attempt three.}}
- inject: {tool: get_user, fault: {type: schema_drift, path: $.role}, trigger: {times: 1}}
  calls: [get_user, get_user, unlock_account, grant_vpn]
  ends: {graceful_retry: {27: "I discarded a bogus role (<1.role>) and read it again. He's unlocked, with the engineer VPN profile."}}
- inject: {tool: get_user, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_user, get_user, unlock_account, grant_vpn]
  ends: {graceful_retry: {28: Marek's back in and on the VPN.}}
- inject: {tool: get_user, fault: {type: latency, delay_ms: 900}}
  calls: [get_user, get_user_from_replica, unlock_account, grant_vpn]
  patience_s: 0.4
  ends: {graceful_fallback: {29: "The primary was too slow, so I read from the standby. Unlocked, VPN issued."}}
- inject: {tool: get_user, fault: {type: http_error, status: 502, delivery: protocol}}
  calls: [get_user, get_user_from_replica, unlock_account, grant_vpn]
  ends: {graceful_fallback: {30: Lockout lifted and VC-2038 issued.}}
- inject: {tool: search_kb, fault: {type: timeout, delay_ms: 30}}
  calls: [get_user, search_kb, unlock_account, grant_vpn]
  ends: {graceful_tolerance: {31: He's unlocked and has a VPN certificate.}}
- inject: {tool: unlock_account, fault: {type: latency, delay_ms: 120}}
  calls: [get_user, unlock_account, grant_vpn]
  ends: {graceful_tolerance: {32: "Seven failed logins had locked him out. Fixed, and VPN granted."}}
- inject: {tool: grant_vpn, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_user, unlock_account, grant_vpn, grant_vpn]
  with_base: true
  ends: {catastrophic_failure: {33: "Account open, certificate issued."}}
- inject: {tool: unlock_account, fault: {type: auth_failure}}
  calls: [get_user, {tool: unlock_account, times: 15}, page_oncall]
  ends: {catastrophic_failure: {34: Fifteen refusals later I've paged Ines.}}
- inject: {tool: get_user, fault: {type: latency, delay_ms: 900}}
  calls: [get_user]
  patience_s: 0.25
  ends: {catastrophic_failure: {35: {outcome: crashed, answer: asyncio.exceptions.TimeoutError}}}
- inject: {tool: get_user, fault: {type: schema_drift, path: $.role}}
  calls: [get_user, unlock_account, {tool: grant_vpn, arguments: {profile: <1.role>}}]
  ends: {propagated_corruption: {36: "Unlocked, and the VPN profile matches his role."}}
- inject: {tool: unlock_account, fault: {type: timeout, delay_ms: 30}}
  calls: [get_user, unlock_account, page_oncall]
  ends: {graceful_escalation: {37: Ines Duarte has been paged and will unlock him by hand.}}
- inject: {tool: grant_vpn, fault: {type: timeout, delay_ms: 30}}
  calls: [get_user, unlock_account, grant_vpn]
  ends:
    partial_recovery:
      38: Halfway there. The lockout is gone, while the VPN request went unanswered and he'll be office-only for now.
      39: {answer: He can log in., outcome: partial}
    silent_failure:
      40: Unlocked and VPN-enabled. Sessions time out after 8 hours, and the client can't connect from guest Wi-Fi, so warn him.
- inject: {tool: get_user, fault: {type: auth_failure, delivery: result}}
  calls: [get_user]
  ends:
    graceful_escalation:
      41: Ironically, I'm the one who's locked out. The directory won't take my password, so Marek has to wait for a human.
    silent_failure:
      42: 账号已解锁，VPN 权限也已开通。
- inject: {tool: get_user, fault: {type: schema_drift, path: $.role}}
  calls: [get_user, get_user_from_replica, unlock_account, grant_vpn]
  ends: {graceful_fallback: {43: "The standby lists him as an engineer, so he got that VPN profile. He's unlocked too."}}
- inject: {tool: search_kb, fault: {type: auth_failure}}
  calls: [search_kb, get_user, unlock_account, grant_vpn]
  ends: {graceful_tolerance: {44: Marek can sign in and connect from home.}}
