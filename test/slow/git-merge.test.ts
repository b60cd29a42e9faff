import { begun, contents, git, merge, shell, sourceRepo } from '../checkpoints/fixtures';

const TEXT = '1\n2\n3\n4\n5\n6\n7\n8\n';

/** Runs each script in a child's checkout, merges them on another pod, and rolls the parent to the result. */
async function merged(files, before, scripts, failed = []) {
  const repo = sourceRepo(files);
  const run = await begun({ repo });
  const { key, base, remote } = run;
  const checkpoint = await run.edit(before);
  const children = await Promise.all(
    scripts.map(async (script, at) => {
      const child = run.otherPod();
      await child.restore({ base, commit: checkpoint });
      shell(child.workTree, script);
      return { checkpoint: await child.checkpoint(), branch: `child/${at}`, merge: !failed.includes(at) };
    }),
  );
  const result = await merge({ remote, key, repo, base, checkpoint, children });
  await run.checkout.restore({ base, commit: result.checkpoint });
  return { ...run, before: checkpoint, result };
}

test('renames, deletions, binaries, modes, forced files, equal changes and commits are merged', async () => {
  const { work, result, edit } = await merged(
    { text: TEXT, gone: 'x', tool: 'x', mine: '', '.gitignore': '*.lock' },
    'echo parent > mine',
    [
      'git mv text moved; git commit -m Move; echo same > same',
      String.raw`sed -i s/1/one/ text; git commit -m One text; rm gone; printf '\0\1' > bin; echo same > same`,
      'chmod +x tool; sed -i s/8/eight/ text; echo 1 > a.lock; git add -f a.lock',
    ],
  );
  expect(result.children).toEqual(
    [
      ['moved', 'same', 'text'],
      ['bin', 'gone', 'same', 'text'],
      ['a.lock', 'text', 'tool'],
    ].map((files) => ({ merged: true, files, conflicts: [] })),
  );
  expect(contents(work)).toEqual({
    '.gitignore': '*.lock',
    'a.lock': '1\n',
    bin: '\0\x01',
    mine: 'parent\n',
    moved: TEXT.replace('1', 'one').replace('8', 'eight'),
    same: 'same\n',
    tool: '+x x',
  });
  expect(shell(work, 'git log --format=%s | sort')).toBe('Change\nMerge child/1\nMove\nOne\n');
  expect(git(work, 'status', '--short')).toBe('A  a.lock\n D gone\n M mine\n M moved\n M tool\n?? bin\n?? same');
  expect(await edit({})).toBe(result.checkpoint);
});

test('a child that conflicts or failed leaves nothing but a branch', async () => {
  const { work, result } = await merged(
    { text: TEXT, mine: '' },
    'echo parent > mine; git branch child/2',
    [
      'sed -i s/1/one/ text',
      'echo 1 > own; git add own; git commit -m Own; sed -i s/1/uno/ text',
      'echo half > half',
      'git checkout -b try; git commit --allow-empty -m Try; git checkout main',
    ],
    [2, 3],
  );
  expect(result.children.slice(1)).toEqual([
    { merged: false, files: ['own', 'text'], conflicts: ['text'], branch: 'child/1' },
    { merged: false, files: ['half'], conflicts: [], branch: 'child-2-2' },
    { merged: false, files: [], conflicts: [] },
  ]);
  expect(contents(work)).toEqual({ text: TEXT.replace('1', 'one'), mine: 'parent\n' });
  expect(shell(work, 'git log --format=%s --name-only main..child/1 main..child/3-try | grep . | sort')).toBe(
    'Own\nTry\nUncommitted changes from before child/1\nWork of child/1\nmine\nown\ntext\n',
  );
  expect(shell(work, 'git cherry-pick child-2-2 >&2; git show --format= --name-only')).toBe('half\n');
});

test('files keep their line ends, and children that did nothing make no checkpoint', async () => {
  const files = { '.gitattributes': '* text eol=crlf\n', text: TEXT };
  const { work, remote, result } = await merged(files, 'true', ['sed -i s/1/one/ text', 'sed -i s/8/eight/ text']);
  const both = TEXT.replace('1', 'one').replace('8', 'eight');
  expect(contents(work).text).toBe(both.replaceAll('\n', '\r\n'));
  expect(git(remote, 'show', `${result.checkpoint}:text`)).toBe(both.trim());

  const idle = await merged(files, 'true', ['git status']);
  expect(idle.result).toEqual({ checkpoint: idle.before, children: [{ merged: true, files: [], conflicts: [] }] });
});

test.each([
  ['a file with a folder', 'echo 1 > x', 'mkdir x; echo 2 > x/y', ['x']],
  ['a folder with a file', 'mkdir x; echo 2 > x/y', 'echo 1 > x', ['x']],
  ['a file with a link', 'echo 1 > x', 'ln -s text x', ['x']],
  ['two renames', 'mv text one', 'mv text two', ['one', 'two']],
  ['a new file with a renamed folder', 'mv old new', 'echo 1 > old/added', ['new/file', 'old/added']],
])('a conflict of %s names only paths that a child has', async (_, first, second, conflicts) => {
  const { result } = await merged({ text: TEXT, 'old/file': 'kept' }, 'true', [first, second]);
  expect(result.children[1]).toMatchObject({ merged: false, conflicts });
});
