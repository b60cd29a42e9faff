import { knownSecrets } from '../support/secrets';

const SECRET_NAME =
  /SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|API_?KEY|TOKEN(?!IZER)|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT|WEBHOOK)(_|$)|_PWD$/i;
const WORKER_SETTING = /^(TEMPORAL_|CYBERINE_|OTEL_.*HEADERS$|GIT_CONFIG_(COUNT|VALUE_|PARAMETERS))/;
const URL_WITH_PASSWORD = /:\/\/[^\s/:@]*:[^\s/@]+@/;

/** The worker's environment, less its own settings and whatever looks like a secret or holds a known one. */
export function withoutSecrets(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const holdsSecret = (value: string) =>
    URL_WITH_PASSWORD.test(value) || [...knownSecrets].some((secret) => value.includes(secret));
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value = '']) => !SECRET_NAME.test(name) && !WORKER_SETTING.test(name) && !holdsSecret(value),
    ),
  );
}

const WRITABLE_PLACE =
  /^(XDG_\w+_(HOME|DIR)|TMP|TEMP|CARGO_HOME|GRADLE_USER_HOME|GO(MOD)?CACHE|GOPATH|\w+_CACHE_(DIR|FOLDER)|npm_config_(cache|userconfig))$/i;

/** Drops the names of caches that are read-only in the sandbox, so that programs fall back on the private home. */
export function withoutHostCaches(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !WRITABLE_PLACE.test(name)));
}

const EDITORS = 'EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GH_EDITOR HGEDITOR JJ_EDITOR SVN_EDITOR KUBE_EDITOR';

/** Nobody is there to type. These variables outrank each program's own settings. */
export const UNATTENDED: NodeJS.ProcessEnv = {
  ...Object.fromEntries(EDITORS.split(' ').map((name) => [name, 'true'])),
  GIT_TERMINAL_PROMPT: '0',
  // Where a command names it outright, Vim is the one editor that waits without a terminal.
  VIMINIT: 'autocmd VimEnter * cquit',
};
