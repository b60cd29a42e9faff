import { placeOf } from '../../workflows/contract/ticket';
import { answerOn } from '../../workflows/ticket/answer';

test.each([
  ['https://git.example.com/Team/App.git/', 'repo', 'tender:git.example.com:team:app'],
  ['https://www.github.com/team/app/issues/3#issuecomment-1', 'issue', 'ticket:github.com:team:app:3'],
  ['https://github.com/team/app/pull/4/files?w=1', 'request', 'ticket:github.com:team:app:4'],
  ['http://localhost:3000/git/team/app/pulls/4', 'request', 'ticket:localhost:3000:git:team:app:4'],
  ['https://gitlab.com/a/b/app/-/work_items/4', 'issue', 'ticket:gitlab.com:a:b:app:4'],
  ['https://gitlab.com/a/b/app/-/merge_requests/4/diffs', 'request', 'ticket:gitlab.com:a:b:app:mr-4'],
])('%s is the place of a %s', (address, kind, id) => {
  expect(placeOf(address)).toMatchObject({ kind, id });
  expect(placeOf(placeOf(address).url)).toEqual(placeOf(address));
});

test.each(['', 'team/app', 'git@example.com:team/app', 'https://example.com/team', 'https://u:p@example.com/team/app'])(
  '"%s" is no place',
  (address) => expect(placeOf(address)).toBeUndefined(),
);

test.each([
  ['All done.', ['All done.', 'All done.']],
  ['Thread 1: Done.\nThread 2: No.\n\nIt is right.', ['Done.', 'No.\n\nIt is right.']],
  ['Both are done.\n\n- **Thread 2** (a.txt:3): Renamed.', ['Both are done.', 'Renamed.']],
  ['### Thread 2, on a.txt line 3:\nNo.\n### Thread 1\nYes: done.', ['Yes: done.', 'No.']],
  ['Thread 1 is right, so I did that.', Array(2).fill('Thread 1 is right, so I did that.')],
])('the report %j answers its threads', (report, answers) => {
  expect([1, 2].map((thread) => answerOn(thread, report))).toEqual(answers);
});
