import { lstatSync, readFileSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import type { ApiKey } from '../activities/pod/agent';
import { attempt, isWithin } from '../activities/support/paths';

export interface KeyOptions {
  apiKey?: string;
  /** The environment variable that holds the key. */
  apiKeyEnv?: string;
  /** A file that holds the key. It is read for each call, so the key can be replaced while the worker runs. */
  apiKeyFile?: string;
}

export function apiKeyOf({ apiKey, apiKeyEnv, apiKeyFile }: KeyOptions): string | undefined {
  const inFile = () => apiKeyFile && attempt(() => readFileSync(apiKeyFile, 'utf8'));
  return [apiKey, inFile(), apiKeyEnv && process.env[apiKeyEnv]].map((key) => key?.trim()).find(Boolean);
}

export function agentKey(id: string, options: KeyOptions & { llm?: unknown }): ApiKey {
  const { apiKeyEnv, apiKeyFile, llm } = options;
  const read = () => apiKeyOf(options);
  const why = apiKeyFile ? `${apiKeyFile} is missing, unreadable or empty` : apiKeyEnv && `${apiKeyEnv} is not set`;
  return {
    read,
    problem: () => (why && !llm && !read() ? `The agent "${id}" has no key: ${why} on the worker.` : undefined),
  };
}

/** What to hide from the model. Kubernetes replaces a secret by linking it to a new file in the same folder. */
export function keyFilePlace(file: string): string {
  const folder = dirname(file);
  const isMounted = attempt(
    () => lstatSync(file).isSymbolicLink() && isWithin(realpathSync(file), realpathSync(`${folder}/..data`)),
  );
  return isMounted ? folder : file;
}
