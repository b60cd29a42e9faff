const { existsSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');

/** Interceptors that kill their worker when a named activity has done its work, once for each name, as `marks` records. */
module.exports = (activityTypes, marks) => ({
  worker: {
    activity: [
      ({ info }) => ({
        inbound: {
          async execute(input, next) {
            const result = await next(input);
            const mark = join(marks, info.activityType);
            if (!activityTypes.includes(info.activityType) || existsSync(mark)) return result;
            writeFileSync(mark, '');
            process.kill(process.pid, 'SIGKILL');
          },
        },
      }),
    ],
  },
});
