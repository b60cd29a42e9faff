import { once } from 'node:events';
import { delimiter } from 'node:path';
import { spawnTethered } from '../../activities/support/programs';
import { freePort } from '../../dist/workers/embedded/dev-server';
import { program } from '../support/conda';
import { folder, programs } from '../support/files';
import { codeBlocks, ROOT } from '../support/markdown';
import { CLI } from '../support/processes';

const NEXT_STEP = '=== the next block ===';
/** Only turns a hang into a failure that shows the output. */
const DEADLINE_MS = 900_000;

/** Each `sh` block, with the lines of the `text` block that follows it. */
function stepsOf(page) {
  const blocks = codeBlocks(page);
  return blocks.flatMap(({ language, code }, index) => {
    const next = blocks[index + 1];
    return language === 'sh' ? { code, shown: next?.language === 'text' ? next.code.trimEnd().split('\n') : [] } : [];
  });
}

/** Matches output that has these whole lines in this order. `…` is any text, and the width of a gap does not count. */
function excerpt(lines) {
  const literal = (line) => line.trim().replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');
  const patterns = lines.map((line) => `^ *${literal(line).replace(/ +/g, ' +').replaceAll('…', '.*')} *$`);
  return new RegExp(patterns.join('[^]*?'), 'm');
}

test(
  "the tutorial's commands, with its scripted model, print what it shows",
  async () => {
    const steps = stepsOf('docs/tutorial.md');
    const ports = { 7300: await freePort(), 8300: await freePort() };
    const script = steps
      .map(({ code }) => code.replace(/\b[78]300\b/g, (port) => ports[port]))
      .join(`echo '${NEXT_STEP}'\n`);
    await program('gitea');
    // In place of `npm link`, which would change the machine.
    const bin = programs({
      cyberine: `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`,
      temporal: `#!/bin/sh\nexec '${process.env.TEMPORAL_CLI_PATH}' "$@"\n`,
    });
    const env = { ...process.env, LOOP: ROOT, PATH: bin + delimiter + process.env.PATH };

    const { child, kill } = spawnTethered('bash', ['-euc', `exec 2>&1\n${script}wait`], { cwd: folder(), env });
    const deadline = setTimeout(kill, DEADLINE_MS);
    let output = '';
    child.stdout.setEncoding('utf8').on('data', (text) => (output += text));
    const [code] = await once(child, 'close');
    clearTimeout(deadline);

    if (code !== 0) throw new Error(`The tutorial ended with ${code}:\n${output}`);
    const printed = output.split(NEXT_STEP);
    expect(printed).toHaveLength(steps.length);
    for (const [index, { shown }] of steps.entries()) expect(printed[index]).toMatch(excerpt(shown));
  },
  DEADLINE_MS + 60_000,
);
