import { defusedMessage, leftoverMessage } from '../../activities/job/commit-message';

const messageOf = (task, earlierTasks?) => leftoverMessage({ task, earlierTasks }, ['a.txt'], false);
const log = Array.from({ length: 200 }, (_, n) => `#${n} FAIL test/case-${n}.js`).join('\n');

test.each([
  ['Fix it\r\nbecause', 'Fix it\n\nbecause'],
  ['# Fix it\n\nIt hangs.\n\n- here\n- there', 'Fix it\n\nIt hangs.\n\n- here\n- there'],
  ['Update cJSON for CVE-2023-26819\n\nCloses #3', 'Update cJSON for CVE-2023-26819\n\nCloses #3'],
  ['Ask @team [skip ci]', 'Ask @team [skip ci]'],
  [`Fix the build\n${log}`, 'Fix the build'],
  [`Fix the build\n\nIt broke today.\n\n${log}\n\nCloses #3`, 'Fix the build\n\nIt broke today.\n\nCloses #3'],
  ['Fix the build\n\n```\nError: fixes #9.\n```\n\nKeep the API.', 'Fix the build\n\nKeep the API.'],
  ['Fix the build\n\nCI says:\nError: exit code 1.', 'Fix the build'],
  ['Fix the build, which says:\n\nError: exit code 1.', 'Fix the build, which says'],
  ['Fix the build\n\nFAIL a.test.js\n  at a.js:1\nTests: 1 failed.', 'Fix the build'],
  ['Fix the build\n\nnpm ERR! code 1\nnpm ERR! Test failed.', 'Fix the build'],
  [`Fix the build\n${log}\nHEAD is now at 1a2b3c4 Fix #12\n${log}\nThis closes #3`, 'Fix the build\n\ncloses #3'],
  [' ', 'Update a.txt'],
])('the message for the task %# says what the commit does', (task, message) => {
  expect(messageOf(task)).toBe(message);
});

test('a long task is cut between words and wrapped, and keeps its references whole', () => {
  const words = 'word '.repeat(13);
  const message = messageOf(`${words}fixes #345 ${words.repeat(40)}CVE-2023-26819`);
  const lines = message.split('\n');
  expect(lines.slice(0, 2)).toEqual([`${words}fixes…`, '']);
  expect(lines.filter((line) => line.length > 72 || line.startsWith('#'))).toEqual([]);
  expect(lines.length).toBeLessThan(16);
  expect(message).toMatch(/fixes #345.*\nCVE-2023-26819$/s);
  expect(messageOf(`Make the upload wait for its lock. Then ${words}`)).toMatch(
    /^Make the upload wait for its lock.\n\n/,
  );
  expect(messageOf('字'.repeat(200)).split('\n')[0]).toHaveLength(72);
});

test('the message comes from the first task that is not published', () => {
  const earlier = [{ task: 'Old. Closes #1', published: true }, { task: '' }, { task: 'Fix the parser' }];
  expect(messageOf('The check is corrected. Finish. Closes #2', earlier)).toBe('Fix the parser\n\nCloses #2');
  expect(messageOf('', earlier)).toBe('Fix the parser');
  expect(leftoverMessage({ task: 'Fix it. Closes #2' }, ['a', 'b'], true)).toBe('Update a, b\n\nFix it. Closes #2');
  expect(leftoverMessage({ task: '' }, ['a'.repeat(40), 'b'.repeat(40)], true)).toBe('Update 2 files');
});

test('the model’s message may repeat only the references of the task', () => {
  const message = defusedMessage({ task: 'Closes #3, not like #4' }, 'Fixes #3. Fixes #34, fixes #4, fixes a/b#3\n');
  expect(message.replaceAll('\u200b', '|')).toBe('Fixes #3. Fixes #|34, fixes #|4, fixes a/b#|3\n');
});
