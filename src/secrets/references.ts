import { scryptSync } from "node:crypto";
import { BatchError } from "../errors/errors.ts";
import {
  credentialsIn,
  isPlainData,
  namedCredentialsIn,
  NAMES_CREDENTIAL,
  replaceCredentials,
  replaceStrings,
  SHORTEST_ISSUED,
} from "./credentials.ts";
import {
  hiddenValues,
  holdsSecret,
  isDistinct,
  keepHidden,
  REFERENCE,
  SHORTEST_DISTINCT,
  spellingsOf,
} from "./redact.ts";

// What is stored to be read back, such as a context or a position, cannot just have stars for a credential. It has a
// reference in its place: a slow hash of the value, which a process resolves if it has been given that value too.

/** For the password of a URL: the URL without it. A password that has been changed since is found by this. */
const accounts = new Map<string, string>();
/** The credentials that an earlier release stored as they are, and what is none: a record's key, or so the job says. */
const tolerated = new Set<string>();
const digests = new Map<string, string>();

/** Notes the credentials in a parameter, and has them hidden from then on. `hidden` is its text without them. */
export function noteCredentials(values: readonly string[], hidden: string): void {
  for (const value of values) {
    // A password that is also the user's name, or the database's, cannot be told from those in other text.
    for (const form of new Set([value, plainForm(value)])) keepHidden(form, !hidden.includes(form));
    if (/:\/\/[^\s:/]*:\*\*\*@/.test(hidden) && values.length === 1) {
      accounts.delete(value);
      accounts.set(value, hidden);
    }
  }
}

/** Lets what looks like a credential in `text` be stored as it is. */
export function tolerateCredentials(text: string): void {
  for (const value of credentialsIn(text)) tolerated.add(value);
}

/** The same for the fields of a record, whatever their names. */
export function tolerateFields(record: unknown): void {
  for (const [, value] of namedCredentialsIn(record)) tolerated.add(value);
}

/** The credentials in `value`, by name or within its texts. `json` is its encoded form. */
function allCredentialsIn(value: unknown, json: string): string[] {
  const found = namedCredentialsIn(value).map(([, text]) => text);
  replaceStrings(json, (text) => (found.push(...credentialsIn(text)), text));
  return found;
}

/** Whether `value`, which has been read back, was stored with what looks like a credential, as release 0.1.0 did. */
export function holdsTolerated(value: unknown, json: string): boolean {
  return allCredentialsIn(value, json).some((each) => each.length >= SHORTEST_ISSUED && tolerated.has(each));
}

/** Lets `value` be stored as it is. */
export function tolerateValue(value: unknown, json: string): void {
  for (const each of allCredentialsIn(value, json)) tolerated.add(each);
}

/** A value as it is meant: without its quotes, or its percent signs. */
function plainForm(value: string): string {
  if (/^(['"{]).+['"}]$/.test(value)) return value.slice(1, -1);
  return new URLSearchParams(`v=${value.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("v") ?? value;
}

/** Says why a value cannot be stored, and what to do. */
export class UnstorableCredential extends TypeError {}

/** Throws if `value`, whose encoded form is `json`, holds a credential that no later process could put back. */
export function refuseUnknownCredentials(value: unknown, json: string): void {
  for (const [name, text] of NAMES_CREDENTIAL.test(json) ? namedCredentialsIn(value) : []) {
    if (inEnvironment().includes(text)) keepHidden(text);
    if (!isStorable(withReferences(text))) throw unstorable(`under "${name}"`, "give it another name");
  }
  if (!MAY_HOLD_CREDENTIAL.test(json)) return;
  replaceStrings(json, (text) =>
    replaceCredentials(withReferences(text), (found, label) => {
      if (isStorable(found) || isPlainData(label, found)) return found;
      throw unstorable(`after "${label}"`, "keep its value alone, and put the text together where it is used");
    }),
  );
}

function isStorable(concealed: string): boolean {
  return concealed === "" || concealed.includes("***") || tolerated.has(concealed);
}

function unstorable(where: string, ifHarmless: string): UnstorableCredential {
  return new UnstorableCredential(
    `Cannot store the credential ${where}. Fetch it again when it is needed, or take it from a parameter or the ` +
      `environment. If it is no credential, as a page's cursor is not, ${ifHarmless}`,
  );
}

/**
 * Keeps the position of a file or a table, which is checked at each commit, from a closer look. It looks back for a name
 * only from an equals sign, which is several times as fast as trying the names at each letter.
 */
const MAY_HOLD_CREDENTIAL =
  /:\/\/|@|=(?<=(?:key|token|secret|pwd|pass\w*|sig\w*|credentials?|auth\w*|jwt|hmac|code) ?=)|\\": ?\\"|bearer |authorization:/i;

/** A JSON text with a reference in the place of each credential that this process knows. */
export function conceal(json: string): string {
  return MAY_HOLD_CREDENTIAL.test(json) || holdsSecret(json) ? replaceStrings(json, withReferences) : json;
}

function withReferences(text: string): string {
  let result = text;
  for (const value of hiddenValues()
    .filter(isDistinct)
    .sort((a, b) => b.length - a.length)) {
    for (const [form, spelling] of spellingsOf(value).entries()) {
      if (result.includes(spelling)) result = result.replaceAll(spelling, referenceTo(value, form));
    }
  }
  return replaceCredentials(result, (value) => {
    if (value === "" || value.includes("***")) return value;
    return [...hiddenValues(), ...inEnvironment()].includes(value) ? referenceTo(value, 0) : value;
  });
}

function referenceTo(value: string, form: number): string {
  const account = accounts.get(value);
  return `***~${digestOf(value)}.${form}${account === undefined ? "" : `.${digestOf(account)}`}~`;
}

function digestOf(text: string): string {
  let digest = digests.get(text);
  if (digest === undefined)
    digests.set(text, (digest = scryptSync(text, "batchwright", 8, { N: 4096 }).toString("hex")));
  return digest;
}

function inEnvironment(): string[] {
  return Object.values(process.env).flatMap((value) =>
    value && value.length >= SHORTEST_DISTINCT ? [...credentialsIn(value), value] : [],
  );
}

/** The reverse of {@link conceal}. A reference that this process cannot resolve stays. */
export function reveal(json: string): string {
  if (MAY_HOLD_CREDENTIAL.test(json)) replaceStrings(json, (text) => (tolerateCredentials(text), text));
  if (NAMES_CREDENTIAL.test(json)) replaceStrings(json, (text) => (tolerated.add(text), text));
  if (!json.includes("***~")) return json;
  return replaceStrings(json, (text) =>
    text.replace(REFERENCE, (reference, digest: string, form: string, account: string | undefined) => {
      const isIt = (value: string): boolean => digestOf(value) === digest;
      const value =
        hiddenValues().findLast(isIt) ??
        (account && [...accounts].findLast(([, url]) => digestOf(url) === account)?.[0]) ??
        inEnvironment().find(isIt);
      if (value === undefined) return reference;
      // One that stands alone has no label by which it would be found when it is stored again.
      if (text === reference || !hiddenValues().includes(value)) keepHidden(value, text === reference);
      return spellingsOf(value)[Number(form)] ?? reference;
    }),
  );
}

/** {@link reveal}, for work that cannot go on with a reference. `what` names the text. */
export function revealAll(json: string, what: string): string {
  const revealed = reveal(json);
  if (revealed.search(REFERENCE) < 0) return revealed;
  throw new BatchError(
    "CREDENTIAL_MISSING",
    `${what} held a password or a token, which was not stored, and this process has not been given it. ` +
      "Give the same parameters as before, or put its value in an environment variable of any name.",
  );
}
