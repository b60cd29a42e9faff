/** A word of a command that people paste. An id may hold anything, so it is quoted for a shell unless it is plain. */
export const pastable = (word: string) =>
  /^[\w./][\w./:@-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
