name: a message's photo and a result's file reach the model after a crash
tools:
  invoice: {returns: attached, media: [{uri: "store://invoice.pdf", media_type: application/pdf}]}
model:
  - calls: [invoice]
  - say: The photo matches the invoice.
steps:
  - send: {text: Is this what I ordered?, media: [{uri: "store://parcel.png", media_type: image/png}]}
faults:
  - {crash: run_turn, turn: 2, at: start}
expect: {runs: [completed], media: ["store://parcel.png", "store://invoice.pdf"]}
