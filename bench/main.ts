import { Command, InvalidArgumentError } from 'commander';
import { actions } from './rows/actions';
import { cancel } from './rows/cancel';
import { checkpoint } from './rows/checkpoint';
import { conversations } from './rows/conversations';
import { delegation } from './rows/delegation';
import { latency } from './rows/latency';
import { openRuns } from './rows/open-runs';
import { sandbox } from './rows/sandbox';
import { throughput } from './rows/throughput';
import { runSuite } from './support/suite';

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number, 1 or more.');
}

const command = new Command('npm run bench --').option(
  '--repeats <n>',
  'samples for each contender in latency, throughput, delegation and cancel',
  count,
);

void runSuite(
  { actions, latency, throughput, delegation, cancel, 'open-runs': openRuns, conversations, checkpoint, sandbox },
  command,
);
