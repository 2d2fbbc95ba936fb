name: a message whose signal was lost keeps its place between two that would share a run
tools:
  pay: {approval: Pay?}
model:
  - calls: [pay]
  - {say: Done., repeat: 4}
faults:
  - {crash: send, point: "send:3/signal:message/before", wake: never}
steps:
  - send: One
  - send: Two
  - send: {text: Three, user: another}
  - send: Four
  - approve: pay
expect:
  runs: [completed, completed, completed, completed]
  user_messages: [One, Two, Three, Four]
