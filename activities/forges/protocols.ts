import { z } from 'zod';
import type { Forge } from './forge';

export interface PullRequest {
  number: number;
  url: string;
  title: string;
  body: string;
  /** Only GitHub has these two. */
  draft?: boolean;
  nodeId?: string;
  branch: string;
  base: string;
  fromFork: boolean;
}

export interface NewPullRequest {
  branch: string;
  base: string;
  title: string;
  body: string;
  draft: boolean;
}

/** All that differs between the forges' APIs. */
export interface ForgeProtocol {
  headers(token: string): Record<string, string>;
  /** Completes "The token needs …". */
  scopes: string;
  /** On a forge where a draft is a request whose title starts in a certain way. */
  draftMark?: { ours: string; any: RegExp };
  projectPath: string;
  requestsPath: string;
  /** Narrows the list to the open requests of a branch, as far as the forge can. */
  listQuery(branch: string): Record<string, string>;
  creation(request: NewPullRequest): object;
  update(title: string | undefined, body: string): { method: string; json: object };
  /** How to close a request, on a forge that lets attempts at the same moment each open one. */
  closeDuplicate?: { method: string; json: object };
  /** How much later the deletion of a branch may still close a request, even one that is newer than the deletion. */
  deletionLagMs?: number;
  schema: z.ZodType<PullRequest>;
  maxBodyLength: number;
}

export function protocolOf({ kind, project }: Forge): ForgeProtocol {
  return { github, gitlab, gitea }[kind](project);
}

function github(project: string): ForgeProtocol {
  const head = z.object({
    ref: z.string(),
    label: z.string().nullish(),
    repo: z.object({ full_name: z.string() }).nullish(),
  });
  return {
    headers: (token) => ({ authorization: `Bearer ${token}`, accept: 'application/vnd.github+json' }),
    scopes: 'the scope repo or, if it is fine-grained or an App\'s, "Pull requests: write" and "Contents: read"',
    projectPath: `/repos/${project}`,
    requestsPath: `/repos/${project}/pulls`,
    listQuery: (branch) => ({ state: 'open', head: `${project.replace(/\/.*/, '')}:${branch}`, per_page: '100' }),
    creation: ({ branch, ...rest }) => ({ head: branch, ...rest }),
    update: (title, body) => ({ method: 'PATCH', json: { title, body } }),
    schema: z
      .object({
        number: z.int(),
        html_url: z.string(),
        node_id: z.string().optional(),
        title: z.string().default(''),
        draft: z.boolean().optional(),
        body: z.string().nullish(),
        head,
        base: z.object({ ref: z.string() }).optional(),
      })
      .transform(({ html_url, node_id, body, head, base, ...rest }) => ({
        ...rest,
        nodeId: node_id,
        url: html_url,
        body: body ?? '',
        // Once a branch has been deleted, Gitea has its name only in the label.
        branch: head.ref.startsWith('refs/pull/') ? (head.label ?? head.ref) : head.ref,
        base: base?.ref ?? '',
        // The repo is null once a fork has been deleted.
        fromFork: head.repo !== undefined && head.repo?.full_name.toLowerCase() !== project.toLowerCase(),
      })),
    maxBodyLength: 65_536,
  };
}

function gitea(project: string): ForgeProtocol {
  return {
    ...github(project),
    headers: (token) => ({ authorization: `token ${token}` }),
    listQuery: () => ({ state: 'open', sort: 'oldest', limit: '50' }),
    scopes: 'the scope write:repository, and for a ticket write:issue and read:user',
    draftMark: { ours: 'WIP: ', any: /^(WIP:|\[WIP\])\s*/i },
    creation: ({ branch, base, title, body }) => ({ head: branch, base, title, body }),
    closeDuplicate: { method: 'PATCH', json: { state: 'closed' } },
    deletionLagMs: 5000,
  };
}

function gitlab(project: string): ForgeProtocol {
  const projectPath = `/projects/${encodeURIComponent(project)}`;
  return {
    headers: (token) => ({ authorization: `Bearer ${token}` }),
    scopes: 'the scope api, and the role Developer',
    draftMark: { ours: 'Draft: ', any: /^(Draft:|\[Draft\]|\(Draft\))\s*/i },
    projectPath,
    requestsPath: `${projectPath}/merge_requests`,
    listQuery: (branch) => ({ state: 'opened', source_branch: branch, per_page: '100' }),
    creation: ({ branch, base, title, body }) => ({
      source_branch: branch,
      target_branch: base,
      title,
      description: body,
    }),
    update: (title, description) => ({ method: 'PUT', json: { title, description } }),
    schema: z
      .object({
        iid: z.int(),
        web_url: z.string(),
        title: z.string().default(''),
        description: z.string().nullish(),
        source_branch: z.string(),
        target_branch: z.string().default(''),
        source_project_id: z.int().nullish(),
        target_project_id: z.int().optional(),
      })
      .transform((request) => ({
        number: request.iid,
        url: request.web_url,
        title: request.title,
        body: request.description ?? '',
        branch: request.source_branch,
        base: request.target_branch,
        fromFork: request.source_project_id !== request.target_project_id,
      })),
    maxBodyLength: 1_048_576,
  };
}
