import { planOf } from './workload';

export const INPUT_TOKENS_PER_CALL = 100;
/** A frozen pod cannot stop the processes of a run that has left it, and needs a sweep after it thaws. */
const OUTLIVING_MS = 90_000;

export const differ = (a, b) => String(a.toSorted()) !== String(b.toSorted());
const succeeded = (calls) => calls.filter(({ token, outcome }) => token && outcome === 'ok');
const tokensOf = (calls) => calls.map(({ token }) => token);
const editsOf = (calls) => tokensOf(succeeded(calls).filter(({ input }) => !input.background));

/** Each takes one run's evidence, and yields what is wrong with it. */
const AUDITS = {
  *endings({ id, report, children, calls }) {
    for (const { id, status, error } of [report, ...children]) {
      if (status !== 'completed') yield `${id} ended as ${status}: ${error}`;
    }
    const roles = children.map(({ task }) => /[a-z-]+(?=\.)/.exec(task)[0]);
    if (differ(roles, planOf(id).children)) yield `Its subagents were [${roles}].`;
    for (const { name, outcome, content } of calls) if (outcome === 'error') yield `A ${name} failed: ${content}`;
    if (planOf(id).setup && !report.check?.passed) yield 'Its check did not pass.';
  },

  *edits({ calls, edits }) {
    if (differ(edits, editsOf(calls))) yield `Its tree holds [${edits}], but [${editsOf(calls)}] reported success.`;
  },

  *merges({ calls, changes }) {
    const once = editsOf(calls).map((token) => `+${token}`);
    if (differ(changes, once)) yield `Its checkpoints made the changes [${changes}], and not [${once}].`;
    for (const { input, content } of calls.filter(({ input }) => input.isolated)) {
      const wrote = editsOf(calls).some((token) => token.includes(input.task.slice(0, -1).replace(' ', '-')));
      if (content.includes('Its work is merged') !== wrote) yield `Of "${input.task}" it was told: ${content}`;
    }
  },

  *commands({ calls, commands }) {
    const heard = tokensOf(commands);
    for (const [index, token] of heard.entries()) {
      if (heard.indexOf(token) !== index) yield `${token} ran twice.`;
      if (!tokensOf(calls).includes(token)) yield `${token} ran, but is not in the transcript.`;
    }
    for (const { name, token } of succeeded(calls)) {
      if (name === 'run_bash' && !heard.includes(token)) yield `${token} reported success, but never ran.`;
    }
  },

  *processes({ report, commands }) {
    for (const { token, endedAt } of commands) {
      if (endedAt > Date.parse(report.endedAt) + OUTLIVING_MS) yield `A process of ${token} outlived the run.`;
    }
  },

  *branch({ id, report: { published }, calls, tree, branches }) {
    const wanted = planOf(id).publish ? 1 : 0;
    if (branches.length !== wanted) yield `It has the branches [${branches.map(({ name }) => name)}].`;
    const commits = tokensOf(succeeded(calls).filter(({ input }) => input.command?.includes('git commit')));
    const merges = commits.filter((token) => token.includes('isolated')).slice(1);
    const expected = [...commits, ...merges.map(() => 'Merge'), `${id} root.`];
    for (const { name, commit, subjects, updates, ...branch } of branches) {
      if (name !== published?.branch || commit !== published.commit) yield `${name} is not what its result names.`;
      if (branch.tree !== tree) yield `${name} does not hold the files of the last checkpoint.`;
      if (updates !== 1) yield `${name} was pushed ${updates} times.`;
      // The commit of the leftovers is named for its files when it is the lesser part of the work.
      const found = subjects.map((it) => it.replace(/^Merge .*/, 'Merge').replace(/^Update .*/, `${id} root.`));
      if (differ(found, expected)) yield `${name} has the commits [${subjects}], and not [${expected}].`;
    }
  },

  *pullRequest({ id, report: { published, text }, pullRequests }) {
    const wanted = planOf(id).publish?.pullRequest ? 1 : 0;
    if (pullRequests.length !== wanted) yield `It has ${pullRequests.length} pull requests.`;
    for (const { url, state, body } of pullRequests) {
      if (url !== published?.pullRequestUrl || state !== 'open')
        yield `${url} is closed, or not the one in its result.`;
      if (body.split(text).length !== 2) yield `${url} does not hold the report once: ${body}`;
    }
  },

  *books({ report: { usage, usageByModel = {}, unmeteredCalls }, book: { received, answers } }) {
    const metered = usage.inputTokens / INPUT_TOKENS_PER_CALL;
    if (metered + unmeteredCalls < received) yield `It counts ${metered} + ${unmeteredCalls} of ${received} calls.`;
    let byModel = 0;
    for (const [name, { inputTokens }] of Object.entries(usageByModel)) {
      const booked = inputTokens / INPUT_TOKENS_PER_CALL;
      const answered = answers.filter(({ model }) => model === name).length;
      if (booked > answered) yield `It books ${booked} calls to "${name}", which answered ${answered}.`;
      byModel += booked;
    }
    if (byModel !== metered) yield `It books ${byModel} of its ${metered} metered calls to a model.`;
  },
};

/** Gives a function that says what is wrong with one run or ticket, each as `ID AUDIT: WHAT`. */
export const auditWith = (audits) => (evidence) =>
  Object.entries(audits).flatMap(([name, check]) =>
    [...check(evidence)].map((problem) => `${evidence.id} ${name}: ${problem}`),
  );

export const audit = auditWith(AUDITS);
