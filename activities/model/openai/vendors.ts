import { z } from 'zod';

export const REASONING_FIELDS = ['reasoning_content', 'reasoning', 'reasoning_details'] as const;

const vendor = z.strictObject({
  /** The request field that limits the reply's tokens. */
  maxTokensField: z.enum(['max_tokens', 'max_completion_tokens']),
  /** The reasoning fields that go back in assistant messages. Others stay out of the request. */
  reasoningFields: z.array(z.enum(REASONING_FIELDS)),
  /** Every assistant message must carry `reasoning_content`, even an empty one. */
  requiresReasoningContent: z.boolean(),
  /** What becomes of a call's `extra_content`. `require` also marks calls that came without any. */
  callExtraContent: z.enum(['omit', 'echo', 'require']),
  /** Models that take tools only with `reasoning_effort: "none"`, as a regular expression. Null for none. */
  toolsWithoutReasoning: z.string().refine(isPattern, 'Not a regular expression').nullable(),
  /** `usage.cost` is the charge in US dollars. */
  reportsCost: z.boolean(),
});

export type Vendor = z.infer<typeof vendor>;

/** A user's override of some of a vendor's fields. */
export const vendorSchema = vendor.partial();

export interface Endpoint {
  baseURL?: string;
  /** A vendor's name, alone or before a colon: `openai`, `deepseek:deepseek-v4-pro`. */
  provider?: string;
  vendor?: Partial<Vendor>;
}

/** An unknown endpoint gets back whatever it sent. */
const COMPATIBLE: Vendor = {
  maxTokensField: 'max_tokens',
  reasoningFields: [...REASONING_FIELDS],
  requiresReasoningContent: false,
  callExtraContent: 'echo',
  toolsWithoutReasoning: null,
  reportsCost: false,
};

const OPENAI: Partial<Vendor> = {
  maxTokensField: 'max_completion_tokens',
  reasoningFields: [],
  toolsWithoutReasoning: String.raw`^gpt-(5\.([6-9]|\d\d)|[6-9])`,
};

const VENDORS: ({ name: string; host?: RegExp } & Partial<Vendor>)[] = [
  { name: 'openai', host: /(^|\.)api\.openai\.com$/, ...OPENAI },
  { name: 'azure', host: /\.(openai|cognitiveservices)\.azure\.com$/, ...OPENAI },
  {
    name: 'deepseek',
    host: /^api\.deepseek\.com$/,
    reasoningFields: ['reasoning_content'],
    requiresReasoningContent: true,
  },
  {
    name: 'openrouter',
    host: /(^|\.)openrouter\.ai$/,
    reasoningFields: ['reasoning', 'reasoning_details'],
    reportsCost: true,
  },
  { name: 'gemini', host: /^generativelanguage\.googleapis\.com$/, reasoningFields: [], callExtraContent: 'require' },
  { name: 'xai', host: /^api\.x\.ai$/, reasoningFields: ['reasoning_content'] },
  { name: 'ollama', reasoningFields: ['reasoning'] },
  { name: 'vllm', reasoningFields: ['reasoning', 'reasoning_content'] },
];

/** A known host outranks `provider`, which people also set to `openai` to mean "compatible with OpenAI". */
export function vendorFor({ baseURL = '', provider, vendor: override = {} }: Endpoint): Vendor {
  const hostname = URL.canParse(baseURL) ? new URL(baseURL).hostname : '';
  const row =
    VENDORS.find(({ host }) => host?.test(hostname)) ?? VENDORS.find(({ name }) => name === vendorName(provider));
  const { name, host, ...known } = row ? { callExtraContent: 'omit' as const, ...row } : { name: '', host: undefined };
  const given = Object.entries<unknown>(override).filter(([, value]) => value !== undefined);
  return { ...COMPATIBLE, ...known, ...Object.fromEntries(given) };
}

export function vendorName(provider: string | undefined): string | undefined {
  return provider?.split(':')[0]?.toLowerCase();
}

function isPattern(source: string): boolean {
  try {
    new RegExp(source);
    return true;
  } catch {
    return false;
  }
}
