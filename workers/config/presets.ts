import type { LoopAgentAdapterOptions } from '../adapter';

/** The providers that need no more than a key. */
export const PRESETS = [
  {
    provider: 'deepseek',
    model: 'deepseek-v4-pro',
    baseURL: 'https://api.deepseek.com',
    apiKeyEnv: 'DEEPSEEK_API_KEY',
  },
  { provider: 'openai', model: 'gpt-5.5', baseURL: 'https://api.openai.com/v1', apiKeyEnv: 'OPENAI_API_KEY' },
  {
    provider: 'openrouter',
    model: 'deepseek/deepseek-v4-pro',
    baseURL: 'https://openrouter.ai/api/v1',
    apiKeyEnv: 'OPENROUTER_API_KEY',
  },
].map((preset) => ({ id: `loop-${preset.provider}-build`, ...preset }));

/** One agent for each provider whose key is set. */
export function presetAgents(model?: string): LoopAgentAdapterOptions[] {
  const ready = PRESETS.filter(({ apiKeyEnv }) => process.env[apiKeyEnv]?.trim());
  return ready.map((preset) => ({ ...preset, model: model ?? preset.model }));
}

/** No vendor's key goes to an endpoint that is not that vendor's, so this one has a variable of its own. */
export function endpointAgent(baseURL: string, model: string): LoopAgentAdapterOptions {
  return { id: 'loop-local-build', baseURL, model, apiKey: process.env.CYBERINE_API_KEY };
}
