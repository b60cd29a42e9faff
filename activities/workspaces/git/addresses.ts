import { existsSync, lstatSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { RunFault } from '../../support/failures';
import { attempt } from '../../support/paths';

const SCHEMES = ['https', 'http', 'ssh', 'git', 'file'];
const URL_PARTS = /^([a-z][a-z\d+.-]*):\/\/([^/]*)/i;
const HOST = /^(\w[\w.-]*|\[[\da-f:.]+\])(:\d+)?$/i;
const SCP_STYLE = /^(\w[\w.+-]*@)?(\w[\w.-]*|\[[\da-f:.]+\]):[^-]/i;
const CREDENTIALS = "holds credentials, which the run's history would keep. Give them to the worker's git instead";

/** The absolute path that an address names, if git would look for it on this machine. */
export function localPath(address: string): string | undefined {
  if (address.startsWith('file://')) return fileURLToPath(address);
  return /^[^/]*:/.test(address) ? undefined : resolve(address);
}

/**
 * Refuses a source that git could take for an option or a command, or that holds a secret. For a source on this
 * machine, `local` is the real path of the git directory that would be read, or the path given if there is none.
 */
export function checkRepo(repo: string): { local?: string } {
  const fault = faultIn(repo);
  // The address is left out, as a malformed one may hold a secret anywhere.
  if (fault) throw new RunFault(`The repo ${fault}.`);
  const path = localPath(repo);
  if (path === undefined) return {};
  const found = findRepository(path);
  if (found && keepsObjectsElsewhere(found.commonDir)) {
    throw new RunFault(`The repo ${path} borrows its objects from another folder. Use a full clone.`);
  }
  return { local: found?.commonDir ?? path };
}

function faultIn(repo: string): string | undefined {
  if (repo === '') return 'is empty';
  if (/\p{Cc}/u.test(repo)) return 'holds a control character';
  if (repo.startsWith('-')) return 'starts with a dash, so git would read it as an option';
  if (/^[\w+.-]*::/.test(repo)) return 'names a transport helper, which is not allowed';
  const [, scheme, authority = ''] = URL_PARTS.exec(repo) ?? [];
  if (scheme !== undefined) return faultInUrl(repo, scheme, authority);
  if (!/^[^/]*:/.test(repo)) return undefined;
  if (/^[^/@]*:[^/]*@/.test(repo)) return CREDENTIALS;
  return SCP_STYLE.test(repo) ? undefined : 'is not a valid ssh address, such as git@example.com:team/app.git';
}

function faultInUrl(url: string, scheme: string, authority: string): string | undefined {
  if (!SCHEMES.includes(scheme)) return `has an unknown scheme. Use a path or one of ${SCHEMES.join(', ')}`;
  if (scheme === 'file') {
    const path = authority === '' && attempt(() => fileURLToPath(url));
    return path && !path.includes('\0') ? undefined : 'is not a valid file:/// URL';
  }
  const at = authority.lastIndexOf('@');
  // Over HTTP a token often stands where the user's name would.
  if (at >= 0 && (scheme !== 'ssh' || authority.slice(0, at).includes(':'))) return CREDENTIALS;
  if (/[?#]/.test(url)) return 'has a query or a fragment, which may hold credentials';
  if (at >= 0 && !/^\w[\w.+-]*$/.test(authority.slice(0, at))) return 'has an invalid user name';
  return HOST.test(authority.slice(at + 1)) ? undefined : 'has an invalid host';
}

/** Refuses all but a plain name of a branch, tag or commit: no option, refspec, pattern or revision expression. */
export function checkRef(ref: string): void {
  if (/^$|^@$|^[-+/.]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/u.test(ref)) {
    throw new RunFault(`The ref ${JSON.stringify(ref)} is not the name of a branch, tag or commit.`);
  }
}

export function checkCommit(commit: string): void {
  if (!/^[\da-f]{40}$/.test(commit)) throw new RunFault(`${JSON.stringify(commit)} is not a commit id.`);
}

/** The address without credentials. An ssh user's name stays, since it is no secret and is needed to connect. */
export function publicRemote(remote: string): string {
  const [start, scheme, authority = ''] = URL_PARTS.exec(remote) ?? [];
  if (start === undefined || scheme === 'file') return remote;
  const at = authority.lastIndexOf('@');
  const user = scheme === 'ssh' && at >= 0 ? `${authority.slice(0, at).replace(/:.*/, '')}@` : '';
  return `${scheme ?? ''}://${user}${authority.slice(at + 1)}${remote.slice(start.length)}`.replace(/[?#].*/, '');
}

/**
 * The real paths of the repository at exactly `path`, with none of git's guessing at suffixes. `commonDir` has the
 * objects and branches, and differs from `gitDir` in a linked work tree.
 */
export function findRepository(path: string): { gitDir: string; commonDir: string } | undefined {
  return attempt(() => {
    const dotGit = join(path, '.git');
    const entry = statSync(dotGit, { throwIfNoEntry: false });
    const named = entry?.isFile() ? follow(path, textOf(dotGit).replace(/^gitdir: /, '')) : entry ? dotGit : path;
    const gitDir = realpathSync.native(named);
    const commonDir = follow(gitDir, textOf(join(gitDir, 'commondir')));
    const complete = existsSync(join(gitDir, 'HEAD')) && existsSync(join(commonDir, 'objects'));
    return complete ? { gitDir, commonDir } : undefined;
  });
}

function keepsObjectsElsewhere(commonDir: string): boolean {
  const objects = join(commonDir, 'objects');
  return lstatSync(objects).isSymbolicLink() || textOf(join(objects, 'info', 'alternates')) !== '';
}

// Not `path.resolve`, which would cancel `link/..` where the kernel, and so git, follows the link.
function follow(from: string, target: string): string {
  return realpathSync.native(isAbsolute(target) ? target : `${from}/${target}`);
}

function textOf(file: string): string {
  return statSync(file, { throwIfNoEntry: false })?.isFile() ? readFileSync(file, 'utf8').replace(/[\r\n]+$/, '') : '';
}
