import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { check, lock } from 'proper-lockfile';
import { z } from 'zod';
import { remove } from '../../support/remove';

/** A lock only keeps two runs from doing one setup, so one that is lost does no harm. */
const LOCK = { realpath: false, stale: 10_000, onCompromised: () => undefined };
const RECORD = 'entry.json';

const names = z.array(z.string());
const partSchema = z.object({
  place: z.string(),
  root: z.string(),
  paths: names,
  ties: z.object({ paths: names, outside: names }),
});
const entrySchema = z.object({
  id: z.string(),
  bytes: z.number(),
  parts: z.array(partSchema),
  /** Those that the setup reached. */
  hosts: names.optional(),
  notice: z.string().optional(),
  /** The setup also changed files that git tracks, or its .git, which the entry does not hold. */
  edited: z.boolean().optional(),
});

export type Entry = z.output<typeof entrySchema>;
export type SetupFacts = Pick<Entry, 'hosts' | 'notice' | 'edited'>;
export type Part = z.output<typeof partSchema>;

/** The cache's folder, which workers share. An entry appears and goes by one rename each, and never changes meanwhile. */
export class Store {
  constructor(private readonly dir: string) {}

  folderOf(fingerprint: string): string {
    return join(this.dir, 'entries', fingerprint);
  }

  async read(fingerprint: string): Promise<Entry | undefined> {
    try {
      return entrySchema.parse(JSON.parse(await readFile(join(this.folderOf(fingerprint), RECORD), 'utf8')));
    } catch {
      return undefined;
    }
  }

  async markUsed(fingerprint: string): Promise<void> {
    await utimes(this.folderOf(fingerprint), new Date(), new Date());
  }

  /** `fill` writes the files into the folder that it is given. The entry replaces any other with its fingerprint. */
  async add(fingerprint: string, fill: (folder: string) => Promise<Omit<Entry, 'id'>>): Promise<void> {
    const id = randomUUID();
    await this.withScratch(async (folder) => {
      await mkdir(folder);
      await writeFile(join(folder, RECORD), '');
      const entry = { id, ...(await fill(folder)) };
      // Another worker may have taken the folder for a dead one's and removed it. The record is then gone, and this fails.
      await writeFile(join(folder, RECORD), JSON.stringify(entry), { flag: 'r+' });
      await this.discard(this.folderOf(fingerprint));
      await mkdir(join(this.dir, 'entries'), { recursive: true });
      await rename(folder, this.folderOf(fingerprint)).catch(unless('ENOTEMPTY', 'EEXIST'));
    });
    await this.markUsed(fingerprint).catch(unless('ENOENT'));
  }

  /** Removes what killed workers left, and the least recently used entries beyond `maxBytes`. */
  async shrinkTo(maxBytes: number): Promise<void> {
    for (const name of await this.list('scratch')) {
      if (!(await check(join(this.dir, 'locks', name), LOCK))) {
        await this.discard(join(this.dir, 'scratch', name));
        await remove(join(this.dir, 'locks', `${name}.lock`));
      }
    }
    const entries = await Promise.all(
      (await this.list('entries')).map(async (fingerprint) => ({
        fingerprint,
        bytes: (await this.read(fingerprint))?.bytes,
        usedAt: (await stat(this.folderOf(fingerprint)).catch(unless('ENOENT')))?.mtimeMs ?? 0,
      })),
    );
    let total = 0;
    for (const { fingerprint, bytes } of entries.sort((a, b) => b.usedAt - a.usedAt)) {
      total += bytes ?? 0;
      if (bytes === undefined || total > maxBytes) await this.discard(this.folderOf(fingerprint));
    }
  }

  /** Resolves with the function that unlocks, or with nothing if another holds the lock. */
  async tryLock(name: string): Promise<(() => Promise<void>) | undefined> {
    await mkdir(join(this.dir, 'locks'), { recursive: true, mode: 0o700 });
    const unlock = await lock(join(this.dir, 'locks', name), LOCK).catch(unless('ELOCKED'));
    return unlock && (() => unlock().catch(() => undefined));
  }

  private async discard(folder: string): Promise<void> {
    await this.withScratch((scratch) => rename(folder, scratch).catch(unless('ENOENT')));
  }

  /** Lends a path that no one else uses, and removes what is there afterwards. */
  private async withScratch(use: (path: string) => Promise<void>): Promise<void> {
    const name = randomUUID();
    const path = join(this.dir, 'scratch', name);
    const unlock = await this.tryLock(name);
    try {
      await mkdir(join(this.dir, 'scratch'), { recursive: true });
      await use(path);
    } finally {
      await remove(path).finally(unlock);
    }
  }

  private async list(folder: string): Promise<string[]> {
    return (await readdir(join(this.dir, folder)).catch(unless('ENOENT'))) ?? [];
  }
}

function unless(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!codes.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
    return undefined;
  };
}
