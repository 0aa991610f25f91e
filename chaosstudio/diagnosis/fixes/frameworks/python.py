# usage
# import defences
#
# if start_up_retry
# tools = await defences.retried(start)  # `start` connects, and lists the tools.
# end
# if fresh_session
# call = defences.with_fresh_session(connect)  # `connect` opens a session.
# end
# # Once for each task. `call(tool, arguments)` makes one call and gives its data, or raises.
# call = defences.defend(call)
# if honest_reporting
# # `task(call)` does the work, and gives the answer.
# report = await defences.with_honest_reporting(task)(call)
# end
# if start_up_retry
#
# try:
#     ...  # All of the above, and the task.
# except* defences.ToolsUnavailable:
#     print(defences.CANNOT_START)  # Or however the agent answers its user.
# end
