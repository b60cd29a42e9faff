import { z } from 'zod';
import { RunFault } from '../support/failures';
import { ForgeApi, Refusal } from './api';
import { type Forge, readToken } from './forge';

const TIMEOUT_MS = 20_000;
const GITLAB_DEVELOPER = 30;

const member = z.object({ access_level: z.number() }).nullish();
const projectSchema = z
  .object({
    archived: z.boolean(),
    private: z.boolean(),
    has_pull_requests: z.boolean(),
    merge_requests_access_level: z.string(),
    merge_requests_enabled: z.boolean(),
    can_create_merge_request_in: z.boolean(),
    merge_requests_template: z.string().nullable(),
    shared_with_groups: z.array(z.unknown()),
    permissions: z
      .object({ pull: z.boolean(), push: z.boolean(), project_access: member, group_access: member })
      .partial(),
  })
  .partial();
type Project = z.infer<typeof projectSchema>;

/**
 * Throws a `RunFault` on a clear sign that the forge would refuse a request. An outage, a rate limit or a field that is
 * missing is no such sign. Gives the template in the project's settings, where GitLab can hold one.
 */
export async function checkAccess(forge: Forge, signal: AbortSignal): Promise<string | undefined> {
  const api = new ForgeApi(forge, AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]));
  const { projectPath, requestsPath } = api.protocol;
  const refuse = (reason: string) => new RunFault(`No pull request can be opened in ${forge.project}. ${reason}`);
  const answer = await api
    .call({ purpose: 'show it', path: projectPath, schema: projectSchema })
    .catch(() => undefined);
  const project = answer?.value ?? {};
  if (project.archived) throw refuse('The project is archived.');
  const switches = [project.has_pull_requests, project.merge_requests_enabled, project.merge_requests_access_level];
  if (switches.includes(false) || switches.includes('disabled')) throw refuse('They are turned off in its settings.');

  await api
    .call({ purpose: 'list the pull requests', path: requestsPath, schema: z.unknown() })
    .catch((error: unknown) => {
      if (error instanceof Refusal) throw error;
    });
  if (mayOnlyRead(forge, project)) throw refuse(`The token's owner may only read it. ${api.tokenAdvice}`);
  const scopes = answer?.headers.get('x-oauth-scopes') ?? undefined;
  if (await lacksScope(api, project, signal, scopes)) throw refuse(`The token lacks a scope. ${api.tokenAdvice}`);
  signal.throwIfAborted();
  return project.merge_requests_template ?? undefined;
}

function mayOnlyRead({ kind }: Forge, project: Project): boolean {
  const { pull, push, project_access, group_access } = project.permissions ?? {};
  // To a GitHub App's token, every permission shows as false. On Gitea nothing else shows a reader, whose trial push passes.
  if (kind !== 'gitlab') return push === false && pull !== false;
  // A group that the project is shared with may give a higher role than these two.
  const role = project.shared_with_groups?.length
    ? 0
    : Math.max(project_access?.access_level ?? 0, group_access?.access_level ?? 0);
  return project.can_create_merge_request_in === false || (role > 0 && role < GITLAB_DEVELOPER);
}

async function lacksScope(api: ForgeApi, project: Project, signal: AbortSignal, header?: string): Promise<boolean> {
  const purpose = "show the token's scopes";
  switch (api.forge.kind) {
    case 'github':
      // Only a classic token has scopes.
      if (header === undefined || (header === '' && !(await readToken(api.forge, signal)).startsWith('ghp_')))
        return false;
      return !header.split(/, */).some((scope) => scope === 'repo' || (scope === 'public_repo' && !project.private));
    case 'gitlab': {
      const call = { purpose, path: '/personal_access_tokens/self', schema: z.object({ scopes: z.array(z.string()) }) };
      const { scopes = [] } = (await api.call(call).catch(() => undefined))?.value ?? {};
      return scopes.includes('read_api') && !scopes.includes('api');
    }
    case 'gitea': {
      // Gitea names a missing scope only when it refuses a write. This one has no effect, as no request has the number 0.
      // That is known only of Gitea itself, which has this field.
      if (!project.has_pull_requests) return false;
      const call = { purpose, method: 'PATCH', path: `${api.protocol.requestsPath}/0`, json: {}, schema: z.unknown() };
      const outcome = await api.call(call).catch((error: unknown) => error);
      return outcome instanceof Refusal && outcome.message.includes('required scope');
    }
  }
}
