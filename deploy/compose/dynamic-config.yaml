# An agent's activities follow one another closely, and at the default rate each would wait for the next poll.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true
# Priorities are strict only within a partition. All four are still read, as they may hold older tasks.
matching.numTaskqueueWritePartitions:
  - value: 1
