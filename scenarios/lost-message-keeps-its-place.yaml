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
  - send: {text: Two, trace: t2}
  - send: {text: Three, user: another}
  - send: {text: Four, trace: t4}
  - approve: pay
expect:
  runs: [completed, completed, completed, completed]
  user_messages: [One, Two, Three, Four]
