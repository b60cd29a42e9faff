import type { Image, ToolResultMessage } from '../../workflows/contract/messages';
import { errorMessage, oneLine } from '../../workflows/support/text';

const MAX_IMAGES = 4;
/** For all the images of a result together. A turn's 64 results must leave room in a history of 50 MB. */
const MAX_BYTES = 150_000;
const MAX_GIVEN_BYTES = 32 * 2 ** 20;
const MAX_GIVEN_PIXELS = 100e6;
/** Providers scale anything larger down themselves. */
const MAX_SIDE = 1568;
const STEPS = [
  { side: MAX_SIDE, quality: 80 },
  { side: MAX_SIDE, quality: 50 },
  { side: 1024, quality: 50 },
  { side: 640, quality: 50 },
  { side: 256, quality: 50 },
];
/** PNG, JPEG, GIF and WebP. The library reads more, but SVG can refer to other files. */
const SIGNATURES = /^(89504e47|ffd8ff|47494638|52494646.{8}57454250)/;

export type Output = Pick<ToolResultMessage, 'content' | 'isError' | 'images'>;

/** A tool in plain JavaScript may return anything. It has had its effect by then, so an odd value is no failure. */
export async function toOutput(value: unknown): Promise<Output> {
  if (typeof value === 'string') return { content: value, isError: false };
  const { content, isError, images: given } = (value ?? {}) as Record<string, unknown>;
  if (typeof content !== 'string') return { content: value === undefined ? '' : JSON.stringify(value), isError: false };
  const { images, notes } = await boundImages(Array.isArray(given) ? given : []);
  return { content: [content, ...notes].join('\n'), isError: isError === true, ...(images.length > 0 && { images }) };
}

/** Images as history holds them, and a line for each that is left out. */
async function boundImages(given: readonly unknown[]): Promise<{ images: Image[]; notes: string[] }> {
  const taken = given.slice(0, MAX_IMAGES);
  const [images, notes]: [Image[], string[]] = [[], []];
  for (const [index, bytes] of taken.entries()) {
    try {
      images.push(await scaleDown(bytes, MAX_BYTES / taken.length));
    } catch (error) {
      notes.push(`[Image ${index + 1} was left out: ${oneLine(errorMessage(error), 200)}]`);
    }
  }
  const more = given.length - taken.length;
  if (more > 0) notes.push(`[${more} more of the images were left out: a result may hold ${MAX_IMAGES}.]`);
  return { images, notes };
}

async function scaleDown(given: unknown, maxBytes: number): Promise<Image> {
  const bytes = ArrayBuffer.isView(given) ? Buffer.from(given.buffer, given.byteOffset, given.byteLength) : Buffer.of();
  if (!SIGNATURES.test(bytes.toString('hex', 0, 12))) throw new Error('it is no PNG, JPEG, GIF or WebP file.');
  if (bytes.length > MAX_GIVEN_BYTES) throw new Error(`it has more than ${MAX_GIVEN_BYTES} bytes.`);
  // Loading sharp takes time and memory that most workers never need.
  const { default: sharp } = await import('sharp');
  const source = sharp(bytes, { limitInputPixels: MAX_GIVEN_PIXELS });
  const { format, width, height, orientation = 1 } = await source.metadata();
  const fits = ['png', 'jpeg'].includes(format) && Math.max(width, height) <= MAX_SIDE && bytes.length <= maxBytes;

  for (const { side, quality } of STEPS) {
    // Even an image that fits is decoded: a damaged one would have every later request refused.
    const scaled = await source
      .clone()
      .rotate()
      .resize(side, side, { fit: 'inside', withoutEnlargement: true })
      .flatten({ background: 'white' })
      .jpeg({ quality })
      .toBuffer();
    if (fits && orientation === 1) return { mediaType: `image/${format}`, data: bytes.toString('base64') };
    if (scaled.length <= maxBytes) return { mediaType: 'image/jpeg', data: scaled.toString('base64') };
  }
  throw new Error('it could not be made small enough.');
}
