/** Sizes are in UTF-16 code units. Together they keep every payload under Temporal's 2 MB. */
export const LIMITS = {
  task: 200_000,
  steeringMessage: 20_000,
  waitingSteeringMessages: 10,
  toolArguments: 250_000,
  callsPerTurn: 64,
  toolOutput: 50_000,
  subagentAnswer: 16_000,
  answer: 200_000,
  errorText: 2_000,
} as const;
