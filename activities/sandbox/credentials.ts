import { delimiter, isAbsolute, join } from 'node:path';

const IN_HOME = `
  .ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .yarnrc .yarnrc.yml .pypirc .pgpass .my.cnf .git-credentials
  .vault-token .terraformrc .terraform.d .password-store .pki .mozilla .bash_history .zsh_history .claude .claude.json
  .codex .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
  .cache/huggingface/token .local/share/keyrings
`;
const IN_CONFIG = 'gh glab-cli hub gcloud git/credentials temporalio containers rclone op google-chrome chromium';
const IN_SYSTEM = '/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/kubernetes';
const NAMED_BY = `
  SSH_AUTH_SOCK DOCKER_HOST DOCKER_CONFIG KUBECONFIG GNUPGHOME GH_CONFIG_DIR NETRC NPM_CONFIG_USERCONFIG
  GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE
  TEMPORAL_CONFIG_FILE TEMPORAL_TLS_CLIENT_KEY_PATH
`;

const words = (list: string) => list.trim().split(/\s+/);

/** Where the user's credentials and agent sockets would be. Most of these do not exist. */
export function credentialPaths(home: string, env: NodeJS.ProcessEnv): string[] {
  const configFolders = [join(home, '.config'), env.XDG_CONFIG_HOME ?? ''];
  return [
    ...words(IN_HOME).map((name) => join(home, name)),
    ...configFolders.flatMap((folder) => words(IN_CONFIG).map((name) => join(folder, name))),
    ...words(IN_SYSTEM),
    ...words(NAMED_BY).flatMap((name) => (env[name] ?? '').replace(/^unix:\/\//, '').split(delimiter)),
  ].filter((path) => isAbsolute(path));
}
