name: a cancelled run is closed under its own sender, not under that of a message it met in the queue
model: [Hello.]
faults:
  - {crash: send, point: "send:1/signal:message/before", wake: never}
  - {cancel: start_run, point: "start_run:2/write:open_run/after"}
  - {crash: start_run, point: "start_run:2/write:open_run/after"}
  - {pause: finalize_run, at: start}
steps:
  - send: One
  - send: {text: Two, scopes: [pay]}
expect:
  runs: [cancelled]
  user_messages: [One, Two]
