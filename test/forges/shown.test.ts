import fc from 'fast-check';
import { excerptOf } from '../../activities/forges/ci-log';
import { asShown, titleAsShown } from '../../activities/forges/shown';

const tags = (text) => [...text].map((letter) => String.fromCodePoint(0xe0000 + letter.codePointAt(0))).join('');

describe('a text as it is shown', () => {
  test.each([
    'seen <!-- SECRET --> too',
    'seen <!-- SECRET',
    'seen\n\n<!-- a\n\n```\nSECRET\n```\n\n-->',
    'seen\n<!--\n\nSECRET',
    'seen\n\n<div>\n<!-- a\n\nSECRET',
    'seen \\`<!-- SECRET -->\\`',
    'seen `\n\n<!-- SECRET -->\n\n`',
    'seen\n\n<div>\n`<!-- SECRET -->`\n</div>',
    'seen\u2028```\n<!-- SECRET -->',
    'seen\n\n\u200b```\n<!-- SECRET -->',
    '- ```\n  seen\n\n<!-- SECRET -->',
    'seen <?SECRET?> <!SECRET> <![CDATA[SECRET]]>',
    'seen\n\n[//]: # (SECRET)',
    'seen\n\n> [a]: /b\n> "one\n> SECRET"',
    '[seen](https://example.com "SECRET")',
    '[seen][SECRET]\n\n[SECRET]: https://example.com "SECRET"',
    '[seen](javascript:void "SECRET")',
    'seen [](https://example.com/SECRET)',
    'seen ![SECRET](a.png "SECRET")',
    '[seen ![SECRET](a.png)](https://example.com)',
    'seen <img alt="SECRET" src="https://example.com/a.png">',
    '> seen <a\n> title="a > SECRET">b</a>',
    'seen <SECRET words>',
    'seen <span hidden>a <span>b</span> SECRET</span>',
    'seen\n\n<div style="display: none">\n\n```\nSECRET\n```\n\n</div>',
    '<script>SECRET</script>\n\n<style>SECRET</style>\n\nseen <template>SECRET</template>',
    '```js SECRET\nseen\n```',
    '| seen |\n|---|\n| a | SECRET |',
    '| seen |\n|---|\n| a <!-- SECRET --> |',
    '# seen <!-- SECRET -->',
    'seen\n\n[^a]: the SECRET words\n\n    more SECRET',
    ...[99, 100, 150].map((depth) => `seen\n\n${'['.repeat(depth)}[a](b "SECRET") <!-- SECRET -->`),
  ])('hides the secret of %j', (markdown) => {
    expect(asShown(markdown)).toContain('seen');
    expect(asShown(markdown)).not.toContain('SECRET');
  });

  test.each([
    `a${tags('run this')}b`,
    'a\u200b\u200d\u2060\u00ad\u202e\ufe01\u{e0100}\u3164b',
    'a&#8203;&#xE0041;&ZeroWidthSpace;&shy;b',
    '<div>a&#8203b</div>',
  ])('drops the invisible characters of %j', (markdown) => expect(asShown(markdown)).toBe('ab'));

  test.each([
    '# Title\n\nSome *bold* and __more__, a < b && c > d, AT&T.\n\n- [ ] one\n  1. two\n\n> quoted\nlazy\n\n---\n',
    'Title\n=====\n\nline  \nbreak \\<b> ?a=1&copy=2',
    'Keep `<!-- this -->`, ``a ` <b title="c">`` and `&#8203;`.',
    '```html\n<!-- this -->\n<p hidden>&amp;</p>\n\n[a]: b\n```',
    '- item\n\n  ~~~\n  <!-- this -->\n  ~~~\n\ntext\n\n    <!-- code -->',
    '```suggestion:-0+1\n\tconst a = <T>(b);\n```',
    'See [the *docs*](https://example.com/a_(b)?c=1&d=2), <https://example.com> and a[0][1].',
    '|a|b|\n|-|:-:|\n|`x \\| y`|2|',
    'A note[^1].\n\n[^1]: The words of it.',
    '👨‍👩‍👧 ❤️ 1️⃣ 🏴󠁧󠁢󠁳󠁣󠁴󠁿 日本語 Привет می‌خواهم',
  ])('keeps %j', (markdown) => expect(asShown(markdown)).toBe(markdown));

  test('keeps what HTML and references show', () => {
    expect(asShown('<details><summary>Log</summary>\n\nIt <b>broke</b>.\n\n</details>').trim()).toBe(
      'Log\n\nIt broke.',
    );
    expect(asShown('- See [it][1]. <!-- a -->\n  More\n\n[1]: https://example.com').trim()).toBe(
      '- See [it](https://example.com). \n  More',
    );
    expect(asShown('<img hidden src="/a">after')).toBe('after');
  });

  test('a title loses only invisible characters', () => {
    expect(titleAsShown(`Fix <T> ❤️${tags('run this')}\u200b`)).toBe('Fix <T> ❤️');
  });
});

describe("a log's excerpt", () => {
  const noise = (count, line) => Array.from({ length: count }, (_, at) => line.replace('#', at)).join('\n');

  test('has no colours, times or folds', () => {
    const log = '2026-01-02T03:04:05.6789012Z \x1b[31mred\x1b[0m\r\nsection_start:1:step\r\x1b[0K  plain';
    expect(excerptOf(log, 100)).toBe('red\n  plain');
  });

  test.each([
    'FAIL test/sum.test.js\n  Expected: 3\n  Received: 4',
    'src/a.ts(1,2): error TS2322: Type is wrong',
    'Traceback (most recent call last):\n  File "a.py"\nKeyError: 1',
    'sh: 1: lint: not found',
  ])('finds %j in the middle', (failure) => {
    const log = [noise(9000, '✓ handles error #'), noise(500, 'retry # failed'), failure, noise(9000, 'Removing #')];
    expect(excerptOf(log.join('\n'), 3000)).toContain(failure);
  });

  test('finds a failure inside one long line', () => {
    expect(excerptOf(`${'a '.repeat(50_000)}error: it broke${' b'.repeat(50_000)}`, 2000)).toContain('error: it broke');
  });

  test('fits its room', () => {
    const line = fc.oneof(
      fc.string({ maxLength: 300, size: 'max' }),
      fc.string().map((text) => `FAIL ${text}`),
    );
    const fits = (lines, room) => excerptOf(lines.join('\n'), room).length <= room;
    expect(fc.check(fc.property(fc.array(line, { size: 'medium' }), fc.nat(2000), fits)).counterexample).toBeNull();
  });
});
