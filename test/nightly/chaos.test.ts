import { chaos } from '../chaos/chaos';
import { ticketChaos } from '../chaos/tickets/chaos';

const deadlineMs = 600_000;

test(
  'runs of every kind come through a kill, a freeze, a restart, a lost remote, a deploy and a new key',
  async () => {
    const { figures, problems } = await chaos({
      seed: 'short',
      runs: 8,
      faults: ['kill', 'freeze+key', 'restart+remote', 'deploy'],
      downSeconds: [0, 3],
      paceMs: 100,
      deadlineMs,
      settings: { podTimeoutSeconds: 3 },
      agent: { retry: { firstDelayMs: 100 } },
    });

    expect(problems).toEqual([]);
    expect(figures).toMatchObject({ completed: 8, subagents: 7, isolated: 4, branches: 2, pullRequests: 1 });
    const covered = `ofNewAgents checksPassed chatAnswers responsesAnswers messagesAnswers fallbackAnswers keyRefusals
    mergeChildrenLost pushBranchLost openPullRequestLost`.split(/\s+/);
    expect(covered.filter((name) => !(figures[name] > 0))).toEqual([]);
  },
  deadlineMs + 200_000,
);

test(
  'labelled issues come through red CI, a review, a push and a conflict to their merge, while pods and the server die',
  async () => {
    const { figures, problems } = await ticketChaos({
      seed: 'short',
      tickets: 3,
      faults: ['killAfterPullRequest', 'killAfterAnswer', 'kill+restart'],
      downSeconds: [2, 10],
      paceMs: 100,
      pollSeconds: 2,
      deadlineMs,
      settings: { podTimeoutSeconds: 3 },
      agent: { retry: { firstDelayMs: 100 } },
    });

    expect(problems).toEqual([]);
    expect(figures).toMatchObject({ merged: 3, threadsAnswered: 6 });
    const covered = 'kill restart rebases pushBranchLost postAnswersLost postStatusLost'.split(' ');
    expect(covered.filter((name) => !(figures[name] > 0))).toEqual([]);
  },
  deadlineMs + 200_000,
);
