import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { folder } from '../support/files';
import { addSecret } from '../../activities/support/secrets';
import { failure, toolsIn } from './harness';

const KEY = 'sk-0123456789';
let tools, file;
beforeAll(async () => {
  const workspace = folder();
  addSecret(KEY);
  tools = await toolsIn(workspace);
  file = join(workspace, 'file');
});

async function change(content, name, input) {
  writeFileSync(file, content);
  const result = await tools.call(name, { path: 'file', ...input });
  return { result, bytes: readFileSync(file) };
}

test.each([
  ['\ufeffone\r\ntwo\r\n', 'one\nthree\n', '\ufeffone\r\nthree\r\n'],
  ['\ufeffone\r\n', '\ufeffa\r\nb\n', '\ufeffa\r\nb\r\n'],
  ['a\r\nb\nc\r\n', 'new\na\nb\nc\n', 'new\r\na\r\nb\nc\r\n'],
  ['a\rb\r', 'a\nc\n', 'a\rc\r'],
  ['a\n', 'b\r\n', 'b\r\n'],
  ['Secrets show as [redacted].', 'Keys show as [redacted], [redacted].', 'Keys show as [redacted], [redacted].'],
])('a rewrite of %j with %j gives %j', async (old, content, expected) => {
  expect((await change(old, 'write_file', { content })).bytes.toString()).toBe(expected);
});

test.each([
  ['a secret', `key: ${KEY}\n`, 'write_file', { content: 'key: [redacted]\nport: 1\n' }, 'holds a secret'],
  ['a secret beside the mark', `# [redacted]\n${KEY}`, 'write_file', { content: '[redacted]' }, 'holds a secret'],
  ['a secret', `a: ${KEY}`, 'edit_file', { old_text: 'a: ', new_text: 'a: [redacted]\nb: ' }, 'holds a secret'],
  ['a secret', `a: ${KEY}`, 'edit_file', { old_text: 'a: [redacted]', new_text: 'b' }, 'stands for a secret'],
  ['Latin-1', Buffer.from('name é', 'latin1'), 'edit_file', { old_text: 'name', new_text: 'prénom' }, 'not UTF-8'],
  ['Latin-1', Buffer.from('é', 'latin1'), 'write_file', { content: '\ufffd' }, 'not UTF-8'],
  ['UTF-16', Buffer.from('ab', 'utf16le'), 'write_file', { content: 'ab' }, 'not UTF-8'],
  ['UTF-16 with no NUL', Buffer.from('\ufeff慢', 'utf16le'), 'edit_file', { old_text: 'a', new_text: 'cc' }, 'UTF-16'],
])('a file with %s is left alone (%#)', async (_name, old, name, input, reason) => {
  expect(await change(old, name, input)).toEqual({ result: failure(reason), bytes: Buffer.from(old) });
});

test('a line that was cut short is not written back, and no cut shows half a secret', async () => {
  const old = `${'x'.repeat(9_992)}${KEY}${'y'.repeat(600)}`;
  const shown = (await change(old, 'read_file', {})).result.content;
  expect(shown).not.toContain('sk-');
  expect(await tools.text('grep_files', { pattern: '789' })).not.toContain('0123');
  expect(await tools.call('write_file', { path: 'file', content: shown.slice(2) })).toEqual(failure('cut short'));
});

test('rewriting what read_file showed, with one line changed, changes no other byte', async () => {
  const row = fc.tuple(fc.string({ unit: fc.constantFrom('a', ' ', '\t', 'é', '😀') }), fc.constantFrom('\n', '\r\n'));
  await fc.assert(
    fc.asyncProperty(fc.constantFrom('', '\ufeff'), fc.array(row, { minLength: 1 }), fc.nat(), async (bom, rows, n) => {
      const at = n % rows.length;
      const { result } = await change(bom + rows.flat().join(''), 'read_file', {});
      const shown = result.content.split('\n').map((line) => line.replace(/^\d+\t/, ''));
      await tools.call('write_file', { path: 'file', content: `${shown.with(at, 'new').join('\n')}\n` });
      expect(readFileSync(file, 'utf8')).toBe(bom + rows.with(at, ['new', rows[at][1]]).flat().join(''));
    }),
    { seed: 20_240_609, numRuns: 100 },
  );
});

test.each([
  ['latin1', ['e9', 'fc']],
  ['shift_jis', ['955c', '8361', '93fa', 'b1']],
  ['gb18030', ['815c', 'b161', 'd6d0', '81308130']],
  ['big5', ['b35c', 'a461', 'a4a4']],
])('an ASCII edit of %s text is right or refused, and works after a space', async (encoding, characters) => {
  const decode = (bytes) => new TextDecoder(encoding).decode(bytes);
  const text = fc.array(fc.constantFrom(...characters, '5c', '61', '30', '20', '0a'), { maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(text, fc.constantFrom('\\', 'a', '0', ' '), async (parts, old_text) => {
      const old = Buffer.from([characters[0], ...parts].join(''), 'hex');
      const { result, bytes } = await change(old, 'edit_file', { old_text, new_text: '<>', replace_all: true });
      expect(decode(bytes)).toBe(result.isError ? decode(old) : decode(old).replaceAll(old_text, '<>'));
      expect(result.isError && old_text === ' ' && old.includes(' ')).toBe(false);
    }),
    { seed: 20_240_610, numRuns: 80 },
  );
});
