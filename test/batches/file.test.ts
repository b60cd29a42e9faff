import { execFileSync } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { parse } from 'csv-parse/sync';
import { readBatchFile } from '../../cli/batch/file';
import { batchAsCsv } from '../../cli/batch/render';
import { emptyTally } from '../../workflows/contract/usage';
import { folder } from '../support/files';

const read = (name, text, options = {}) =>
  readBatchFile(join(folder({ [name]: text }), name), { batchId: 'b', defaults: {}, ...options });

const [A, B] = ['https://example.com/a.git', 'https://example.com/b.git'];
const TASKS = [
  { task: 'Rename "foo", then;\ntest the café', workspace: { repo: A, ref: '1.10' }, budget: { maxCostUsd: 1.5 } },
  { task: 'Fix lint', workspace: { repo: B }, publish: { pullRequest: true } },
];
const QUOTED = '"Rename ""foo"", then;\ntest the café"';
const ROWS = [
  ['task', 'repo', 'ref', 'max-cost', 'pr'],
  [QUOTED, A, '1.10', '1.5', 'no'],
  ['Fix lint', B, '', '', 'yes'],
];
const csv = (rows = ROWS, separator = ',') => `${rows.map((row) => row.join(separator)).join('\n')}\n`;
const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
const JSONL = TASKS.map((task) => JSON.stringify(task)).join('\n');

test('a zod schema as JSON is refused, in a task and as the default of all', async () => {
  const outputSchema = { def: { type: 'object', shape: {} }, type: 'object' };
  const refusal = 'line 1: outputSchema is not a JSON Schema';
  await expect(read('a.jsonl', JSON.stringify({ task: 'a', outputSchema }))).rejects.toThrow(refusal);
  await expect(read('a.jsonl', '{"task":"a"}', { defaults: { outputSchema } })).rejects.toThrow(refusal);
});

test.each([
  ['clean', csv()],
  ['with a BOM and CRLF', `\ufeff${csv().replaceAll('\n', '\r\n')}`],
  ['with CR', csv().replaceAll('\n', '\r')],
  ['with semicolons', csv(ROWS, ';')],
  ['with tabs', csv(ROWS, '\t')],
  ['with spaces after commas', csv(ROWS, ', ')],
  [
    'with headings as people write them',
    csv([['Task ', 'REPOSITORY', '"Ref"', 'Max Cost', 'Pull_Request'], ...ROWS.slice(1)]),
  ],
  ['with empty rows', csv([[''], ROWS[0], ['  '], ROWS[1], ['', '', ''], ROWS[2], ['', '']], ';')],
  ['with a title', `Q3 "cleanup, for all\nRepo,any\n\n${csv(ROWS, ';')}`],
  ["with Excel's separator line", `sep=;\n${csv(ROWS, ';')}`],
  ['with row numbers and a last separator', csv(ROWS.map((row, index) => [index || '', ...row, '']))],
  ['with its columns in another order', csv(ROWS.map((row) => row.toReversed()))],
  ['with semicolons and a decimal comma', csv(ROWS, ';').replace('1.5', '1,50')],
  ['with tabs and a decimal comma', csv(ROWS, '\t').replace('1.5', '$1,5')],
  ['in a fence', `\`\`\`\n${csv()}\`\`\``],
  ['in a fence with a language', `\n~~~~ csv\n${csv()}~~~~\n\n`],
  ['with TRUE and an exponent', csv().replace('yes', 'TRUE').replace('1.5', '1.5E+00')],
])('a CSV file %s gives the same tasks', async (_, text) => {
  expect(await read('Tasks.CSV', text)).toMatchObject({ tasks: TASKS, warnings: [] });
  expect((await read('tasks', text)).tasks).toEqual(TASKS);
});

test.each([JSONL, `\ufeff\n${JSONL.replace('\n', '\r\n  \r\n')}\r\n\r\n`])('so does JSON Lines (%#)', async (text) => {
  expect((await read('tasks.txt', text)).tasks).toEqual(TASKS);
});

test.each([
  ['t.jsonl', JSONL],
  ['t.json', JSONL],
  ['t.txt', JSONL],
  ['t.txt', `\`\`\`json\n${JSONL}\n\`\`\`\n`],
  ['t.csv', csv()],
  ['t.txt', csv(ROWS, '\t').replaceAll('\n', '\r\n')],
])('%s in UTF-16 of either byte order gives the same tasks (%#)', async (name, text) => {
  expect((await read(name, utf16(text))).tasks).toEqual(TASKS);
  expect((await read(name, utf16(text).swap16())).tasks).toEqual(TASKS);
});

test('a pipe is read like a file', async () => {
  const pipe = join(folder(), 'stdin');
  execFileSync('mkfifo', [pipe]);
  const [file] = await Promise.all([
    readBatchFile(pipe, { batchId: 'b', defaults: {} }),
    writeFile(pipe, utf16(JSONL)),
  ]);

  expect(file.tasks).toEqual(TASKS);
});

