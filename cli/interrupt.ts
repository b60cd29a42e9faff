import { errorMessage } from '../workflows/support/text';
import { EXIT } from './exit';
import { printError } from './render/terminal';

/** From now on Ctrl-C cancels, and a second one leaves. The function that it gives tells whether one has come. */
export function cancelOnInterrupt(
  noun: 'run' | 'batch',
  target: { id: string; cancel(): Promise<void> },
  view: { log(line: string): void; close(): void },
): () => boolean {
  let interrupted = false;
  process.on('SIGINT', () => {
    if (interrupted) {
      view.close();
      printError(`Left before the ${noun} had stopped. "cyberine cancel ${target.id}" sees it through.`);
      process.exit(EXIT.interrupted);
    }
    interrupted = true;
    view.log(`Cancelling the ${noun}. Press Ctrl-C again to leave without waiting.`);
    target.cancel().catch((error: unknown) => view.log(errorMessage(error)));
  });
  return () => interrupted;
}
