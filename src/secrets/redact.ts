import { hideCredentials } from "./credentials.ts";

// An error or a log line can come from anywhere, so the secrets that this process has read are known throughout it.

/** A shorter secret is not hidden: it would match by chance and garble what is shown. */
const SHORTEST_HIDDEN = 4;
/** From this length on, a match is too unlikely to be chance, and is taken for the secret itself. */
export const SHORTEST_DISTINCT = 8;

/** Bounds the memory of a long-lived process whose every launch has another token. */
const MOST_UNDECLARED = 256;

/** Every spelling to hide, the longest first, since one may hold another. */
let spellings: readonly string[] = [];
/** The environment variable from which each declared secret came. */
const variables = new Map<string, string>();
/** The credentials in parameters, the oldest first, and whether each can be told from other text. */
const undeclared = new Map<string, boolean>();

/** Reads a declared secret, and has it hidden from then on. An empty variable counts as not set. */
export function readSecret(variable: string): string | undefined {
  const value = process.env[variable];
  if (!value) return undefined;
  const isNew = !variables.has(value);
  variables.set(value, variable);
  if (isNew) spellAll();
  return value;
}

/** Notes a value that no job has declared a secret. It is hidden wherever it stands, if it can be told from other text. */
export function keepHidden(value: string, isUnusual = true): void {
  const [was, is] = [undeclared.get(value), isUnusual && value.length >= SHORTEST_DISTINCT];
  undeclared.delete(value);
  undeclared.set(value, is || was === true);
  const [oldest = ""] = undeclared.keys();
  if (undeclared.size > MOST_UNDECLARED) undeclared.delete(oldest);
  if (is && !was) spellAll();
}

/** All the secrets that this process has been given, the latest last. */
export function hiddenValues(): string[] {
  return [...variables.keys(), ...undeclared.keys()];
}

/** Whether a match with this secret, anywhere in a text, is taken for the secret itself. */
export function isDistinct(value: string): boolean {
  return variables.has(value) ? value.length >= SHORTEST_DISTINCT : undeclared.get(value) === true;
}

function spellAll(): void {
  const values = hiddenValues().filter((value) =>
    variables.has(value) ? value.length >= SHORTEST_HIDDEN : isDistinct(value),
  );
  spellings = [...new Set(values.flatMap(spellingsOf))].sort((a, b) => b.length - a.length);
}

/** A stored reference names one of these by its index, so their order stays. */
export function spellingsOf(value: string): string[] {
  const inUrls = [encodeURIComponent(value.toWellFormed()), new URLSearchParams({ v: value }).toString().slice(2)];
  // A key of several lines is logged line by line.
  const lines = value.split(/\s*\n\s*/).filter((line) => line.length >= SHORTEST_DISTINCT);
  return [value, inJson(value), Buffer.from(value).toString("base64"), ...inUrls, ...lines];
}

/** Whether a JSON text may hold a known secret. One with an escape may hold any, unless that is of a line's end or a tab. */
export function holdsSecret(json: string): boolean {
  return knowsSecrets() && (/\\[^nrt]/.test(json) || spellings.some((spelling) => json.includes(spelling)));
}

export function knowsSecrets(): boolean {
  return spellings.length > 0;
}

export function hideSecrets(text: string): string {
  return spellings.reduce((safe, spelling) => safe.replaceAll(spelling, "***"), text);
}

/** The variable of the declared secret that `value` is. */
export function variableOf(value: unknown): string | undefined {
  return typeof value === "string" ? variables.get(value) : undefined;
}

/** The variable of a declared secret that stands somewhere in `text`, which may be JSON. */
export function variableWithin(text: string): string | undefined {
  for (const [value, variable] of variables) {
    if (value.length >= SHORTEST_DISTINCT && (text.includes(value) || text.includes(inJson(value)))) return variable;
  }
  return undefined;
}

function inJson(value: string): string {
  return JSON.stringify(value).slice(1, -1);
}

/** What stands for a credential in a stored text: the digest of its value, its spelling, and the digest of its account. */
export const REFERENCE = /\*\*\*~([\da-f]{16})\.(\d+)(?:\.([\da-f]{16}))?~/g;

/** `text` as it may be shown or stored: without credentials, and without the secrets that this process has read. */
export function redact(text: string): string {
  return hideCredentials(hideSecrets(text.replace(REFERENCE, "***")));
}
