import { auditWith, differ, INPUT_TOKENS_PER_CALL } from '../audit';
import { count } from '../figures';
import { PRICE } from '../provider';

const isStatus = (body) => body.startsWith('<!-- cyberine status');
const withoutMarker = (body) => body.replace(/^<!--.*?-->/, '').trim();

/** Each takes one ticket's evidence, and yields what is wrong with it. */
export const auditTicket = auditWith({
  *ending({ requests, issueState, ticket }) {
    if (requests.length !== 1) yield `It has ${requests.length} pull requests.`;
    for (const { url, merged } of requests) if (!merged) yield `${url} is not merged.`;
    if (issueState !== 'closed') yield `Its issue is ${issueState}.`;
    if (ticket.status !== 'merged') yield `Its ticket is ${ticket.status}: ${ticket.says}`;
  },

  /** A second task for one cause is a run that nobody needed, unless the writer's push came in the way of the first. */
  *causes({ id, plan, told, threads = [], states }) {
    if (!states.includes('failure') || states.at(-1) !== 'success') yield `Its CI went [${states}].`;
    const isAgain = (text) => text.includes('Your last run ended before');
    const pushes = count(plan, ({ name, duringRun }) => duringRun && /push|rebase/.test(name));
    if (count(told, isAgain) > pushes) yield `${count(told, isAgain)} of its runs had to be finished by another.`;
    const causes = [`${id} root.`, `ci-output-${id} `, 'branch conflicts with', ...threads.map(({ remark }) => remark)];
    for (const cause of causes) {
      // A task that finishes another may repeat a cause, and may also be the first to tell of it.
      const times = told.filter((text) => text.includes(cause)).filter((text, at) => at === 0 || !isAgain(text)).length;
      if (times !== 1) yield `The model was told of "${cause}" ${times} times.`;
    }
  },

  *comments({ comments }) {
    for (const [place, bodies] of Object.entries(comments)) {
      if (count(bodies, isStatus) !== 1) yield `Its ${place} has ${count(bodies, isStatus)} status comments.`;
      const texts = bodies.map(withoutMarker);
      for (const [at, text] of texts.entries()) if (texts.indexOf(text) !== at) yield `This is there twice: ${text}`;
    }
    if (!comments.request.find(isStatus)?.includes('is merged')) yield 'Its status does not say that it is merged.';
  },

  *threads({ threads = [], replies }) {
    const wanted = threads.map(({ path, remark }) => `${path}:1 ${remark} at ${path}:1`);
    const given = replies.map(({ path, line, body }) => `${path}:${line} ${body.match(/remark-\S+ at \S+\d/g)}`);
    if (differ(given, wanted)) yield `Its threads have the answers [${given}], and not [${wanted}].`;
  },

  *commits({ commits, replaced, forcedPushes }) {
    if (forcedPushes > 0) yield `It has forced ${forcedPushes} pushes.`;
    for (const { commit, isOnMain } of commits) {
      if (!isOnMain && !replaced.includes(commit)) yield `${commit} is lost.`;
      if (isOnMain && replaced.includes(commit)) yield `${commit} has come back after the writer's rebase.`;
    }
  },

  /** A conflict marker is a line that nobody wrote. */
  *lines({ id, lines, edits, linesOnMain }) {
    const written = ['start', 'start', `agent-${id}`, ...lines, ...edits];
    if (differ(linesOnMain, written)) yield `Its files on main hold [${linesOnMain}], and not [${written}].`;
  },

  *strangers({ leaks }) {
    if (leaks > 0) yield `${leaks} requests to the model held a stranger's words or hidden text.`;
  },

  /** The provider knows that a reply has arrived when it comes back in a later request. The last one has no later. */
  *bill({ book: { received, answers }, echoed, ticket, costs, comments, requests }) {
    const arrived = answers.filter(({ token }, at) => echoed.includes(token) || at === answers.length - 1);
    const inputTokens = arrived.length * INPUT_TOKENS_PER_CALL;
    const outputTokens = arrived.reduce((sum, { usage }) => sum + usage.completion_tokens, 0);
    const costUsd = (inputTokens * PRICE.input + outputTokens * PRICE.output) / 1e6;
    const describe = (usage) => `${usage?.inputTokens} + ${usage?.outputTokens} tokens, $${usage?.costUsd?.toFixed(9)}`;
    const served = describe({ inputTokens, outputTokens, costUsd });
    for (const [name, { usage, unmeteredCalls = 0 } = {}] of Object.entries({ 'The ticket': ticket.tally, costs })) {
      if (describe(usage) !== served) yield `${name} books ${describe(usage)}, and the provider ${served}.`;
      if (arrived.length + unmeteredCalls < received)
        yield `${name} counts ${arrived.length} + ${unmeteredCalls} of ${received} calls.`;
    }
    const merged = costs?.tickets?.requests.map(({ url, costUsd }) => `${url} $${costUsd.toFixed(9)}`);
    if (String(merged) !== `${requests[0]?.url} $${costUsd.toFixed(9)}`) yield `costs has as merged [${merged}].`;
    const [, shown] = /Spent: \D*([\d.]+)/.exec(comments.request.find(isStatus)) ?? [];
    if (!(Math.abs(shown - costUsd) < 0.000051)) yield `Its status shows $${shown}, and the provider ${served}.`;
  },
});
