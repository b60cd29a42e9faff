import { sendHeartbeats } from '../../activities/pod/calls';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

/** The heartbeats of a call that lasts `seconds`, each as `[second, details]`. `act` is called every half second. */
function heartbeatsOf(seconds, { timeoutSeconds = 10, streamsText = false, act = () => {} } = {}) {
  const call = { activity: {}, awaitsCancel: false };
  const sent = [];
  const start = Date.now();
  const now = () => (Date.now() - start) / 1000;
  const context = {
    info: { heartbeatTimeoutMs: timeoutSeconds * 1000 },
    heartbeat: (details) => sent.push([now(), details]),
  };
  const stop = sendHeartbeats(context, call, streamsText);
  while (now() < seconds) {
    act(call, now());
    jest.advanceTimersByTime(500);
  }
  stop();
  jest.advanceTimersByTime(60_000);
  return sent;
}

const times = (sent) => sent.map(([second]) => second);
const typing = (call, second) => (call.activity.liveText = `at ${second}`);

test.each([
  [10, 20, [7, 14]],
  [10, 6, []],
  [60, 100, [42, 84]],
  [5, 6, [2, 4, 6]],
  [3, 3, [1, 2, 3]],
])('with a pod timeout of %d s, a silent call of %d s sends heartbeats at %j', (timeoutSeconds, seconds, expected) => {
  expect(times(heartbeatsOf(seconds, { timeoutSeconds }))).toEqual(expected);
});

test('the start of a reply goes out at once, and the rest with the heartbeats that are due anyway', () => {
  expect(heartbeatsOf(20, { act: typing })).toEqual([
    [0.5, 'at 0'],
    [7.5, 'at 7'],
    [14.5, 'at 14'],
  ]);
});

test('on the embedded server all new text goes out at once', () => {
  const act = (call, second) => second < 1.5 && typing(call, second);
  expect(times(heartbeatsOf(8, { act, streamsText: true }))).toEqual([0.5, 1, 1.5]);
});

test('the beginning and the end of a wait go out at once', () => {
  const act = (call, second) => (call.activity.waitingFor = second >= 2 && second < 4 ? 'the remote' : undefined);
  expect(heartbeatsOf(6, { act })).toEqual([
    [2.5, { waitingFor: 'the remote' }],
    [4.5, ''],
  ]);
});

test('a call that is being cancelled asks the server until it hears so', () => {
  const act = (call, second) => (call.awaitsCancel = second >= 2);
  expect(times(heartbeatsOf(3.5, { act }))).toEqual([2.5, 3, 3.5]);
});
