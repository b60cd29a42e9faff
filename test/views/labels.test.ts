import { uiMarkdown, uiSummary } from '../../workflows/contract/listing';

test('a timeline label is one plain line with no link, and fits a summary', () => {
  expect(uiSummary('run_bash: ls *.js >\n__out__\x1b')).toBe('run_bash: ls *.js > __out__');
  expect(uiSummary('[click](http://example.com)')).toBe('[click] (http://example.com)');
  expect(Buffer.byteLength(JSON.stringify(uiSummary('語'.repeat(999))))).toBeLessThan(400);
});

test('text for the details has its Markdown escaped', () => {
  expect(uiMarkdown('*a* __init__.py cart_total <b>')).toBe('\\*a\\* \\_\\_init\\_\\_.py cart_total \\<b\\>');
});
