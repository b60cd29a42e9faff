// Workflow interceptors that skip time: a timer fires at once, and the workflow's clock gains what it has not waited.
// The signal `skipUntil` says how far that may go. The workflow then stands still, and the query `skipped` tells so.
const {
  condition,
  defaultPayloadConverter: converter,
  defineQuery,
  defineSignal,
  setHandler,
} = require('@temporalio/workflow');

exports.interceptors = () => {
  let time = { skipped: 0, until: 0 };
  let standsStill = false;
  const inbound = {
    execute(input, next) {
      if (input.headers.time) time = converter.fromPayload(input.headers.time);
      const WorkflowDate = Date;
      globalThis.Date = class extends WorkflowDate {
        static now = () => WorkflowDate.now() + time.skipped;
      };
      setHandler(defineSignal('skipUntil'), (until) => void (time.until = until));
      setHandler(defineQuery('skipped'), () => (standsStill && time.skipped >= time.until ? time : undefined));
      return next(input);
    },
  };
  const outbound = {
    async startTimer(input, next) {
      standsStill = true;
      await condition(() => time.skipped < time.until).finally(() => (standsStill = false));
      await next({ ...input, durationMs: 1 });
      time.skipped += input.durationMs;
    },
    continueAsNew: (input, next) => next({ ...input, headers: { ...input.headers, time: converter.toPayload(time) } }),
  };
  return { inbound: [inbound], outbound: [outbound] };
};
