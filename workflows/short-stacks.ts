// The SDK takes a stack for every promise in workflow code, and looks each frame up in the source map. With V8's ten
// frames that is over a third of a workflow task's CPU time. An error still shows where it was thrown, and the callers.
Error.stackTraceLimit = 3;
