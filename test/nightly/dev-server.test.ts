import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { bash, call, rig } from '../support/rig';
import { hasSandbox, repository } from '../tools/harness';

const NAME = `shop-server-${process.pid}.js`;

const project = {
  'package.json': JSON.stringify({ scripts: { dev: `node --watch ${NAME}`, test: 'node test.js' } }),
  [NAME]: `const { total } = require('./cart');
require('node:http').createServer((request, response) => {
\ttry {
\t\tresponse.end(String(total([{ price: 2 }, { price: 3 }])));
\t} catch (error) {
\t\tconsole.error(error.message);
\t\tresponse.writeHead(500).end();
\t}
}).listen(3000, '127.0.0.1', () => console.log('listening'));
`,
  'cart.js':
    'exports.total = (items) => {\n\tlet sum = 0;\n\tfor (const item of items) {\n\t\tsum += item.cost.net;\n\t}\n\treturn sum;\n};\n',
  'test.js': `for (let n = 0; n < 50000; n++) {
\tconsole.log(n === 31337 ? '\\x1b[31mERROR\\x1b[0m: case 31337 rounds down' : \`\\x1b[32m✓\\x1b[0m case \${n} adds up its cart\`);
}
process.exitCode = 1;
`,
};

const request = (until) =>
  bash(`until node -e "fetch('http://127.0.0.1:3000').then(async (r) => {
    console.log(r.status, await r.text()); process.exitCode = r.status === ${until} ? 0 : 1; })" >/tmp/reply 2>&1
  do sleep 0.1; done; cat /tmp/reply`);

const servers = () => execFileSync('ps', ['-A', '-o', 'args='], { encoding: 'utf8' }).split(NAME).length - 1;

(hasSandbox ? describe : describe.skip)('with the sandbox', () => {
  test('a scripted model mends a running server in the sandbox, with no network', async () => {
    const dir = repository(project);
    let whileRunning;
    const steps = [
      () => call('run_bash', { command: 'npm run dev', background: true }),
      () => request(500),
      () => call('run_bash', { command: 'read', process: 'bg1' }),
      () =>
        call('edit_file', {
          path: 'cart.js',
          old_text: '  for (const item of items) {\n    sum += item.cost.net;',
          new_text: '  for (const item of items) {\n    sum += item.price;',
        }),
      () => request(200),
      () => bash('npm test'),
      ({ last }) =>
        call('grep_files', { pattern: '^error', ignore_case: 'true', path: /in the file (\S+)/.exec(last)[1] }),
      () => ((whileRunning = servers()), 'Done.'),
    ];
    const { run, model } = await rig((asked) => steps[asked.turn - 1](asked), {
      worker: { sandbox: 'required', sandboxNetwork: false },
    });

    expect(await run('Mend the cart.', { workspace: { dir } })).toMatchObject({ status: 'completed' });
    const [, , failing, log, edited, mended, output, found] = model.requests.map(({ last }) => last);
    expect(failing).toMatch(/^500/);
    expect(log).toContain("reading 'net'");
    expect(edited).toContain('indentation');
    expect(readFileSync(join(dir, 'cart.js'), 'utf8')).toBe(project['cart.js'].replace('cost.net', 'price'));
    expect(mended).toBe('200 5\n');
    expect([output.length < 16_100, output.includes('\x1b'), output.includes('ERROR')]).toEqual([true, false, false]);
    expect(found).toMatch(/^\/tmp\/output-\d+\.log:\d+:ERROR: case 31337 rounds down$/);
    expect([whileRunning > 0, servers()]).toEqual([true, 0]);
  });
});
