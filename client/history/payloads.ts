// Decodes what a history holds through the client's data converter. The SDK exports the functions for that as
// internal ones, which is why package.json pins its minor version.
import type { Client } from '@temporalio/client';
import type { Payload, SerializationContext } from '@temporalio/common';
import * as sdk from '@temporalio/common/internal/internal-non-workflow';
import type { temporal } from '@temporalio/proto';

type Payloads = { payloads?: Payload[] | null } | null | undefined;
type Failure = temporal.api.failure.v1.IFailure | null | undefined;

/** A codec may use a different key for each workflow or activity, so a decoder is made for one of them. */
export function payloadsOf({ options }: Client, workflowId: string, activityId?: string) {
  const { namespace, loadedDataConverter: converter } = options;
  const context: SerializationContext =
    activityId === undefined
      ? { type: 'workflow', namespace, workflowId }
      : { type: 'activity', namespace, workflowId, activityId, isLocal: false };

  /** Replaces, in place, the references that external storage has left. The SDK can walk only a whole response. */
  async function fetchExternal(event: temporal.api.history.v1.IHistoryEvent): Promise<void> {
    const { externalStorage } = converter;
    if (!externalStorage) return;
    const response = { history: { events: [event] } };
    const walk = sdk.walkGetWorkflowExecutionHistoryResponse;
    await sdk.decodeExternalStorageReferences(response, walk, converter, { initialContext: context });
    const driverOperationLimit = sdk.newDriverOperationLimit(externalStorage);
    const retrieval = { externalStorage, driverOperationLimit, payloadCache: false as const };
    await sdk.visit(response, walk, sdk.externalStorageRetrieveVisitOptions(retrieval));
  }

  return {
    async values(result: Payloads): Promise<unknown[]> {
      await fetchExternal({ workflowExecutionCompletedEventAttributes: { result } });
      return sdk.decodeArrayFromPayloads(converter, result?.payloads, context);
    },
    async failure(failure: Failure): Promise<Error | undefined> {
      await fetchExternal({ workflowExecutionFailedEventAttributes: { failure } });
      return sdk.decodeOptionalFailureToOptionalError(converter, failure, context);
    },
  };
}
