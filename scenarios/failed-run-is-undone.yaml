name: a failed run is undone in reverse order, once each, and reports the rest
tools:
  book: {undo: released}
  email: {irreversible: true}
  insure: {undo: {raises: the insurer refused}}
  charge: {undo: refunded}
model:
  - calls: [book, email, insure, charge]
  - unavailable: 3
steps:
  - send: Book my trip
faults:
  - {crash: execute_tool, call: charge, at: effect}
  - {crash: compensate_tool, call: charge, at: end}
expect:
  runs: [failed]
  calls: {charge: outcome_unknown}
  undos: [charge, insure, book]
  reversals: {book: undone, email: irreversible, insure: failed, charge: undone}
