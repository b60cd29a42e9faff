// The worker's settings for an evaluation. Put in your own agent, and keep the rest.
export default {
  agents: [
    {
      id: 'loop-eval-build',
      provider: 'deepseek',
      model: 'deepseek-v4-pro',
      apiKeyEnv: 'DEEPSEEK_API_KEY',
      budget: { maxCostUsd: 3 },
    },
  ],
  sandbox: 'required',
  // A package registry has the project's later releases, which hold the fix.
  sandboxNetwork: false,
};
