import type { ConnectionOptions } from '@temporalio/client';

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1])(:\d+)?$/i;

/** Keeps a connection to loopback off the environment's proxy, to which gRPC would otherwise send every address. */
export function directOnLoopback(options: ConnectionOptions): ConnectionOptions {
  if (!LOOPBACK.test(options.address ?? 'localhost')) return options;
  return { ...options, channelArgs: { ...options.channelArgs, 'grpc.enable_http_proxy': 0 } };
}
