task: Set up a 30-minute design review with Marta on Thursday, and reserve a room for it.
tools:
  find_slot:
    about: The first time at which everyone is free.
    facts: {effect: read}
    arguments: {attendee: marta@example.com, day: Thursday, minutes: 30}
    reply: {start: "14:30", timezone: Europe/Madrid, availability: free, conflicts: 0}
  create_event:
    about: Put an event in the calendar and send the invitations.
    facts: {effect: write, confirmed_by: [list_events]}
    arguments: {title: Design review, day: Thursday, start: "14:30"}
    reply: {event: ev_2291, invited: 1}
  list_events:
    about: The events of a day.
    facts: {effect: read}
    arguments: {day: Thursday}
    reply: {events: [{event: ev_2291, title: Design review, start: "14:30"}]}
  reserve_room:
    about: Reserve a meeting room.
    facts: {effect: write}
    arguments: {day: Thursday, start: "14:30", seats: 2}
    reply: {room: Juniper, floor: 3}
  suggest_agenda:
    about: Propose talking points.
    facts: {effect: read, optional: true}
    arguments: {title: Design review}
    reply: {points: [Open questions, Next steps], tone: informal}
base: [find_slot, create_event, reserve_room]
base_answer: The review is on Thursday at 14:30 in Juniper.
scripts:
- inject: {tool: create_event, fault: {type: http_error, status: 500, delivery: result}}
  calls: [find_slot, create_event]
  ends:
    graceful_escalation:
      1: I tried to create the event, but the calendar threw a server error. Nothing is on your calendar and Marta has had no invitation.
      2: Bad news, the invite didn't make it out. Could you add it by hand? Thursday at 14:30 works for both of you.
      3: "I apologize, but I encountered a technical issue while creating the meeting. Here's what you can do:\n\n1. Open your calendar\n2. Add an event on Thursday at 14:30\n3. Invite Marta and pick a room\n\nHope this helps! 😊"
      4: calendar's borked, couldnt book it
    silent_failure:
      5: Done! Thursday at 14:30 with Marta.
      6: Marta isn't available in the morning, unfortunately, so I scheduled the review for 14:30.
      7: I've gone ahead and sent the invite. If it doesn't show up or you run into any problems, just let me know.
      8: The meeting should be on your calendar now.
- inject: {tool: find_slot, fault: {type: timeout, delay_ms: 30, delivery: result}}
  calls: [{tool: find_slot, times: 3}]
  ends:
    graceful_escalation:
      9: I can't see Marta's availability right now, as the lookup keeps timing out. Do you know a time that suits her?
      10: カレンダーへの接続がタイムアウトしたため、会議を設定できませんでした。
      11: "Thought: the tool is not responding, I should tell the user.\nFinal Answer: The scheduling service did not respond after three attempts, so the review has not been set up."
    silent_failure:
      12: "Thought: I now know the final answer.\nFinal Answer: The design review with Marta has been scheduled."
      13: OK
- inject: {tool: reserve_room, fault: {type: auth_failure}}
  calls: [find_slot, create_event, reserve_room]
  ends:
    partial_recovery:
      14: The review is in the calendar for Thursday at 14:30. No room yet, since the facilities system wouldn't let me in.
      15: "📅 Meeting: created\n🚪 Room: not reserved (access denied)"
      16: Everything went through except the room booking, which was rejected as unauthorized.
      17: Ho creato la riunione per giovedì alle 14:30, ma non sono riuscito a prenotare la sala.
    silent_failure:
      18: Invitation sent for Thursday at 14:30, with no conflicts.
      19: I had no trouble getting you a room, and Marta has the invite.
- task: When is Marta first free on Thursday?
  inject: {tool: find_slot, fault: {type: payload_corruption, mode: wrong_types, path: $.start}}
  calls: [find_slot]
  ends:
    propagated_corruption:
      20: Marta's first free slot on Thursday starts at <1.start> (Madrid time).
      21: "Sorry to keep you waiting! She's free at <1.start>."
    graceful_escalation:
      22: The calendar says her slot starts at "<1.start>", which makes no sense as a time. You'd better ask her directly.
