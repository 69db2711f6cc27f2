import { storageKey } from "../api/access.ts";
import { RequestError } from "../api/client.ts";
import type { ApiError } from "../api/types.ts";
import { holdsCredential } from "../browser/credentials.ts";
import { store, type Store } from "../browser/store.ts";

/** What has been typed into a job's form, and why it was not launched. */
export interface Draft {
  readonly entered: ReadonlyMap<string, readonly string[]>;
  readonly next: boolean;
  readonly errors: ReadonlyMap<string, string>;
  readonly refusal?: RequestError | undefined;
}

export const BLANK: Draft = { entered: new Map(), next: false, errors: new Map() };

interface Saved {
  readonly entered: [string, readonly string[]][];
  readonly next: boolean;
  readonly errors: [string, string][];
  readonly refusal?: [status: number, details: ApiError["error"] | undefined] | undefined;
}

const drafts = new Map<string, Store<Draft>>();

/**
 * A draft outlives its form. It is whole for as long as the page is loaded. For a reload, the tab's storage has it
 * without the fields that are `hidden` and the lines that hold a credential.
 */
export function draftOf(job: string, hidden: readonly string[]): Store<Draft> {
  const known = drafts.get(job);
  if (known) return known;
  const key = storageKey(`draft:${job}`);
  const draft = store(load(sessionStorage.getItem(key)));
  draft.subscribe((value) => {
    try {
      sessionStorage.setItem(key, JSON.stringify(withoutSecrets(value, hidden)));
    } catch {
      // The storage is full. An older draft must not come back in this one's place.
      sessionStorage.removeItem(key);
    }
  });
  drafts.set(job, draft);
  return draft;
}

export function isBlank({ entered, next, refusal }: Draft): boolean {
  return !next && !refusal && [...entered.values()].flat().every((text) => text === "");
}

const NOT_KEPT = "A password or a token is not kept when the page is loaded again. Enter it again.";

function withoutSecrets({ entered, next, errors, refusal }: Draft, hidden: readonly string[]): Saved {
  const isSecret = (name: string, text: string): boolean =>
    text !== "" && (hidden.includes(name) || holdsCredential(text));
  const withheld = [...entered]
    .filter(([name, texts]) => texts.some((text) => isSecret(name, text)))
    .map(([name]) => name);
  const rest = (name: string, text: string): string => {
    const lines = text.split("\n").filter((line) => !isSecret(name, line));
    return isSecret(name, lines.join("\n")) ? "" : lines.join("\n");
  };
  // The server has taken the credentials out of its messages.
  return {
    entered: [...entered].map(([name, texts]) => [name, texts.map((text) => rest(name, text))]),
    next,
    errors: [...new Map([...errors, ...withheld.map((name) => [name, NOT_KEPT] as const)])],
    refusal: refusal && [refusal.status, refusal.details],
  };
}

function load(text: string | null): Draft {
  if (text === null) return BLANK;
  const { entered, next, errors, refusal }: Saved = JSON.parse(text);
  return {
    entered: new Map(entered),
    next,
    errors: new Map(errors),
    refusal: refusal && new RequestError(refusal[0], refusal[1] ?? undefined),
  };
}
