#!/usr/bin/env node
import { CommanderError } from 'commander';
import { scrub } from '../activities/support/secrets';
import { errorMessage } from '../workflows/support/text';
import { createProgram } from './program';
import { EXIT, printError, UsageError } from './terminal';

/** Output to a pipe is written in the background, and `process.exit` would cut it short. */
function exit(code: number): void {
  process.stdout.write('', () => process.stderr.write('', () => process.exit(code)));
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader such as `head` may hang up early.
  if (error.code === 'EPIPE') process.exit(EXIT.ok);
  printError(`cyberine: The output is incomplete: ${error.message}`);
  process.exit(EXIT.notCompleted);
});

createProgram(exit)
  .parseAsync()
  .catch((error: unknown) => {
    if (error instanceof CommanderError) return exit(error.exitCode && EXIT.usage);
    printError(`cyberine: ${scrub(errorMessage(error))}`);
    exit(error instanceof UsageError ? EXIT.usage : EXIT.notCompleted);
  });
