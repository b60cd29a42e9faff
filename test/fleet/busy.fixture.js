/** A workflow interceptor module that keeps a run's first workflow task busy for some seconds. */
exports.interceptors = () => ({
  inbound: [
    {
      async execute(input, next) {
        await Promise.resolve();
        for (let left = 2e9; left > 0; left--);
        return next(input);
      },
    },
  ],
});
