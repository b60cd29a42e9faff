import { activityInfo } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { readTree } from '../client/history/report';
import { GRPC, grpcCode } from '../client/support/service-errors';
import { ATTRIBUTES, type LocalActivities } from '../workflows/contract/listing';
import { tallyOf } from '../workflows/contract/usage';
import { errorMessage } from '../workflows/support/text';

const { IndexedValueType } = temporal.api.enums.v1;
const TYPE_NAMES = { KEYWORD_LIST: 'KeywordList', KEYWORD: 'Keyword', DOUBLE: 'Double', BOOL: 'Bool' };
const OURS = Object.values(ATTRIBUTES);
const typeOf = ({ type }: (typeof OURS)[number]) => IndexedValueType[`INDEXED_VALUE_TYPE_${type}`];

const DEADLINE_MS = 3000;
const RECHECK_MS = 5000;

/** Whether a namespace has our search attributes. Someone may add or remove them while the worker runs. */
export class SearchAttributes {
  private check?: { at: number; answer: Promise<boolean> };
  private lastAnswer = false;
  private hasWrongType = false;

  constructor(private readonly client: Client) {}

  /** Adds those that are missing, where the worker may. Never fails. */
  async register(warn: (message: string) => void): Promise<void> {
    try {
      // Workers that start together race to add them, and the loser finds them there at its second look.
      await this.addMissing().catch(() => this.addMissing());
    } catch (error) {
      if (await this.areThere()) return;
      const flags = OURS.map(({ name, type }) => `--name ${name} --type ${TYPE_NAMES[type]}`).join(' ');
      warn(
        `Temporal's UI cannot filter runs by label, status or cost, as search attributes could not be added (${errorMessage(error)}). ` +
          `All else works. Add them with: temporal operator search-attribute create --namespace ${this.client.options.namespace} ${flags}`,
      );
    }
  }

  areThere(): Promise<boolean> {
    if (!this.check || Date.now() - this.check.at > RECHECK_MS)
      this.check = { at: Date.now(), answer: this.tryQuery() };
    return this.check.answer;
  }

  private async addMissing(): Promise<void> {
    const { namespace } = this.client.options;
    const { operatorService } = this.client.connection;
    const { customAttributes } = await this.promptly(() => operatorService.listSearchAttributes({ namespace }));
    const wrong = OURS.find((each) => (customAttributes[each.name] ?? typeOf(each)) !== typeOf(each));
    this.hasWrongType = wrong !== undefined;
    if (wrong) throw new Error(`${wrong.name} exists with another type; remove it, and then restart the worker`);
    const missing = OURS.filter(({ name }) => !(name in customAttributes));
    if (missing.length === 0) return;
    const searchAttributes = Object.fromEntries(missing.map((each) => [each.name, typeOf(each)]));
    await this.promptly(() => operatorService.addSearchAttributes({ namespace, searchAttributes }));
  }

  /** A query that names them needs no more rights than reading, and is refused if one is unknown. */
  private async tryQuery(): Promise<boolean> {
    if (this.hasWrongType) return false;
    const query = ["WorkflowId = '-'", ...OURS.map(({ name }) => `${name} IS NULL`)].join(' AND ');
    try {
      await this.promptly(() => this.client.workflow.count(query));
      this.lastAnswer = true;
    } catch (error) {
      if (grpcCode(error) === GRPC.invalidArgument) this.lastAnswer = false;
    }
    return this.lastAnswer;
  }

  private promptly<Value>(request: () => Promise<Value>): Promise<Value> {
    return this.client.withDeadline(Date.now() + DEADLINE_MS, request);
  }
}

export function localActivities(client: Client, attributes: SearchAttributes): LocalActivities {
  return {
    hasSearchAttributes: () => attributes.areThere(),
    async readTally() {
      const { workflowId: id = '', runId: lastRunId } = activityInfo().workflowExecution ?? {};
      return tallyOf((await readTree(client, { id, lastRunId })).report);
    },
  };
}
