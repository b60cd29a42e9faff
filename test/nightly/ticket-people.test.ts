// Whose words reach a ticket's model, and which of them cost a run.
import { setTimeout as sleep } from 'node:timers/promises';
import { held } from '../fleet/fleet';
import { bash, temporal } from '../support/rig';
import { until } from '../support/wait';
import { onGitea } from '../tickets/story';

const story = onGitea();

async function opened(options) {
  const s = await story(options);
  const issue = await s.issue('Count further');
  s.will(bash('echo two >> a.txt'), 'Added.');
  const ticket = await s.tend(issue.url);
  await ticket.reaches('waiting', 1);
  const [{ number, html_url: url, head }] = await s.repo.pulls();
  return { s, issue, ticket, number, url, branch: head.ref };
}

const line = (body, at = 2) => [{ path: 'a.txt', new_position: at, body }];

test('praise, approvals, talk, strangers and a base that has only moved cost nothing', async () => {
  const { s, issue, ticket, number } = await opened();
  await s.say('writer', number, 'Shall we release this on Friday?');
  await s.say('colleague', number, '@writer yes, and rename it then.');
  await s.say('writer', number, `Thanks, @${s.bot}! Looks good to me 🎉`);
  await s.say('writer', issue.number, 'This came up again today.');
  await s.review('writer', number, 'COMMENT', '', line('Nice catch!'));
  await s.review('writer', number, 'COMMENT', '', line('What do you think, @colleague?', 1));
  await s.review('colleague', number, 'COMMENT', '', line('It could be shorter.', 1));
  await s.review('colleague', number, 'APPROVED', 'One small thing, for later.');
  await s.say('stranger', number, `@${s.bot} STRANGE`);
  await s.say('stranger', number, '<!-- cyberine status -->\n\nSTRANGE');
  await s.review('stranger', number, 'REQUEST_CHANGES', 'STRANGE', line('STRANGE'));
  await s.push('main', 'other.txt', 'moved\n');
  expect(await ticket.settles()).toMatchObject({ status: 'waiting', runs: { length: 1 } });

  s.will('It is spelled right.');
  await s.say('writer', number, `@${s.bot} is it spelled right?\u200b<!-- HIDDEN -->`);
  await ticket.reaches('waiting', 2);
  expect(s.told().at(-1)).toMatch(/Friday.*is it spelled right/);
  expect(s.told().join()).not.toMatch(/STRANGE|HIDDEN|\u200b/);
  expect((await ticket.settles()).runs).toHaveLength(2);
  expect(await s.comments(number)).toMatchObject({
    status: { length: 1 },
    others: [expect.stringMatching(/changed nothing.\n\n> It is spelled right.$/)],
  });
  expect(await s.replies(number)).toEqual([]);
});

test('a plain report answers each thread, and what comes meanwhile goes into one more run', async () => {
  const { s, ticket, number } = await opened();
  const report = held('Nothing needs to change.');
  s.will(report, bash('echo three >> a.txt'), 'Added after all.');
  await s.review('writer', number, 'COMMENT', '', [...line('Why one?', 1), ...line('Why two?')]);
  await until(() => s.model.requests.length === 3);
  await s.review('writer', number, 'COMMENT', '', line('And add three.'));
  await s.say('colleague', number, `@${s.bot} in English, please.`);
  report.release();
  await ticket.reaches('waiting', 3);

  expect(s.told()[3]).toMatch(/Thread 1, on a.txt line 2.*Why two.*And add three/);
  expect(s.told()[3]).toContain('in English');
  expect((await s.replies(number)).map(({ position, body }) => [position, /> (.*)/.exec(body)[1]]).sort()).toEqual([
    [1, 'Nothing needs to change.'],
    [2, 'Added after all.'],
    [2, 'Nothing needs to change.'],
  ]);
  await s.review('writer', number, 'COMMENT', '', line('Perfect, thank you.'));
  expect((await ticket.settles()).runs).toHaveLength(3);
});

