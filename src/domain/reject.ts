import type { Origin, SourceSpelling } from "../errors/errors.ts";
import { hideQuoted } from "../secrets/record-content.ts";
import { redact } from "../secrets/redact.ts";
import type { LostTypes } from "../values/lost-types.ts";
import type { Phase } from "./step-execution.ts";

/** A record that a step passes over. */
export interface Skip {
  readonly phase: Phase;
  readonly error: unknown;
  readonly origin: Origin | undefined;
  /** The item that the failing processor or writer was given. Undefined for an unreadable record. */
  readonly item: unknown;
}

/** A record of a source that has no text, as it was before any processor had it. */
export interface AsRead {
  readonly item: unknown;
  /** Whether it is an array of the source's own records. */
  readonly isGroup: boolean;
}

/** What a reject is made of. */
export interface StoredSkip extends Skip {
  readonly asRead?: AsRead | undefined;
  readonly provenance?: Provenance;
}

/** What a replay needs of a reject beside its text. */
export interface Provenance extends Pick<Origin, "state" | "inputs"> {
  /** How many records the step had read before it. */
  readonly place: number;
  /** What its idempotency keys are made from. */
  readonly name: string;
  /** Set if the step makes groups of its records. */
  readonly grouped?: true;
  /** Set if the source has marked the record as failed, and so has a way of its own to give it again. */
  readonly marked?: true;
  /** Set if its reader has a sensitive field. */
  readonly sensitive?: true;
  /** For each line of JSON, the values that JSON has no type for. */
  readonly types?: readonly LostTypes[] | undefined;
  /** In a replay: the number of the unit that has failed again. */
  readonly unit?: number;
}

/** What has become of a reject in the last replay that had it. */
export interface RejectReplay {
  /** One that is `waiting` is in a replay that has not come to it yet. One that has `failed` is open again. */
  readonly state: "waiting" | "resolved" | "failed";
  readonly number: number;
  /** The replay's last execution, once it has one. */
  readonly executionId: number | null;
  /** Why it has failed again. */
  readonly error: string | null;
  /** Its text as corrected, unmasked, or null if it went as it was. */
  readonly corrected: string | null;
  /** That text as it may be shown, where it holds something that may not. */
  readonly masked: string | null;
}

/** A skipped record, as it was stored with its chunk. */
export interface Reject {
  readonly id: number;
  readonly step: string;
  readonly phase: Phase;
  /** The message of the error for which it was skipped. */
  readonly error: string;
  readonly source: string | null;
  readonly line: number | null;
  /** The record as it was read, unmasked. For a source without text it is JSON, or null if `item` is the same. */
  readonly raw: string | null;
  /** The item that the processor or writer was given, as JSON keeps it, and masked. Null for an unreadable record. */
  readonly item: unknown;
  /** What must stand above `raw` for it to be read again. */
  readonly header: string | null;
  /** The source's text encoding, where that is not UTF-8. */
  readonly encoding: string | null;
  /** What the source's other records showed of how it is to be read. */
  readonly spelling: SourceSpelling | null;
  /** The record as it may be shown, where it holds something that may not. */
  readonly masked: string | null;
  /** Set once a replay has had it. The rest stays as it was. */
  readonly replay?: RejectReplay | undefined;
}

/** A reject for people to see. */
export function asShown(reject: Reject): Reject {
  const { replay } = reject;
  const raw = reject.masked ?? reject.raw;
  const corrected = replay && (replay.masked ?? replay.corrected);
  return {
    ...reject,
    raw: raw && redact(raw),
    ...(replay && { replay: { ...replay, corrected: corrected ? redact(corrected) : (corrected ?? null) } }),
  };
}

/** The text with which a reject would be replayed: its last correction, or else the record. Null if nothing was kept. */
export function textOf({ replay, raw, item }: Reject): string | null {
  return replay?.corrected ?? raw ?? (item === null ? null : JSON.stringify(item));
}

/** A name in quotes, or else a word with a digit in it: a number, a day or an id. */
const FIGURE = /("[^"]*"|`[^`]*`|(?<!\w)'[^']*')|(?<![\w.:/@-])[\w.:/@-]*\d(?:[\w.,:/@-]*\w)?/g;
const LONGEST_REASON = 300;

/** What the rejects of one kind have in common: their error, without the values that it quotes and its figures. */
export function reasonOf(error: string): string {
  return hideQuoted(error.slice(0, 4 * LONGEST_REASON))
    .replace(FIGURE, (_, name?: string) => name ?? "…")
    .replaceAll("***", "…")
    .replace(/(["'])[^\p{L}\p{N}\s]?\1/gu, "$1…$1")
    .slice(0, LONGEST_REASON);
}

/** What a line says, if it is the note on decimal commas that release 0.1.0 put in its rejects and their exports. */
export function commaColumns(line: string): SourceSpelling | undefined {
  const numbers = /^"?Decimal comma in columns((?: \d+)+)[",;\t|]*\r?$/.exec(line)?.[1]?.trim().split(" ");
  return numbers && { columns: Object.fromEntries(numbers.map((column) => [column, { decimalMark: "," }])) };
}

/** Any item as JSON, for people to read. It never throws: a strange item must not keep its skip from being stored. */
export function itemToJson(item: unknown): string {
  try {
    return jsonOf(item);
  } catch (error) {
    return JSON.stringify(`(no JSON form: ${String(error)})`);
  }
}

/** An item as JSON, with bigint as text and Map and Set as arrays. It throws for one that has no JSON form. */
export function jsonOf(item: unknown): string {
  return JSON.stringify(item, widen) ?? "null";
}

function widen(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return value instanceof Map || value instanceof Set ? [...value] : value;
}
