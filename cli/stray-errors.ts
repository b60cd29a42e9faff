import { scrubLog } from '../activities/support/secrets';
import { LIMITS } from '../workflows/contract/limits';
import { clip, errorMessage } from '../workflows/support/text';

/**
 * Logs an error that nothing waits for, such as one from a timer in a user's tool. Node would end the process, and
 * the run that caused it would then end each pod that it moves to.
 */
export function outliveStrayErrors(log: (message: string, error: string) => void): void {
  const report = (kind: string) => (error: unknown) => {
    const shown = clip(scrubLog(describe(error)), LIMITS.errorText);
    log(`${kind}, probably in a tool or a hook. The worker goes on.`, shown);
  };
  process.on('unhandledRejection', report('An unhandled rejection'));
  process.on('uncaughtException', report('An uncaught exception'));
  // A log that cannot be written would otherwise be the next error to log, without end.
  process.stderr.on('error', () => undefined);
}

/** None of its other properties: an HTTP library's error holds the whole request, headers included. */
function describe(error: unknown): string {
  try {
    const { stack } = Object(error) as { stack?: unknown };
    return typeof stack === 'string' ? stack : errorMessage(error);
  } catch {
    return 'A value that cannot be shown.';
  }
}
