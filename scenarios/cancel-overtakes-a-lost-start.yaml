name: a run that a dead worker opened is closed by the cancellation that overtook it
tools:
  refund: {approval: "Refund?"}
model:
  - calls: [refund]
  - say: I did not refund it.
steps:
  - send: Refund it
  - send: And then tell me
  - reject: refund
faults:
  - {cancel: start_run, point: "start_run:2/end"}
  - {crash: start_run, point: "start_run:2/end"}
expect:
  runs: [completed, cancelled]
  user_messages: [Refund it, And then tell me]