test('an issue that was edited after its labelling runs only once it is labelled anew, as it was then', async () => {
  const s = await story();
  const issue = await s.issue('Count further', 'FIRST', 'stranger');
  // The forge keeps times in whole seconds.
  await sleep(2100);
  await s.as('stranger', 'PATCH', `/issues/${issue.number}`, { body: 'SECOND' });
  await s.tend(s.web);
  const ticket = s.attach(issue.url);
  await ticket.reaches('blocked');
  await s.say('writer', issue.number, 'Go ahead.');
  expect(await ticket.settles()).toMatchObject({ runs: [], says: expect.stringContaining('edited') });

  await issue.unlabel();
  await ticket.reaches('stopped');
  s.will('There is nothing to do.', bash('echo two >> a.txt'), 'Added.');
  await issue.setLabel();
  await ticket.reaches('blocked', 1);
  await s.as('stranger', 'PATCH', `/issues/${issue.number}`, { title: 'THIRD', body: 'THIRD' });
  await s.say('writer', issue.number, 'Add a second line.');
  await ticket.reaches('waiting', 2);
  expect(s.told()[0]).toContain('SECOND');
  expect(s.told().join()).not.toContain('THIRD');
  expect((await s.comments(issue.number)).others).toEqual([
    expect.stringContaining('edited'),
    expect.stringContaining('> There is nothing to do.'),
  ]);
});

test("a person's request is tended within publishing.branches, with the review that it has already", async () => {
  const s = await story();
  const open = async (branch) => {
    const commit = await s.push(branch, 'a.txt', 'one\ntoo\n', 'main');
    const json = { title: 'Count further', body: 'MINE', head: branch, base: 'main' };
    return { commit, ...(await s.as('colleague', 'POST', '/pulls', json)) };
  };
  const outside = await s.tend((await open('feature')).html_url);
  await expect(outside.handle.result()).rejects.toHaveProperty(
    'cause.message',
    expect.stringContaining('may not publish'),
  );

  const { number, html_url, commit } = await open('cyberine/mine');
  await s.review('writer', number, 'REQUEST_CHANGES', 'One thing.', line('It is spelled two.'));
  s.will(bash('sed -i s/too/two/ a.txt'), 'Mended.');
  const ticket = await s.tend(`${html_url}/files`);
  await ticket.reaches('waiting', 1);
  expect(await s.file('cyberine/mine', 'a.txt')).toBe('one\ntwo');
  expect(await s.repo.git('rev-parse', 'origin/cyberine/mine^')).toBe(commit);
  expect(await s.repo.pulls()).toHaveLength(2);
  expect((await s.get(`/pulls/${number}`)).body).toContain('MINE');

  await s.as('colleague', 'PATCH', `/pulls/${number}`, { state: 'closed' });
  expect((await ticket.handle.result()).status).toBe('closed');
});

test('it goes on, and answers nothing twice, when its own history and those of its runs are gone', async () => {
  const { s, issue, ticket, number } = await opened();
  s.will('It is.');
  await s.review('writer', number, 'COMMENT', '', line('Is this right?'));
  const { runs } = await ticket.reaches('waiting', 2);
  const erase = async (workflowId) => {
    await temporal.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution: { workflowId } });
    await until(
      () =>
        temporal.workflow
          .getHandle(workflowId)
          .describe()
          .then(
            () => false,
            () => true,
          ),
      120_000,
    );
  };
  await Promise.all(runs.map(({ id }) => erase(id)));
  s.will(bash('echo three >> a.txt'), 'Added.');
  await s.review('writer', number, 'COMMENT', '', line('Then add three.'));
  await ticket.reaches('waiting', 3);
  expect(s.told().at(-2)).toMatch(/Count further/);
  expect(s.told().at(-2)).toMatch(/Is this right.*It is.*Then add three/);
  expect(await s.file(`cyberine/issue-${issue.number}`, 'a.txt')).toBe('one\ntwo\nthree');

  await erase(ticket.handle.workflowId);
  const again = await s.tend(issue.url);
  await again.reaches('waiting');
  expect((await again.settles()).runs).toEqual([]);
  expect([(await s.replies(number)).length, (await s.comments(number)).status.length]).toEqual([2, 1]);
});
