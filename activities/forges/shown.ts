import { printable } from './inert';

/** A person's Markdown as the forge shows it, without all that a reader would not see. */
export const asShown = (markdown: string) => printable(markdown);

/** The same for a title, which is no Markdown. */
export const titleAsShown = (title: string) => printable(title);
