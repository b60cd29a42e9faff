import { printable } from './inert';

/** The part of a check's output that tells why it failed, in at most `room` characters. */
export const excerptOf = (output: string, room: number) => printable(output).slice(-room);
