import { spawnSync } from 'node:child_process';
import { folder } from '../support/files';
import { GIT, TOKENS } from './image';

const { PATH } = process.env;

test.each([
  ['https://github.com/team/app.git', 'leak-of-github'],
  ['https://gitlab.com/team/app.git', 'leak-of-gitlab'],
  ['https://one.example/team/app.git', 'leak-one'],
  ['https://two.example:3000/app.git', 'leak$two'],
  ['http://github.com/team/app.git', undefined],
  ['https://github.com.example/app.git', undefined],
])("the image's git has for %s the password %s", (url, password) => {
  const options = { cwd: folder(), env: { PATH, ...GIT, ...TOKENS }, input: `url=${url}\n`, encoding: 'utf8' };
  expect(/^password=(.*)/m.exec(spawnSync('git', ['credential', 'fill'], options).stdout)?.[1]).toBe(password);
});
