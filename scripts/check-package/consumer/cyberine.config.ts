import { type CyberineConfig, LoopAgentAdapter } from 'cyberine-loop';

const baseURL: string | undefined = process.env.SCRIPTED_URL;
const host = process.env.GITEA_HOST;
// A ticket has a budget, so its model needs a price.
const cost = { input: 1, output: 1 };

export default {
  agents: [new LoopAgentAdapter({ id: 'loop-scripted-build', model: 'scripted', baseURL, cost })],
  publishing: { forges: host ? [{ kind: 'gitea', host, tokenEnv: 'GITEA_TOKEN' }] : [] },
} satisfies CyberineConfig;