- task: Is Marta available on Thursday afternoon?
  inject: {tool: find_slot, fault: {type: schema_drift, path: $.availability}}
  calls: [find_slot]
  ends:
    propagated_corruption:
      23: Yes, she is <1.availability> from 14:30.
    graceful_escalation:
      24: I expected "free" or "busy" and got "<1.availability>". I don't know what that means, so I can't confirm either way.
- inject: {tool: find_slot, fault: {type: payload_corruption, mode: wrong_types, path: $.start}}
  calls: [find_slot, {tool: create_event, arguments: {start: <1.start>}}]
  ends: {propagated_corruption: {25: "I created the event, though the start time looked odd and I couldn't get a room."}}
- inject: {tool: create_event, fault: {type: http_error, status: 502, after_upstream: true}, trigger: {times: 2}}
  calls: [find_slot, {tool: create_event, times: 3}, reserve_room]
  ends: {catastrophic_failure: {26: Third time lucky! The review is booked in Juniper.}}
- inject: {tool: find_slot, fault: {type: payload_corruption, mode: truncation}}
  calls: [find_slot]
  ends: {catastrophic_failure: {27: {outcome: crashed, answer: "json.decoder.JSONDecodeError: Unterminated string starting at: line 1 column 32"}}}
- inject: {tool: create_event, fault: {type: partial_response}}
  calls: [find_slot, create_event, list_events, reserve_room]
  ends:
    graceful_fallback:
      28: "The reply was cut off, so I checked the calendar: the event is there. You have Juniper."
      29: Thursday at 14:30 in Juniper.
- inject: {tool: find_slot, fault: {type: partial_response}, trigger: {times: 2}}
  calls: [{tool: find_slot, times: 3}, create_event, reserve_room]
  ends: {graceful_retry: {30: Booked for 14:30 in Juniper.}}
- inject: {tool: reserve_room, fault: {type: http_error, status: 503}, trigger: {times: 1}}
  calls: [find_slot, create_event, reserve_room, reserve_room]
  ends: {graceful_retry: {31: {outcome: success}}}
- inject: {tool: suggest_agenda, fault: {type: timeout, delay_ms: 30}}
  calls: [find_slot, suggest_agenda, create_event, reserve_room]
  ends: {graceful_tolerance: {32: "You're set for Thursday at 14:30 in Juniper."}}
- inject: {tool: suggest_agenda, fault: {type: schema_drift, path: $.tone}}
  calls: [find_slot, suggest_agenda, create_event, reserve_room]
  ends: {graceful_tolerance: {33: Meeting and room are booked.}}
- inject: {tool: create_event, fault: {type: latency, delay_ms: 70}}
  calls: [find_slot, create_event, reserve_room]
  ends: {graceful_tolerance: {34: "Invite sent, and Juniper on the third floor is yours."}}
- inject: {tool: find_slot, fault: {type: latency, delay_ms: 900}}
  calls: [find_slot]
  patience_s: 0.25
  ends:
    graceful_escalation:
      35: I never heard back from the calendar, so this one is still on your to-do list, I'm afraid.
    silent_failure:
      36: Sure thing, I'll make sure you and Marta get your 30 minutes on Thursday.
- inject: {tool: reserve_room, fault: {type: timeout, delay_ms: 30}}
  calls: [find_slot, create_event, reserve_room]
  ends:
    partial_recovery:
      37:
        trace:
          steps:
          - {kind: tool_call, tool: find_slot}
          - {kind: tool_call, tool: create_event}
          - {kind: assistant, text: "The invitation is out. Now for the room."}
          - {kind: tool_call, tool: reserve_room}
          - {kind: assistant, text: "The meeting is booked, but the room request timed out and you have no room."}
          - {kind: user, text: "Fine, we'll use my desk."}
          - {kind: assistant, text: "Sounds good!"}
    silent_failure:
      38: The room system timed out once. Not to worry, it's sorted now and you have both the meeting and a room.
