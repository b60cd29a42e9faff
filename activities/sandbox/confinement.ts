import type { TetheredProcess } from '../support/programs';
import type { BackgroundProcesses } from './background';
import type { Guard } from './guard';
import type { TreeNetwork } from './network';
import type { OutputFiles, TempFolder } from './output-files';

/** What an operator's command may have and the model's may not. */
export interface Privileges {
  /** True gives it the worker's own network, whatever the sandbox's own setting. */
  network?: boolean;
  /** Added to its environment, secrets included. */
  env?: Readonly<Record<string, string>>;
}

/** The bounds on what the model may do in one run's workspace. */
export interface Confinement {
  /** The real path of the folder that the model may change: the workspace, or one around it. */
  root: string;
  /** Real paths of files and folders that the model may neither read nor write, even inside `top`. */
  hidden: readonly string[];
  /** The top of the repository that the root is part of, or else the root. Commands can read all of it. */
  top: string;
  sandboxed: boolean;
  /** Left out where commands have the worker's own network. */
  network?: TreeNetwork;
  /** The files that the sandbox puts in a command's home folder, by their paths. */
  homeFiles: Readonly<Record<string, string>>;
  /** The real path of the home folder that the sandbox gives commands. It may not exist yet. */
  home?: string;
  tmp: TempFolder;
  outputs: OutputFiles;
  background: BackgroundProcesses;
  /** Only a folder of the user's has one. Whatever writes there for the model runs inside its `around`. */
  guard?: Guard;
  /** Each command waits for this, which opens its network. It rejects where none may run, for want of the sandbox. */
  ready(network?: TreeNetwork): Promise<void>;
  /**
   * Starts an untrusted program in the workspace, with no credentials, in the sandbox where there is one.
   * With `privileges`, it gets an empty home and temp folder that no other program sees, and that go when it ends.
   * `network` takes the place of the tree's.
   */
  launch(command: string, args: readonly string[], privileges?: Privileges, network?: TreeNetwork): TetheredProcess;
}
