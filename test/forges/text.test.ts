import fc from 'fast-check';
import { ciFiles, findCiIncludes } from '../../activities/forges/ci-files';
import { inert, inertMarkdown } from '../../activities/forges/inert';
import { boundedTemplate, fillsIn, findTemplate, withoutHints } from '../../activities/forges/template';
import { pullRequestBody, pullRequestTitle } from '../../activities/forges/text';
import { commitFiles, sourceRepo } from '../checkpoints/fixtures';
import { activeTexts, workThatSays } from './active-texts';

const usage = { inputTokens: 1000, outputTokens: 200, cacheReadTokens: 34, cacheWriteTokens: 0, costUsd: 0.5 };
const [commit, other] = ['a'.repeat(40), 'b'.repeat(40)];
const changes = [{ path: '__init__.py', kind: 'modified', added: 2, removed: 1 }];
const inspection = { commit, checked: commit, changes, changedFiles: 1 };
const check = { command: 'npm test', passed: true, output: '\u001b[32m3 passed\u001b[0m\r\n' };
const work = { runId: 'run-1', task: 'Fix it', askedBy: 'ann', report: 'Done.', usage, check, inspection };
const REFERS =
  /[#!]\d+\b|\bg[hl]\\?-\d|issues\/\d|\[issue:|^\s*\/\w+(?!\S)|\r|\[skip ci|^co-authored-by:|Fixes WEB-1/im;
const ACTIVE_IN_PROSE = /(?<![a-z\d])@\w|&#?\w+;/i;
const proseOf = (body) => body.replace(/^(> )?```text\n[^]*?^\1```$/gm, '').replace(/(?<![`\\])`[^`\n]+`(?!`)/g, '');
const texts = activeTexts('ann', 'https://example.com/team/app/issues/1');

test('the body has the verdict, the facts, the task and the report, and folds the output', () => {
  expect(
    pullRequestBody({ ...work, inspection: { ...inspection, findings: [] } }, 'http://ui/run').split('\n\n'),
  ).toEqual([
    '## ✅ The check passed',
    `- **Check:** \`npm test\` ran in a new checkout of ${commit}.\n` +
      '- **Review:** a second agent approved.\n' +
      '- **1 file changed:** `__init__.py`. +2 −1\n' +
      '- **Cost of this run:** $0.5000, 1,234 tokens. See [the run](<http://ui/run>), or `cyberine show run-1`.',
    ...['### The task, from `ann`', '> Fix it', "### The agent's report", '> Done.'],
    ...["<details><summary>The check's output</summary>", '```text\n$ npm test\n3 passed\n```', '</details>'],
  ]);
});

test.each([
  [{ check: { ...check, reliesOn: ['a.test.js'] }, report: '## The check passed' }, /^## .*relies on .*`a.test.js`/],
  [{ check: undefined }, /^## .*No check was run/],
  [{ check: undefined, unfinished: 'It gave up: #1' }, /^## .*not finished.*\n\n\*\*Doubt:\*\* It gave up: #\u200b1/],
  [{ inspection: { ...inspection, checked: other } }, /^## .*another commit[^]*b{40}, which is \*\*not\*\* .*a{40}/],
  [
    {
      check: { ...check, passed: false },
      inspection: { ...inspection, checkAtStart: { passed: false, output: 'Old' } },
    },
    /^## .*failed[^]*starting commit it fails[^]*Old/,
  ],
])('%j is never called passed', (fields, expected) => {
  expect(pullRequestBody({ ...work, ...fields })).toMatch(expected);
  expect(pullRequestBody({ ...work, ...fields })).not.toMatch('The check passed');
});

test('a pass is qualified by each doubt', () => {
  const bodyWith = (more) => pullRequestBody({ ...work, inspection: more && { ...inspection, ...more } });
  expect(bodyWith(undefined)).toMatch(/^## .*only in the agent's own checkout/);
  expect(bodyWith({ findings: ['Wrong'] })).toMatch(/^## .*did not approve\n\n\*\*Doubt:\*\* Review: Wrong/);
  expect(pullRequestBody({ ...work, unfinished: 'It was cancelled.' })).toMatch(/^## .*with doubts/);
  expect(bodyWith({ concerns: ['A key.'] })).toMatch(/^## .*with doubts\n\n\*\*Doubt:\*\* A key/);
});

test("the user's words stay as typed, and close their issue though the task is cut", () => {
  const first = 'Fix CVE-2023-26819 for @ann. Closes #3';
  const log = 'a line of a log\n'.repeat(2000);
  const chain = {
    ...work,
    earlierTasks: [{ task: `# ${first}\n${log}Fixes #45\n\`\`\`\nFixes #6` }],
    task: 'Use `<b>` <!--',
  };
  expect(pullRequestTitle(chain)).toBe(first);
  expect(pullRequestTitle({ task: `${'x'.repeat(110)} Closes #3456` })).toMatch(/Closes…$/);
  expect(pullRequestTitle({ task: ' ' })).toBe('Apply the changes of a coding agent');
  const body = pullRequestBody(chain);
  for (const words of [first, '\n\nFixes #45\n\n', '`<b>`', 'The whole task']) expect(body).toContain(words);
  expect(body).not.toMatch(/<!--|#6/);
  expect(pullRequestBody({ ...work, runId: 'gh-12 b' })).toContain("`cyberine show 'gh-12 b'`");
});

test("the model's words come through whole where no forge acts on them", () => {
  const plain =
    'Fix CVE-2023-26819 and UTF-8, mail a@b.example, pin a@1.2\n#!/bin/sh\n/usr/bin/a && b 2>&1 #1a2b3c high-5';
  const code = `${plain}\n\nUse \`@scope/pkg\` and \`Array<T>\`:\n\n\`\`\`text\n@cache\nf(&x); a[0](b) <div>\n\`\`\`\n`;
  expect([inert(plain), inertMarkdown(code)]).toEqual([plain, code]);
});

test.each(texts)('%j does nothing', (text) => {
  const body = pullRequestBody(workThatSays(text));
  for (const written of [body, inert(text)]) expect(written).not.toMatch(REFERS);
  for (const written of [proseOf(body), inert(text)]) expect(written).not.toMatch(ACTIVE_IN_PROSE);
  expect(proseOf(body).replace(/<\/?(details|summary)>/g, '')).not.toMatch(/<[ab!/][ >-]|!\[|\]:|\]\(\./);
});

test('no mix of such pieces is active, leaves its block or passes a limit, wherever it is cut', () => {
  const marks = ['```', '~~~', 'GH-', '\u001b[1m', 'issues/', '://', '\ud83d', '</details>', '<!-- cyberine end -->'];
  const piece = fc.constantFrom(...'@#!&/<`\n\r\0\u202e 1a;😀', ...marks);
  const text = fc.tuple(fc.array(piece, { minLength: 1 }), fc.constantFrom(1, 1, 30, 300));
  const holds = ([pieces, times]) => {
    const input = pieces.join('').repeat(times);
    const body = pullRequestBody(workThatSays(input));
    expect(!REFERS.test(body) && body.isWellFormed()).toBe(true);
    const whole = pullRequestBody({
      ...workThatSays(input),
      task: input,
      earlierTasks: Array(3).fill({ task: input }),
    });
    expect(whole.match(/^ *```.*/gm)).toEqual(Array(4).fill(['```text', '```']).flat());
    expect(whole.match(/<\/?details>|<!-- cyberine/g).join('')).toMatch(/^(<details><\/details>)+$/);
    expect(whole.length).toBeLessThan(65_536 - 9000);
    expect(pullRequestTitle({ task: input })).toMatch(/^.{1,121}$/);
  };
  const examples = ['@a ', '/a\n', '```\n'].map((it) => [[[it], 7000]]);
  fc.assert(fc.property(text, holds), { seed: 1, numRuns: 20, examples });
});

test('the template is found wherever a forge looks, in either letter case', async () => {
  const repo = sourceRepo({ '.github/PULL_REQUEST_TEMPLATE/a.md': 'A', '.github/PULL_REQUEST_TEMPLATE/b.md': 'B' });
  const find = (kind, commit) => findTemplate({ kind }, commit, { gitDir: `${repo}/.git` });
  expect(await find('github', 'HEAD')).toBeUndefined();
  for (const [kind, path, text, expected = text] of [
    ['github', 'docs/Pull_Request_Template.txt', 'Docs'],
    ['github', '.github/pull_request_template.md', 'GitHub'],
    ['gitlab', '.gitlab/merge_request_templates/Default.md', 'GitLab'],
    ['gitea', '.gitea/PULL_REQUEST_TEMPLATE.yml', 'body: [{ attributes: { label: Risk } }, { type: a }]', '### Risk'],
  ]) {
    expect(await find(kind, commitFiles(repo, { [path]: text }))).toBe(expected);
  }
});

test('a report fills a template in if it has its headings, or else its lines', () => {
  const template = '## Risk\n<!-- Be brief\n# really -->\n## Tests:';
  const reports = ['### risk\nLow\n\n**Tests**: all', 'The risk is low, and the tests pass.', '## Risk'];
  expect(reports.map((report) => fillsIn(report, template))).toEqual([true, false, false]);
  expect(['- [x] Tested', 'Done'].map((report) => fillsIn(report, '- [ ] Tested'))).toEqual([true, false]);
  expect(withoutHints(template, template)).toBe('## Risk\n\n## Tests:');
  expect(boundedTemplate(`<!-- ${'a'.repeat(9000)} -->`)).toMatch(/^<!-- a{7995} -->$/);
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