test('a fence within a task is part of its text', async () => {
  const task = '```sh\nmake\n```';
  expect((await read('t.csv', `task\n"${task}"\n`)).tasks).toEqual([{ task }]);
});

test.each([
  [';', '0,125', 0.125],
  [';', '1234,50', 1234.5],
  ['\t', '1,5E+01', 15],
  [',', '1.500', 1.5],
])('between %j, %s is %d', async (separator, cell, maxCostUsd) => {
  const { tasks } = await read('t.csv', `task${separator}max-cost\nTidy up${separator}${cell}`);
  expect(tasks).toEqual([{ task: 'Tidy up', budget: { maxCostUsd } }]);
});

test.each(['1,500', '1.500', '1.234,50', '1,234.50', '1 234,50', '1,2,3'])(
  'between semicolons, %s is refused',
  (cell) =>
    expect(read('t.csv', `task;max-cost\nTidy up;${cell}`)).rejects.toThrow(`line 2: max-cost: "${cell}" is not`),
);

const COSTS = 'task,max-cost\nTidy up,5\nFix the lint,5.25\nAdd a test,5.50\n';

test.each([
  ...['Total', 'SUM:', 'Grand total', 'Gesamtsumme', 'Total général', 'Итого', '合計', 'कुल', ''].map((caption) => [
    `${COSTS}${caption},15.75`,
    [5],
  ]),
  [`${COSTS}Subtotal,$15.75\nFix a,1\nFix b,2\nSous-total,3\nTotal,18.75`, [5, 8, 9]],
  ['task;max-cost\nFix a;0,1\nFix b;0,2\nSumme;0,3', [4]],
  ['No,task,Hours\n1,Fix a,2\n2,Fix b,4\nTotal,,6', [4]],
  [`${COSTS}Total of all 3 tasks,15.75`, [5]],
  ['task,max-cost,notes\nFix a,5,\nFix b,5.50,\nTotal,10.5,for the March sprint', [4]],
  [`${COSTS}Total,16\nTOTAL (3 tasks):,`, [5, 6]],
])('a row of totals is refused (%#)', async (text, lines) => {
  const { message } = await read('t.csv', text).catch((error) => error);
  expect([...message.matchAll(/line (\d+): It adds up/g)].map(([, line]) => Number(line))).toEqual(lines);
});

test.each([
  `${COSTS}Total the invoices,3`,
  `${COSTS}Fix totals,2`,
  'task,max-cost\nLint,1\nTest,1\nBuild,1\nShip,1',
  ',task\n1,Fix a\n2,Fix b\n3,Fix c\n4,Fix d',
  `task,repo,max-cost\nFix,${A},1\nFix,${A},1\nFix,${B},2\nFix,${B},3`,
])('a task is not taken for a total (%#)', async (text) => {
  expect(await read('t.csv', text)).toMatchObject({ lines: [2, 3, 4, 5], warnings: [] });
});

test('two words beside the sum of only two tasks may be a task', async () => {
  const file = await read('t.csv', 'task,max-rounds\nFix the lint,10\nAdd a test,20\nUpgrade React,30');
  expect(file).toMatchObject({ lines: [2, 3, 4], warnings: [expect.stringContaining('line 4: This row may')] });
});

test.each(['Summe,16', 'Summe,', 'Summe aller Aufgaben,15.75', 'Refactor,2'])(
  '%s may be either, and is kept with a warning',
  async (row) => {
    const warnings = [expect.stringContaining('line 5: This row may be a total')];
    expect(await read('t.csv', COSTS + row)).toMatchObject({ lines: [2, 3, 4, 5], warnings });
  },
);

test('in a file of one column, separators and quotes are text', async () => {
  const { tasks } = await read('t.csv', 'Task\nFix a, b; and "c"\n"Two, quoted"\n');

  expect(tasks.map(({ task }) => task)).toEqual(['Fix a, b; and "c"', 'Two, quoted']);
});

test('an unknown column is left out with a warning', async () => {
  const { tasks, warnings } = await read('t.csv', 'task,Owner,label:Team\nFix,Sam,web\n');

  expect(tasks).toEqual([{ task: 'Fix', labels: { Team: 'web' } }]);
  expect(warnings).toEqual([expect.stringContaining('line 1: The column "Owner" is not known')]);
});

test('defaults fill in what a task leaves out', async () => {
  const defaults = {
    ...{ task: 'Upgrade', check: 'make', labels: { team: 'web' } },
    ...{ workspace: { repo: A, ref: 'main' }, publish: { pullRequest: true } },
  };
  const { tasks } = await read('t.csv', `repo,ref,check,pr,label:team\n${B},,,,\n,v2,make test,no,api\n`, { defaults });
  const inFolder = await read('t.jsonl', '{"workspace":{"dir":"app"}}', {
    defaults: { ...defaults, publish: undefined },
  });

  expect(tasks).toEqual([
    { ...defaults, workspace: { repo: B, ref: 'main' } },
    {
      task: 'Upgrade',
      check: 'make test',
      labels: { team: 'api' },
      workspace: { repo: A, ref: 'v2' },
      publish: { pullRequest: false },
    },
  ]);
  expect(inFolder.tasks[0].workspace).toEqual({ dir: resolve('app') });
});

