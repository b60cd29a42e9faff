import { emptyUsage } from '../../workflows/contract/usage';

/** Ways to mention `user` and to refer to issue 1, whose address is `url`. */
export const activeTexts = (user, url) => [
  `Thanks @${user}, this fixes #1`,
  `closes ${url}`,
  `Resolves ${new URL(url).pathname.split('/').slice(1, 3).join('/')}#1 and !1, GH-1, gh\\-1, GL-1, [issue:1]`,
  `\`\`\`\n@${user} closes #1`,
  `\`\`\`\`\n\`\`\`\n\n@${user} closes #1\n~~~`,
  `a\r/close\r\n/assign @${user}\u2028 /merge\n\u0000/approve`,
  `&#64;${user} &commat;${user} &#x23;1 &num;1 #&#49; \\#1 \\@${user}`,
  `<b>@</b>${user} #<!-- -->1 <a href="${url}">a</a> <!-- cyberine end --> <details>`,
  `@\u001b[0m${user} #\u00001 _@${user}_`,
  `[a](${url}) <${url}> [b](${url.replace(/1$/, '%31')}) [c](${url.replace(/1$/, '+1')})`,
  `[a](${url.replace('issues', '%69ssues')}) [b](../issues/1) [c] ![d](${url})\n\n[c]: ${url}`,
  `\\\` @${user} \`\n\n[a](https://example.com/\`) @${user} \`\n\na@b.example@${user}`,
  `- \`\`\`\n  a\n\`\`\`\n@${user}\n\`\`\`\n\n$$\n\`\`\`\n$$\n@${user}\n\`\`\``,
  `Fixes WEB-1 [skip ci]\n\nCo-authored-by: ${user} <${user}@example.com>`,
];

/** Finished work that has `text` in each place that the model can steer. */
export function workThatSays(text) {
  const check = { command: text, passed: false, output: text, reliesOn: [text] };
  const changes = Array(100).fill({ path: text, kind: 'added' });
  const found = { checkFiles: [text], concerns: [text], findings: [text, text], checkAtStart: check };
  const inspection = { commit: 'abc', checked: 'abc', changes, changedFiles: 100, ...found };
  return { runId: 'run', task: 'Fix it', report: text, check, inspection, usage: emptyUsage(), blockedHosts: [text] };
}
