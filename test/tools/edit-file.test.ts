import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { folder } from '../support/files';
import { failure, toolsIn } from './harness';

let tools, file;
beforeAll(async () => {
  const workspace = folder();
  [tools, file] = [await toolsIn(workspace), join(workspace, 'file')];
});

async function edit(content, old_text, new_text, replace_all) {
  writeFileSync(file, content);
  const result = await tools.call('edit_file', { path: 'file', old_text, new_text, replace_all });
  return { result, bytes: readFileSync(file) };
}

test.each([
  ['takes $& literally', 'a b', 'b', '$& $1 $$', 'a $& $1 $$'],
  ['keeps a BOM', '\ufeffa\n', 'a', 'b', '\ufeffb\n'],
  ['matches CRLF with LF', 'a\r\nb\r\nc\r\n', 'a\nb', 'x\ny\nz', 'x\r\ny\r\nz\r\nc\r\n'],
  ['takes a whole CRLF at either edge', 'a\r\nb\r\nc', '\nb\n', '-', 'a-c'],
  ['gives new lines the ending of their neighbour', 'a\nb\r\nc', 'b', 'x\ny', 'a\nx\r\ny\r\nc'],
  ['does so on a last line with no ending', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
  ['keeps mixed line ends', 'a\r\nb\nc\r\n', 'a\nb\nc', 'A\nB\nC', 'A\r\nB\nC\r\n'],
  ['changes line ends when they are spelled out', 'a\r\nb', 'a\r\n', 'a\n', 'a\nb'],
])('an edit %s', async (_name, content, oldText, newText, expected) => {
  expect((await edit(content, oldText, newText)).bytes.toString()).toBe(expected);
});

test.each([
  ['absent', 'abc', 'x', 'Read the file again'],
  ['spaced differently', 'a \nb', 'a\nb', 'white space'],
  ['split by a bare CR', 'a\rb', 'a\nb', 'bare CR'],
  ['repeated', 'a a', 'a', 'replace_all'],
  ['overlapping itself', 'aaa', 'aa', 'more than once'],
  ['in another encoding', Buffer.from('café', 'latin1'), 'café', 'not UTF-8'],
  ['in a binary file', 'a\0', 'a', 'binary'],
])('text that is %s is refused and the file left alone', async (_name, content, oldText, advice) => {
  expect(await edit(content, oldText, 'new')).toEqual({ result: failure(advice), bytes: Buffer.from(content) });
});

test('replace_all replaces each occurrence once', async () => {
  const { result, bytes } = await edit('aaaaa', 'aa', 'aab', true);
  expect([result.content, bytes.toString()]).toEqual(['Replaced 2 occurrences in file.', 'aabaaba']);
});

test('only the matched bytes change, whatever surrounds them', async () => {
  const bytes = fc.array(fc.constantFrom(0x0a, 0x0d, 0x20, 0x61, 0x80, 0xc3, 0xe9, 0xef, 0xbb, 0xbf, 0xff));
  const line = fc.string({ unit: fc.constantFrom('a', ' ', 'é', '😀', '$&', '\\', '.*', '$1') });
  const lines = (minLength) => fc.array(line, { minLength, maxLength: 4 });
  const gaps = fc.array(bytes, { minLength: 2, maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(gaps, lines(2), lines(0), fc.constantFrom('\n', '\r\n'), async (around, before, after, eol) => {
      const fileWith = (text) =>
        Buffer.concat(around.flatMap((gap, index) => [Buffer.from(index ? text : ''), Buffer.from(gap)]));
      const marked = (end) => `<${before.join(end)}>${end}`;
      const edited = await edit(fileWith(marked(eol)), marked('\n'), after.join('\n'), around.length > 2);
      expect(edited.bytes).toEqual(fileWith(after.join(eol)));
    }),
    { seed: 20_240_607, numRuns: 150 },
  );
});
