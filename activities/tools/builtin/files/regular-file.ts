import { randomUUID } from 'node:crypto';
import { constants, type Stats } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { WorkspacePath } from './workspace-path';

const SAMPLE_BYTES = 8_000;
/** The largest file that is edited or rewritten. */
export const MAX_BYTES = 10_000_000;

function assertRegular(stats: Stats, name: string): void {
  if (stats.isDirectory()) throw new Error(`${name} is a folder. See what it holds with list_dir.`);
  if (!stats.isFile()) throw new Error(`${name} is a pipe, socket or device. Name a regular file.`);
}

export async function firstBytes(file: FileHandle): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(SAMPLE_BYTES), 0, SAMPLE_BYTES, 0);
  return buffer.subarray(0, bytesRead);
}

/** Judges by the first bytes, as git does. */
function kindOf(start: Buffer): 'text' | 'utf-16' | 'binary' {
  if (['fffe', 'feff'].includes(start.toString('hex', 0, 2))) return 'utf-16';
  return start.includes(0) ? 'binary' : 'text';
}

export const sniff = (file: FileHandle) => firstBytes(file).then(kindOf);

export function assertText(start: Buffer, name: string, size: number): void {
  if (kindOf(start) === 'text') return;
  throw new Error(`${name} is binary or UTF-16 (${size} bytes), not UTF-8 text. Use run_bash: file, xxd or iconv.`);
}

/** Opens only a regular file, since reading a pipe or a device could hang. */
export async function withFile<T>(
  { real, name }: WorkspacePath,
  use: (file: FileHandle, size: number) => Promise<T>,
): Promise<T> {
  const stats = await stat(real);
  assertRegular(stats, name);
  const file = await open(real, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    return await use(file, stats.size);
  } finally {
    await file.close();
  }
}

export function withTextFile<T>(
  target: WorkspacePath,
  use: (file: FileHandle, size: number) => Promise<T>,
): Promise<T> {
  return withFile(target, async (file, size) => {
    assertText(await firstBytes(file), target.name, size);
    return use(file, size);
  });
}

/**
 * Replaces the file in one step, keeping its mode and, where allowed, its owner.
 * write-file-atomic would follow a symlink that a command had left at its temporary name, which can be predicted.
 */
export async function replaceFile({ real, name, outside, isGuarded }: WorkspacePath, content: Buffer): Promise<void> {
  if (outside === 'above')
    throw new Error(`${name} is outside the workspace, where file tools only read. Use run_bash.`);
  if (isGuarded?.()) {
    const advice = 'If the task needs a change there, describe it in your answer.';
    throw new Error(`${name} cannot be written: git or the worker would obey it outside the sandbox. ${advice}`);
  }
  const old = await stat(real).catch(() => undefined);
  if (old) assertRegular(old, name);
  await mkdir(dirname(real), { recursive: true });
  const temporary = join(dirname(real), `.${randomUUID()}.tmp`);
  const file = await open(temporary, 'wx', old?.mode);
  try {
    await file.writeFile(content);
    if (old) {
      await file.chown(old.uid, old.gid).catch(() => undefined);
      await file.chmod(old.mode);
    }
    await file.sync();
    await rename(temporary, real);
  } finally {
    await file.close();
    await rm(temporary, { force: true });
  }
}
