import { git } from '../checkpoints/fixtures';

const INPUT_TOKENS_PER_CALL = 100;

/** Holds what one ended run says against its files and the provider's books. Returns its figures and what is wrong. */
export async function audit({ client, result, remote, book }) {
  const { id, status, error, checkpoint, usage, unmeteredCalls } = result;
  const problems = status === 'completed' ? [] : [`It ended as ${status}: ${error}`];
  const report = await client.attach(id).report();
  const agents = [report, ...report.children];
  const messages = (await Promise.all(agents.map((agent) => client.attach(agent.id).transcript()))).flat();
  for (const child of report.children) {
    if (child.status !== 'completed') problems.push(`${child.id} ended as ${child.status}: ${child.error}`);
  }

  const outcomes = new Map(messages.map((message) => [message.toolCallId, message]));
  const edits = messages
    .flatMap(({ toolCalls = [] }) => toolCalls)
    .map((call) => ({ token: /edit-[\w-]+/.exec(call.arguments)?.[0], ...outcomes.get(call.id) }))
    .filter(({ token }) => token);
  const reported = edits.filter(({ isError }) => isError === false).map(({ token }) => token);
  const unknown = edits.filter(({ content }) => content?.startsWith('The outcome of this call is unknown'));
  if (reported.length + unknown.length < edits.length) problems.push(`An edit failed: ${JSON.stringify(edits)}`);

  const files = checkpoint ? git(remote, 'ls-tree', '-r', '--name-only', checkpoint).split('\n') : [];
  const found = [
    ...files.filter((path) => path.startsWith('edits/')).map((path) => path.slice('edits/'.length)),
    ...(files.includes('log') ? git(remote, 'show', `${checkpoint}:log`).split('\n') : []),
  ];
  if (String(found.sort()) !== String(reported.sort())) {
    problems.push(`Its tree holds [${found}], but these edits reported success: [${reported}].`);
  }

  const metered = usage.inputTokens / INPUT_TOKENS_PER_CALL;
  if (metered > book.answered || metered + unmeteredCalls < book.received) {
    problems.push(`It counts ${metered} metered and ${unmeteredCalls} unmetered calls for ${JSON.stringify(book)}.`);
  }

  const figures = {
    completed: Number(status === 'completed'),
    subagents: report.children.length,
    runsMoved: Number(messages.some(({ origin }) => origin === 'workspace')),
    editsKept: found.length,
    unknownOutcomes: unknown.length,
    providerCalls: book.received,
    providerFaults: book.faults,
    meteredCalls: metered,
    unmeteredCalls,
  };
  return { figures, problems: problems.map((problem) => `${id}: ${problem}`) };
}
