import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { inheritedFrom, tasksBefore } from '../../activities/job/follow-up';
import { parseSettings, readSettings } from '../../activities/job/repo-settings';
import { commitFiles, git, sourceRepo } from '../checkpoints/fixtures';

describe('.cyberine.yml', () => {
  test.each([
    ['', {}],
    ['# Nothing yet\n', {}],
    ['---\n', {}],
    ['check: ""', { check: '' }],
    ['setup: |\r\n  a\r\n  b\r\ncheck: c # why\r\n', { setup: 'a\nb', check: 'c' }],
    ['checkFiles: [t/, "**/*.{a,b}"]', { checkFiles: ['t/', '**/*.{a,b}'] }],
  ])('%j is read', (text, settings) => expect(parseSettings(text)).toEqual(settings));

  test.each([
    ['setup: a\nchek: b', /:2: Unknown key "chek"/],
    ['setup: a\nsetupAccess:\n  network: true', /:2: Unknown key "setupAccess"/],
    ['check: a\n\ncheck: b', /:3: .*unique/],
    ['setup: a\ncheck: echo a: b\n', /:2: This is not valid YAML/],
    ['setup: a\ncheck: "b\n', /:2: This is not valid YAML/],
    ['setup: a\n\tcheck: b', /:[12]: This is not valid YAML/],
    ['setup: a\n---\ncheck: b', /:2: .*several documents/],
    ['\ncheck: true', /:2: check: .*quotes/],
    ['\ncheck:\n', /:2: check: .*null/],
    ['\ncheck: [ -f a ]', /:2: check: .*quotes/],
    ['\nsetup:\n  - a\n  - b', /:2: setup: .*"\|"/],
    ['\ncheck: ! grep TODO a', /:2: .*quotes/],
    ['checkFiles:\n  - a\n  - *.snap', /:3: .*quotes/],
    ['checkFiles: tests', /:1: checkFiles: .*array/],
    ...['"a/[b"', '"{a,b"', '/a', '"!a"', '../a', '""', '1'].map((glob) => [
      `checkFiles:\n  - a\n  - ${glob}`,
      /:3: checkFiles\[1\]/,
    ]),
    ['# Run\nnpm test', /:2: Expected lines/],
    ['\ncheck: caf\ufffd', /:2: .*UTF-8/],
  ])('%j is refused with its line', (text, error) => expect(() => parseSettings(text)).toThrow(error));

  test('it is read from a commit, and only as a plain file of that name', async () => {
    const repo = sourceRepo({ '.cyberine.yml': '\ufeffcheck: a\n' });
    const read = (commit) => readSettings(commit, { gitDir: join(repo, '.git') });
    await expect(read(commitFiles(repo, { '.cyberine.yml': '#'.repeat(70_000) }))).rejects.toThrow('too large');
    expect(await read('HEAD~')).toEqual({ check: 'a' });
    git(repo, 'rm', '.cyberine.yml');
    symlinkSync('other', join(repo, '.cyberine.yml'));
    await expect(read(commitFiles(repo, {}))).rejects.toThrow('symlink');
    await expect(read(commitFiles(repo, { '.cyberine.yaml': '' }))).rejects.toThrow(/yaml:1: .*Rename/);
  });
});

describe('a follow-up', () => {
  const on = (repo) => ({ kind: 'checkout', repo });
  const published = { branch: 'cyberine/k', commit: 'c1' };
  const origin = {
    task: 'Second',
    terms: { workspace: on('https://example.com/team/app'), job: { check: 'a', earlierTasks: [{ task: 'First' }] } },
    publication: { plan: {}, published },
  };

  test.each([
    ['https://example.com/team/app/', 'a'],
    ['https://EXAMPLE.com/Team/app.git', 'a'],
    ['git@example.com:team/app.git', 'a'],
    ['ssh://git@example.com:2222/team/app', 'a'],
    ['https://example.com/team/app2', undefined],
    ['https://example.org/team/app', undefined],
  ])('on %s has the check %s', (repo, check) => expect(inheritedFrom(origin, on(repo), {}).job?.check).toBe(check));

  test('goes on with a branch only if it starts from what is there', () => {
    const goesOn = (named) => Boolean(inheritedFrom(origin, origin.terms.workspace, named).publication);
    expect([undefined, { ref: 'cyberine/k' }, { ref: 'main' }, {}].map(goesOn)).toEqual([true, true, false, false]);
  });

  test('knows which tasks are published, and never loses the first', () => {
    const flags = (plan) => tasksBefore(origin, plan, false).map((earlier) => earlier.published);
    expect([flags({ previous: published }), flags({})]).toEqual([
      [true, true],
      [undefined, undefined],
    ]);
    let { earlierTasks } = origin.terms.job;
    for (let number = 0; number < 50; number++)
      earlierTasks = tasksBefore({ task: `${number}`.repeat(90_000), terms: { job: { earlierTasks } } }, {}, false);
    expect([earlierTasks[0].task, earlierTasks.at(-1).task.slice(0, 2)]).toEqual(['First', '49']);
    expect(JSON.stringify(earlierTasks).length).toBeLessThan(41_000);
  });
});
