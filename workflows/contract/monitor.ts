import type { Ending, Labels } from './run';
import type { TreeSettings } from './tree';
import type { Usage } from './usage';

/** All that a pod needs to find the place of a span in its trace. */
export type TreeRef = Pick<TreeSettings, 'key' | 'rootId' | 'isolation'>;

export interface AgentEnding extends Ending {
  tree: TreeRef;
  /** False if the workflow's type may be no agent's id at all. */
  hasOpened: boolean;
  /** Left out where only the server knows, as for a subagent that has continued as new. */
  startedAt?: string;
  labels?: Labels;
  /** Of the agent and its descendants. */
  usage?: Usage;
  task?: string;
  text?: string;
}

/** A type and not an interface, since Temporal's `Sinks` needs an index signature. */
export type MonitorSinks = {
  cyberine: {
    agentEnded(ending: AgentEnding): void;
    /** A check has judged new work. */
    checked(passed: boolean): void;
    merged(agent: string): void;
  };
};
