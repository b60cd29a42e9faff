import { clip, errorMessage } from '../../workflows/contract/text';
import { scrub, scrubJson } from '../support/secrets';
import type { ToolOutput } from '../tools/tool';
import { AnswerLost, NotSent } from './errors';
import type { Instructions, McpTool } from './instructions';
import { resultImages, resultText } from './result-text';
import type { Session } from './session';
import type { ListedTool } from './tool-listing';

const DEFAULT_TIMEOUT_MS = 60 * 60_000;
const MAX_DESCRIPTION = 8000;

export interface ToolHost {
  name: string;
  trusted: boolean;
  timeoutMs?: number;
  instructions?: Instructions;
  withSession: <T>(use: (session: Session) => Promise<T>, signal: AbortSignal) => Promise<T>;
}

/** Makes an ordinary tool of a server's tool. It stays usable when the server reconnects. */
export function bridgeTool(name: string, { definition, schema }: ListedTool, host: ToolHost): McpTool {
  const readOnly = host.trusted && definition.annotations.readOnlyHint === true;
  const idempotent = host.trusted && definition.annotations.idempotentHint === true;
  const timeout = host.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  const output = (text: string, isError: boolean) => ({ content: scrub(text, host.name), isError });

  async function execute(input: Record<string, unknown>, { signal }: { signal: AbortSignal }): Promise<ToolOutput> {
    const request = { method: 'tools/call', params: { name: definition.name, arguments: input } } as const;
    let failure: string | undefined;
    for (let attempts = readOnly || idempotent ? 2 : 1; attempts > 0; attempts--) {
      try {
        const call = (session: Session) => session.request(request, { signal, timeout, tool: definition });
        const result = await host.withSession(call, signal);
        const images = resultImages(result);
        return { ...output(resultText(result), result.isError === true), ...(images.length > 0 && { images }) };
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof NotSent) return output(failure ?? `The call was not sent. ${error.message}`, true);
        if (!(error instanceof AnswerLost)) return output(errorMessage(error), true);
        failure =
          `The MCP server "${host.name}" was lost during the call, so its outcome is unknown. ` +
          `Check whether it took effect before you repeat it. ${error.message}`;
      }
    }
    return output(failure ?? '', true);
  }

  return {
    name,
    description: clip(scrub(definition.description, host.name), MAX_DESCRIPTION) || definition.name,
    schema,
    jsonSchema: scrubJson({ properties: {}, ...definition.inputSchema }, host.name),
    readOnly,
    idempotent,
    timeoutMs: timeout,
    instructions: host.instructions,
    execute,
  };
}
