import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isGrpcServiceError, WorkflowNotFoundError } from '@temporalio/client';

export const GRPC = {
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  resourceExhausted: 8,
  unavailable: 14,
};

/** The gRPC status behind an error, however the SDK has wrapped it. */
function statusOf(error: unknown): { code: number; details: string } | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Error && error.cause ? statusOf(error.cause) : undefined;
}

export const grpcCode = (error: unknown) => statusOf(error)?.code;

/** The server is at a limit of calls or of open polls. A message that is too large has the same code, and is left out. */
function isBusy(error: unknown): boolean {
  const status = statusOf(error);
  return status?.code === GRPC.resourceExhausted && !status.details.includes('larger than');
}

export class RunNotFoundError extends Error {
  override readonly name = 'RunNotFoundError';

  constructor(id: string) {
    super(`There is no run "${id}" in this namespace, or its history has expired.`);
  }
}

export function isNotFound(error: unknown): boolean {
  return error instanceof WorkflowNotFoundError || grpcCode(error) === GRPC.notFound;
}

/** For the `catch` of a request about a workflow that may have ended or expired. */
export function unlessGone(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
  return undefined;
}

/** For the `catch` of a read of a history that may have expired. */
export function unlessExpired(error: unknown): undefined {
  if (!(error instanceof RunNotFoundError)) throw error;
  return undefined;
}

/** Repeats a request that is safe to repeat for as long as the server is busy, or away as in a restart. */
export async function outlastOutage<Value>(request: () => Promise<Value>, signal?: AbortSignal): Promise<Value> {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      const code = grpcCode(error);
      if (isBusy(error)) await sleep(randomInt(2000, 6000), undefined, { signal });
      else if (code === GRPC.unavailable || code === GRPC.deadlineExceeded) await sleep(500, undefined, { signal });
      else throw error;
    }
  }
}
