// What a ticket reads on a forge and writes there, in the same terms for every forge. Times are the forge's, in ISO form
// and UTC, so they compare as text. Texts are as people typed them: `asShown` comes before any model sees one.

export interface Target {
  kind: 'issue' | 'request';
  number: number;
}

export interface Person {
  login: string;
  /** GitLab asks about a member by it. */
  id?: number;
  isBot?: boolean;
}

interface Item {
  number: number;
  url: string;
  title: string;
  body: string;
  author: Person;
  labels: string[];
  updatedAt: string;
}

export interface Issue extends Item {
  isOpen: boolean;
  /** On a forge that counts both together, the number may be a pull request's. */
  isRequest: boolean;
}

export interface Request extends Item {
  state: 'open' | 'merged' | 'closed';
  branch: string;
  base: string;
  fromFork: boolean;
  createdAt: string;
  closedAt?: string;
}

/** A comment in the conversation, the text of a review, or a comment in a thread. */
export interface Comment {
  /** Unique in the repository, whatever the comment's kind. */
  id: string;
  author: Person;
  body: string;
  at: string;
  /** Of the review that it is the text of, or that it was sent with. */
  verdict?: 'changes' | 'approval' | 'comment';
  thread?: { id: string; path?: string; line?: number; isResolved: boolean };
}

export interface Check {
  /** The same on every commit. */
  name: string;
  /** One that was skipped or cancelled, or that may fail, has `passed`. */
  state: 'failed' | 'running' | 'passed';
  /** What the check says of itself, and its log if the forge has one. A log that cannot be had is no error. */
  output(): Promise<string>;
}

export interface Tracker {
  /** The login of the token's owner, as it stands on comments. */
  self(): Promise<string>;
  /** False for a bot. An outage or a refusal throws, so that a writer is never taken for a stranger. */
  mayWrite(person: Person): Promise<boolean>;
  defaultBranch(): Promise<string>;
  /** The open issues that have the label, oldest first, without pull requests. */
  labelled(label: string): Promise<Issue[]>;
  /** The issues and requests, open or not, that have changed at that time or later. */
  changedSince(time: string): Promise<Pick<Item, 'url' | 'updatedAt'>[]>;
  issue(number: number): Promise<Issue>;
  /** Who last set the label. `isEdited` unless the title and the text are known to be as they were then. */
  labelling(issue: Issue, label: string): Promise<{ by: Person; at: string; isEdited: boolean } | undefined>;
  request(number: number): Promise<Request>;
  /** The repository's own request from this branch: the open one, or else the latest. */
  requestOf(branch: string): Promise<Request | undefined>;
  /** Oldest first. Pending and dismissed reviews, hidden comments and the forge's own notes are left out. */
  comments(target: Target): Promise<Comment[]>;
  /** The latest outcome of each check on a commit, which is the head of `request` or else the tip of a branch. */
  checks(commit: string, request?: Request): Promise<Check[]>;
  /** With `thread`, it is a reply there, and `comments` then gives it with that thread's id. */
  post(target: Target, body: string, thread?: Comment['thread']): Promise<void>;
  /** Only for a comment in the conversation. */
  edit(target: Target, comment: Comment, body: string): Promise<void>;
  /** Only for what `post` has made. */
  remove(target: Target, comment: Comment): Promise<void>;
}
