name: a stalled start's error does not end a call whose next start is under way
tools:
  pay: {idempotent: true, takes: 10s, raises: declined}
model:
  - calls: [pay]
  - say: It was declined.
faults:
  - {pause: execute_tool, at: effect}
steps:
  - send: Pay
  - wait: 15s
  - expect: {calls: {pay: running}, executions: {pay: 2}}
  - wait: 10s
expect:
  calls: {pay: error}
  runs: [completed]
