const { createCipheriv, createDecipheriv, randomBytes } = require('node:crypto');
const { appendFileSync } = require('node:fs');
const { temporal } = require('@temporalio/proto');

const { Payload } = temporal.api.common.v1;
const KEY = Buffer.alloc(32, 7);

function encrypt(payload) {
  const iv = randomBytes(16);
  const data = createCipheriv('aes-256-ctr', KEY, iv).update(Payload.encode(payload).finish());
  return { metadata: { encoding: Buffer.from('binary/encrypted') }, data: Buffer.concat([iv, data]) };
}

function decrypt({ data }) {
  return Payload.decode(createDecipheriv('aes-256-ctr', KEY, data.subarray(0, 16)).update(data.subarray(16)));
}

/** Encrypts every payload, and carries a header from the client to each activity, which notes it in `traceFile`. */
module.exports = (traceFile) => ({
  dataConverter: {
    payloadCodecs: [{ encode: async (list) => list.map(encrypt), decode: async (list) => list.map(decrypt) }],
  },
  interceptors: {
    client: {
      workflow: [{ start: (input, next) => next({ ...input, headers: { trace: { data: Buffer.from('trace-1') } } }) }],
    },
    worker: {
      workflowModules: [require.resolve('./tracing.fixture.js')],
      activity: [
        ({ info }) => ({
          inbound: {
            execute(input, next) {
              appendFileSync(traceFile, `${info.activityType} ${Buffer.from(input.headers.trace?.data ?? '')}\n`);
              return next(input);
            },
          },
        }),
      ],
    },
  },
});
