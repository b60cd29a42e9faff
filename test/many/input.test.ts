import { label, time } from '../../cli/flags';
import { costsAsCsv } from '../../cli/commands/inspect';
import { labelsProblem } from '../../workflows/contract/limits';
import { emptyUsage } from '../../workflows/contract/usage';

const many = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, value]));

test.each([
  [null, /must be an object/],
  [['a=b'], /must be an object/],
  [{ n: 1 }, /"n" must be a string/],
  [{ '': 'x' }, /no key/],
  [{ 'a=b': 'x' }, /no key/],
  [JSON.parse('{"__proto__":"x"}'), /no key/],
  [{ ['k'.repeat(64)]: 'x' }, /limit is 63/],
  [{ k: 'v'.repeat(129) }, /limit is 128/],
  [{ k: 'a\nb' }, /one line/],
  [{ k: '\ud83d' }, /one line/],
  [many(21, ''), /limit is 20/],
  [many(4, '字'.repeat(128)), /limit is 1500/],
])('labels that cannot be kept are refused: %#', (labels, message) => {
  expect(labelsProblem(labels)).toMatch(message);
});

test('--label parts at the first equals sign, and takes a key once', () => {
  expect(label('équipe=a=b 🙂', label('constructor='))).toEqual({ constructor: '', équipe: 'a=b 🙂' });
  expect(() => label('team')).toThrow('KEY=VALUE');
  expect(() => label('team=a', { team: 'b' })).toThrow('twice');
});

test('a time is a span ago, or a date in UTC unless it has a zone', () => {
  expect(Math.round((Date.now() - time('7d')) / 3_600_000)).toBe(168);
  expect(['2026-01-31', '2026-01-31 09:30', '2026-01-31T09:30:00+02:00'].map((text) => time(text).toJSON())).toEqual([
    '2026-01-31T00:00:00.000Z',
    '2026-01-31T09:30:00.000Z',
    '2026-01-31T07:30:00.000Z',
  ]);
  for (const text of ['7', 'monday', '2026-02-30', '2026-13-01', '1/2/2026'])
    expect(() => time(text)).toThrow('Expected');
});

test('no cell of a CSV is a formula', () => {
  const sums = {
    runs: 1,
    usage: { ...emptyUsage(), costUsd: 1e-6 },
    unpricedCalls: 0,
    unmeteredCalls: 0,
    incompleteRuns: 0,
  };
  const keys = ['=1+1', '@SUM(A1)', '-2', ' =1', 'a;=1', 'say "a,b"', null];
  const lines = costsAsCsv({ by: '+team', groups: keys.map((key) => ({ key, ...sums })) }).split('\n');

  expect(lines[0]).toMatch(/^'\+team,runs,inputTokens/);
  expect(lines.slice(1)).toEqual(
    ["'=1+1", "'@SUM(A1)", "'-2", "' =1", '"a;=1"', '"say ""a,b"""', ''].map(
      (cell) => `${cell},1,0,0,0,0,0.000001,0,0,0`,
    ),
  );
});
