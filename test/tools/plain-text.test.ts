import { PlainText } from '../../activities/sandbox/output';

function shown(chunks) {
  let text = '';
  const plain = new PlainText((part) => (text += part));
  for (const chunk of chunks) plain.add(chunk);
  plain.flush();
  return text;
}

const steps = Array.from({ length: 5000 }, (_, index) => `\r\x1b[2Kstep ${index + 1} of 5000`).join('');
const bulk = 'a line of text\n'.repeat(5000);

test.each([
  ['a redrawn line', steps, 'step 5000 of 5000'],
  ['a line that ends in CR', 'a\r\n50%\r100%\r', 'a\n100%'],
  ['colours', '\x1b[1;31mred\x1b[0m\x1b(B \x1b[?25lplain\x1b[K\n', 'red plain\n'],
  ['a link and a title', '\x1b]8;;file:///a\x1b\\a\x1b]8;;\x1b\\\x1b]0;title\x07', 'a'],
  ['a line that is redrawn from its first column', 'top\n1\x1b[2K\x1b[1G2\x1b[G3\n', 'top\n3\n'],
  ['a move to another line', 'a 1\n\x1b[1Aa 2\n', 'a 1\na 2\n'],
  ['a spinner', 'wait |\b/\b-\bok', 'wait ok'],
  ['a cleared screen', 'error\n\x1b[2J\x1b[Hnext', 'error\nnext'],
  ['a NUL', 'a\0b', 'a␀b'],
  ['much plain text', `start ${bulk}1\r2`, `start ${bulk}2`],
])('%s becomes plain text, however it is split', (_name, raw, expected) => {
  for (const size of [raw.length < 100 ? 1 : 101, 30_000, raw.length]) {
    expect(shown(raw.match(new RegExp(`[^]{1,${size}}`, 'g')))).toBe(expected);
  }
});

test('a frame that follows one which was read gets a line of its own', () => {
  let text = '';
  const plain = new PlainText((part) => (text += part));
  for (const chunk of ['50', '%', '\r100%']) {
    plain.add(chunk);
    plain.flush();
  }
  expect(text).toBe('50%\n100%');
});
