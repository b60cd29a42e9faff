import fc from 'fast-check';
import { ciFiles, findCiIncludes } from '../../activities/forges/ci-files';
import { commitMessage, pullRequestBody, pullRequestTitle } from '../../activities/forges/text';
import { activeTexts } from './active-texts';

const usage = { inputTokens: 1000, outputTokens: 200, cacheReadTokens: 34, cacheWriteTokens: 0 };
const bodyOf = (text) =>
  pullRequestBody({ report: text, check: { command: text, passed: false, output: text }, usage, runId: text });
const ACTIVE = /@\w|[#!]\d|g[hl]\\?-\d|issues\/\d|\[issue:|&#?\w+;|^\s*\/\w|\r|\[skip ci|^co-authored-by:/im;
const texts = activeTexts('ann', 'https://example.com/team/app/issues/1');

test('the body has the report, the check and the cost', () => {
  const report = '## Done\n\nSee `a.ts` and [the docs](https://example.com/a#b).';
  const check = { command: 'npm test', passed: true, output: '\u001b[32m3 passed\u001b[0m\r\n' };
  expect(pullRequestBody({ report, check, usage: { ...usage, costUsd: 0.5 }, runId: 'run-1' })).toBe(
    "### The agent's report\n\n> ## Done\n>\n> See `a.ts` and [the docs](https://example.com/a#b).\n\n" +
      '### The check passed\n\n```text\n$ npm test\n3 passed\n```\n\nRun `run-1`: 1,234 tokens, $0.5000.',
  );
  expect(pullRequestBody({ report: '', usage, runId: 'a' })).toMatch(/gave none.*No check was run.*price unknown/s);
});

test('a title and a subject are the first line, and a message loses nothing of a long one', () => {
  expect(pullRequestTitle('\ufeff\r\n# Read  UTF-8\r\nand more')).toBe('Read UTF-8');
  expect(commitMessage('Fix it\r\nbecause')).toBe('Fix it\n\nbecause');
  const long = 'word '.repeat(30).trim();
  expect(commitMessage(long)).toBe(`${long.slice(0, 71)}…\n\n${long}`);
  expect([pullRequestTitle(' '), commitMessage('')]).toEqual(Array(2).fill('Apply the changes of a coding agent'));
});

test.each(texts)('%j does nothing', (text) => {
  for (const written of [bodyOf(text), pullRequestTitle(text), commitMessage(text)]) {
    expect(written).not.toMatch(ACTIVE);
    expect(written).not.toMatch('Fixes WEB-1');
  }
  expect(bodyOf(text)).not.toMatch(/<[\w!/]|!\[|\]:|\]\(\.|:\/\/example/);
});

test('no mix of such pieces is active, leaves its block or passes a limit, wherever it is cut', () => {
  const piece = fc.constantFrom(...'@#!&/<`\n\r\0\u202e 1a;😀', '```', 'GH-', '\u001b[1m', 'issues/', '://', '\ud83d');
  const text = fc.tuple(fc.array(piece, { minLength: 1 }), fc.constantFrom(1, 30, 20_000));
  const holds = ([pieces, times]) => {
    const input = pieces.join('').repeat(times);
    const [body, title, message] = [bodyOf(input), pullRequestTitle(input), commitMessage(input)];
    for (const written of [body, title, message]) expect(!ACTIVE.test(written) && written.isWellFormed()).toBe(true);
    expect(body.match(/^ *```.*/gm)).toEqual(['```text', '```']);
    expect(body.length).toBeLessThan(60_000);
    expect(title).toMatch(/^.{1,245}$/);
  };
  const examples = ['@', '`', '\n\n\n\n@', '/a\n', '@@\n'].map((it) => [[[it], 30_000]]);
  fc.assert(fc.property(text, holds), { seed: 1, numRuns: 100, examples });
});

test('CI files are told from others', () => {
  const ci = [
    ...['.github/workflows/ci.yml', '.GitHub/Workflows/a\nb.yaml', '.github/actions/a/index.js', 'tools/action.yml'],
    ...['.gitea/workflows/a.yml', '.forgejo/workflows/.a.yml', '.github', '.github/workflows', '.circleci/config.yml'],
    ...['.gitlab-ci.yml', 'web/.gitlab-ci.yml', 'ci/build.gitlab-ci.yml', '.gitlab/ci/test.sh', '.gitlab/a.yml'],
  ];
  const others = ['.github/CODEOWNERS', '.github/ISSUE_TEMPLATE/bug.yml', 'docs/.github/workflows/a.yml', 'a/b.yml'];
  expect(ciFiles([...ci, ...others])).toEqual(ci);
});

test('local actions and includes count wherever they are', async () => {
  const files = {
    '.github/workflows/a.yml':
      'jobs: { a: { steps: [{ uses: ./tools/(deploy)/ }, { uses: ./ }, { uses: src/a@v1 }] } }',
    '.gitlab-ci.yml': 'include:\n  - /ci/a.yml\n  - local: "jobs/**.yml"\nb: !reference [a, b]',
    'ci/a.yml': 'include: deep.yml\nbroken: [',
    'deep.yml': 'include: [ci/a.yml, missing.yml]',
    'unused.yml': 'include: other.yml',
  };
  const included = await findCiIncludes(Object.keys(files), async (path) => files[path]);
  const ci = ['tools/(deploy)/main.js', 'ci/a.yml', 'jobs/a/b.yml', 'deep.yml', 'missing.yml'];
  expect(ciFiles([...ci, 'src/a/b.js', 'unused.yml', 'other.yml'], included)).toEqual(ci);
});