test.each([
  [
    't.csv',
    `Title\r\n\r\n${csv()}\r\n,${B}\r\nx,${B},,"1,5"`,
    /line 8: It has no task.*\n.*line 9: max-cost: "1,5" is not a number/,
  ],
  ['t.csv', `task,repo\nFix a, then b,${A}\n`, /line 2: Cell 3 has no heading/],
  ['t.csv', `task,repo\na,${A}\n"b,${A}\nc,${A}\n`, /line 3: The quotes of this row do not pair up/],
  ['t.csv', `task,repo\na,${A}\nTotal,\n`, /line 3: It adds up the rows/],
  ['t.csv', `task,repo\n"b,${A}\n"c, d",${A}\n`, /line 2: /],
  ['t.csv', `task,repo\n"b,${A}\n"c",${A}\n`, /line 2: The quotes/],
  ['t.csv', `task,repo\na,${A}\nTask,Repo,Ref\nb,${B}`, /line 3: It repeats the header/],
  ['t.csv', 'task,chek\na,make\n', /line 1: .*Did you mean "check"/],
  ['t.csv', 'task,Task\na,b\n', /line 1: There are two columns for "task"/],
  ['t.csv', 'Fix this\nFix that\n', /line 1: There is no header/],
  [
    't.csv',
    `task,repo,branch\na,${A},cyberine/x\nb,${B},cyberine/x\nc,${A},cyberine/x`,
    /^.*line 4: Line 2 publishes to/,
  ],
  ['t.csv', 'task,branch\na,cyberine/x', /line 2: Only a task on a repo can be published/],
  ['t.csv', `task,repo,ref\na,${A},--upload-pack=x`, /line 2: .*--upload-pack=x/],
  ['t.csv', 'task,repo\na,https://user:hunter2@example.com/a.git', /^(?!.*hunter2).*line 2: .*credentials/s],
  ['t.csv', 'task\n', /There are no tasks/],
  ['t.csv', `task\n${'a\n'.repeat(10_001)}`, /line 10002: There are more than 10000 tasks/],
  ['t.csv', Buffer.from('task\ncafé', 'latin1'), /line 2: .*"CSV UTF-8"/],
  ['t.csv', Buffer.from('task\nFix\n\x93\xfa\x96\x7b', 'latin1'), /line 3: .*"CSV UTF-8"/],
  ['t.csv', Buffer.from('task\nFix', 'utf16le'), /line 1: .*"CSV UTF-8"/],
  ['t.csv', Buffer.from('\xff\xfe\0\0t\0\0\0', 'latin1'), /line 1: .*"CSV UTF-8"/],
  ['t.csv', utf16('task\nFix').subarray(0, -1), /line 2: .*"CSV UTF-8"/],
  ['t.csv', '```csv\ntask,max-cost\nFix it,x\n```', /^.*line 3: max-cost.*\nNothing/],
  ['t.csv', 'Here:\n```csv\ntask,max-cost\nFix it,1\n```\nGood luck!', /line 5: It is a Markdown code fence/],
  ['t.csv', '~~~\ntask\nFix it\n~~~\n~~~csv\nFix more\n~~~', /line 4: It is a Markdown.*\n.*line 5: It is a Markdown/],
  ['t.jsonl', '', /There are no tasks/],
  [
    't.jsonl',
    `${JSONL}\n\n{"task":"a",}\n{"task":"a","chek":"x"}\n7`,
    /line 4: It is not valid JSON.*\n.*line 5: .*"chek".*\n.*line 6/,
  ],
  ['t.jsonl', '{"task":"a","maxToolRounds":"3"}', /line 1: .*maxToolRounds/],
  ['t.json', JSON.stringify(TASKS), /line 1: This is a JSON array/],
])('a fault is named with its line (%#)', async (name, text, message) => {
  await expect(read(name, text)).rejects.toThrow(message);
});

test('the cells of the CSV that a batch prints are no formulas', () => {
  const run = { id: '=id', status: 'failed', error: ' @SUM(1);=2', ...emptyTally(), published: { branch: '-b' } };
  const [row] = parse(batchAsCsv({ runs: [run] }, [{ task: '+1\n2' }]), { columns: true });

  expect(row).toMatchObject({ id: "'=id", branch: "'-b", task: "'+1 2", error: "' @SUM(1);=2", started: 'yes' });
});

test('a review is a yes, a no or an agent, and check files are parted by spaces', async () => {
  const { tasks } = await read('t.csv', 'task;review;checkFiles\na;Yes;*.{c,h} t/**\nb;no;\nc;reader;\n');

  expect(tasks).toEqual([
    { task: 'a', review: true, checkFiles: ['*.{c,h}', 't/**'] },
    { task: 'b', review: false },
    { task: 'c', review: 'reader' },
  ]);
});
