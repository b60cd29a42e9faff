import { join } from 'node:path';
import { ROOT } from '../support/markdown';

/** Gives git the configuration that it has in the image. */
export const GIT = { GIT_CONFIG_SYSTEM: join(ROOT, 'deploy/gitconfig'), GIT_TERMINAL_PROMPT: '0' };

/** The variables from which that configuration takes passwords. */
export const TOKENS = {
  GITHUB_TOKEN: 'leak-of-github',
  GITLAB_TOKEN: 'leak-of-gitlab',
  FORGE_TOKEN: 'leak-of-forge',
  CYBERINE_GIT_CREDENTIALS: 'https://me:leak-one@one.example\nhttps://me:leak%24two@two.example:3000',
};
