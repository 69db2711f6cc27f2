// An error or a log line can come from anywhere, so the secrets that this process has read are known throughout it.

/** A shorter secret is not hidden: it would match by chance and garble what is shown. */
const SHORTEST_HIDDEN = 4;
/** From this length on, a match is too unlikely to be chance, and is taken for the secret itself. */
const SHORTEST_DISTINCT = 8;

/** Bounds the memory of a long-lived process whose every launch has another token. */
const MOST_UNDECLARED = 256;

/** Every spelling to hide, the longest first, since one may hold another. */
let spellings: readonly string[] = [];
/** The environment variable from which each declared secret came. */
const variables = new Map<string, string>();
/** The values that are secrets only by their parameters' names, the oldest first. */
const undeclared = new Set<string>();

/** Reads a declared secret, and has it hidden from then on. An empty variable counts as not set. */
export function readSecret(variable: string): string | undefined {
  const value = process.env[variable];
  if (!value) return undefined;
  const isNew = !variables.has(value);
  variables.set(value, variable);
  if (isNew) spellAll();
  return value;
}

/** Hides a value that no job has declared a secret, if it is long enough to be told from other text. */
export function keepHidden(value: string): void {
  if (value.length < SHORTEST_DISTINCT) return;
  const isNew = !undeclared.delete(value);
  undeclared.add(value);
  const [oldest = ""] = undeclared;
  if (undeclared.size > MOST_UNDECLARED) undeclared.delete(oldest);
  if (isNew) spellAll();
}

function spellAll(): void {
  spellings = [...new Set([...variables.keys(), ...undeclared].flatMap(spellingsOf))].sort(
    (a, b) => b.length - a.length,
  );
}

function spellingsOf(value: string): string[] {
  if (value.length < SHORTEST_HIDDEN) return [];
  const inUrls = [encodeURIComponent(value.toWellFormed()), new URLSearchParams({ v: value }).toString().slice(2)];
  // A key of several lines is logged line by line.
  const lines = value.split(/\s*\n\s*/).filter((line) => line.length >= SHORTEST_DISTINCT);
  return [value, inJson(value), Buffer.from(value).toString("base64"), ...inUrls, ...lines];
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

/** The password of a URL, even with an unescaped slash or space in it. Digits alone after the colon are a port. */
const BEFORE_HOST = /(:\/\/[^\s:/[]*:)(?:[^\s/]*|(?!\d+\b)[^@"\n]*)@/g;
const IN_QUERY = /([?&](?:ssl)?password=)[^\s&"']*/gi;
const AS_SETTING = /(=[^\s;=]*[\s;]+password=)(?:'[^']*'|[^\s;"']*)/gi;

/** Hides the password of every URL or connection string in `text`, whether it stands before the host or is named. */
export function hidePasswords(text: string): string {
  return text.replace(BEFORE_HOST, "$1***@").replace(IN_QUERY, "$1***").replace(AS_SETTING, "$1***");
}

/** `text` as it may be shown or stored: without passwords, and without the secrets that this process has read. */
export function redact(text: string): string {
  return hidePasswords(hideSecrets(text));
}
