import { Command, InvalidArgumentError } from 'commander';
import { describeMachine, type Finding, table } from './report';
import { openStage, type Options, type Stage } from './stage';

export type Row = (stage: Stage) => Promise<Finding[]>;

/** Runs the rows that the command line asks for. A row that breaks fails the command; a missed target does not. */
export async function runSuite(rows: Record<string, Row>, command = new Command()): Promise<void> {
  const names = Object.keys(rows);
  const parseNames = (list: string) => {
    if (list.split(',').every((name) => names.includes(name))) return list.split(',');
    throw new InvalidArgumentError(`The rows are ${names.join(', ')}.`);
  };
  const { only = names, ...options } = command
    .option('--only <row,...>', `some of ${names.join(', ')}`, parseNames)
    .option('--quick', 'small sizes, to see that the benchmark works')
    .option('--skip-peer', 'neither install nor run the peer')
    .option('--cpu-prof <dir>', 'write CPU profiles of our worker, in a folder for each row')
    .parse()
    .opts<Options & { only?: string[] }>();

  console.log(describeMachine(options.quick));
  const stage = await openStage(options);
  const findings: Finding[] = [];
  for (const [name, row] of Object.entries(rows).filter(([name]) => only.includes(name))) {
    const start = performance.now();
    stage.row = name;
    try {
      findings.push(...(await row(stage)));
    } catch (error) {
      console.error(`${name} failed:`, error);
      process.exitCode = 1;
    }
    await Promise.all(stage.cleanups.splice(0).map((cleanup) => cleanup()));
    console.error(`${name} took ${Math.round((performance.now() - start) / 1000)} s`);
  }
  console.log(`\n${table(findings)}`);
  await stage.close();
}
