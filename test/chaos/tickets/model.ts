import { textOf } from '../../support/scripted/shared';
import { INPUT_TOKENS_PER_CALL } from '../audit';
import { chance } from '../random';

/** Stands in all that no model may read: a stranger's words, and hidden text. */
export const FORBIDDEN = 'not-for-the-model';

const TASK = /^(t\d+ root\.|Address the review|Fix the failing check|Merge \S+ and resolve|Go on with the work)/;
const THREAD = /^Thread (\d+), on (\S+) line (\d+):[^]*?(remark-[\w-]+)/gm;
const RESOLVE = `sed -i -E '/^(<{7}|={7}|>{7}|[|]{7})/d' shared/* work/*`;

/**
 * Plays the agent of the tickets `tN`, from what it is told alone. Whatever it is told, it runs one command, which also
 * adds the call's token as a line to `work/tN`, and then reports. It mends CI only if it was shown the check's output,
 * and takes out conflict markers only if it was told of a conflict.
 */
export function ticketModel({ seed }) {
  const logs = new Map();
  const holds = new Map();

  /** `echoed` are the replies that came back in a later request, and `edits` those whose command succeeded. */
  function logOf(ticket) {
    if (!logs.has(ticket)) logs.set(ticket, { echoed: new Set(), edits: new Set(), told: new Map(), leaks: 0 });
    return logs.get(ticket);
  }

  function hear(ticket, { raw, messages }) {
    const log = logOf(ticket);
    if (raw.includes(FORBIDDEN)) log.leaks++;
    for (const [at, message] of messages.entries()) {
      const [token] = /edit-t[\w-]+/.exec(JSON.stringify(message)) ?? [];
      if (message.role === 'assistant' && token) log.echoed.add(token);
      if (message.role === 'tool' && textOf(message).includes(`made ${token}`)) log.edits.add(token);
      if (message.role === 'user') log.told.set(`${at} ${textOf(message)}`, textOf(message));
    }
  }

  async function replyOf({ run: ticket, token, request: { messages } }) {
    // Each reply has a price of its own, so that one which is booked twice cannot make up for one that is left out.
    const usage = { prompt_tokens: INPUT_TOKENS_PER_CALL, completion_tokens: Math.ceil(chance(seed, token) * 1000) };
    const textsOf = (role, list) => list.filter((message) => message.role === role).map(textOf);
    const madeAt = messages.findLastIndex((message) => message.role === 'tool' && /made edit-/.test(textOf(message)));
    const news = textsOf('user', messages.slice(madeAt + 1)).join('\n');
    if (news) return { usage, text: token, calls: [['run_bash', { command: commandFor(ticket, token, news) }]] };

    await holds.get(ticket)?.();
    const task = textsOf('user', messages).findLast((text) => TASK.test(text));
    const answers = [...task.matchAll(THREAD)].map(
      ([, number, path, line, remark]) => `Thread ${number}: Done, ${remark} at ${path}:${line}.`,
    );
    return { usage, text: [`Reported as ${token}.`, ...answers].join('\n\n') };
  }

  function commandFor(ticket, token, news) {
    const steps = [
      /conflict/i.test(news) && RESOLVE,
      news.startsWith(`${ticket} root.`) && `echo agent-${ticket} >> shared/${ticket}`,
      news.includes(`ci-output-${ticket} `) && `touch mended/${ticket}`,
      `echo ${token} >> work/${ticket}`,
      chance(seed, `${token} commits`) < 0.5 && `git add --all && git commit -qm ${token}`,
      `echo made ${token}`,
    ];
    return steps.filter(Boolean).join(' && ');
  }

  /** Keeps a ticket's next report back, and so its run at work, from when `isReached` until `release`. */
  function hold(ticket) {
    const held = { isReached: false, release: undefined };
    const released = new Promise((resolve) => (held.release = resolve));
    holds.set(ticket, () => ((held.isReached = true), released));
    return held;
  }

  return { hear, replyOf, hold, logOf };
}
