import { type CyberineConfig, LoopAgentAdapter } from 'cyberine-loop';

const baseURL: string | undefined = process.env.SCRIPTED_URL;

export default {
  agents: [new LoopAgentAdapter({ id: 'loop-scripted-build', model: 'scripted', baseURL })],
} satisfies CyberineConfig;
