import { hash } from "node:crypto";
import { storable } from "../../domain/failure.ts";
import { commaColumns, itemToJson, reasonOf, type AsRead, type Reject, type StoredSkip } from "../../domain/reject.ts";
import { messageOf, type Origin, type SourceSpelling } from "../../errors/errors.ts";
import { replaceStrings } from "../../secrets/credentials.ts";
import { maskJson, maskMessage } from "../../secrets/record-content.ts";
import { hideSecrets, redact } from "../../secrets/redact.ts";
import { conceal } from "../../secrets/references.ts";
import { lostTypesOf } from "../../values/lost-types.ts";

const RECORD_COLUMNS = "phase error reason_key item source line raw header encoding spelling masked".split(" ");

/** The columns that {@link rejectValues} fills, in its order. */
export const SKIP_COLUMNS = [...RECORD_COLUMNS, "provenance", "replay_unit"];

/** RAW is what can be loaded again, so nothing in it is lost to masking. ERROR, ITEM and MASKED are for showing. */
export function rejectValues(skip: StoredSkip): unknown[] {
  const { phase, error, origin } = skip;
  const item = phase === "read" ? null : replaceStrings(maskJson(itemToJson(skip.item), origin), redact);
  const { raw, header, encoding, spelling } = recordOf(skip, item);
  // The job's own code may have put a credential into an item. A source's text is data, whatever it looks like.
  const stored = raw && spelling?.json ? conceal(raw) : raw;
  const shown = raw && (spelling?.json ? replaceStrings(raw, redact) : hideSecrets(origin?.sensitive?.masked ?? raw));
  const record = [stored, header, encoding, spelling && itemToJson(spelling), shown === stored ? undefined : shown];
  const message = storable(maskMessage(messageOf(error), origin));
  const what = [phase, message, reasonKey(message), item];
  const where = [origin ? storable(origin.source) : null, origin?.line ?? null];
  const texts = record.map((text) => text?.toWellFormed().replaceAll("\0", "\uFFFD") ?? null);
  return [...what, ...where, ...texts, provenanceOf(skip), skip.provenance?.unit ?? null];
}

function provenanceOf({ provenance, origin, asRead }: StoredSkip): string {
  const types = asRead ? recordsOf(asRead).map(lostTypesOf) : origin?.spelling?.json ? origin.state : undefined;
  const ofText = { state: types ? undefined : origin?.state, inputs: origin?.inputs };
  return conceal(
    itemToJson({ ...provenance, unit: undefined, ...ofText, types, sensitive: origin?.sensitive && true }),
  );
}

function recordsOf({ item, isGroup }: AsRead): unknown[] {
  return isGroup && Array.isArray(item) ? item : [item];
}

let last = { message: "", reason: "", key: keyOf("") };

/** A reject mostly has the reason of the one before it, and often its very message. */
function reasonKey(message: string): string {
  if (message === last.message) return last.key;
  const reason = reasonOf(message);
  last = { message, reason, key: reason === last.reason ? last.key : keyOf(reason) };
  return last.key;
}

function keyOf(reason: string): string {
  return hash("sha256", reason).slice(0, 16);
}

/** A source without text has its records as JSON. One that is the same as the stored `item` is not stored twice. */
function recordOf({ origin, asRead }: StoredSkip, item: string | null): Partial<Origin> {
  if (!asRead) return origin ?? {};
  const raw = recordsOf(asRead).map(itemToJson).join("\n");
  return { ...(raw !== item && { raw }), spelling: { json: true } };
}

/** A skip as it would be read back, but for what only storing it gives. */
export function asReject(skip: StoredSkip): Reject {
  const values = rejectValues(skip);
  return toReject(Object.fromEntries(RECORD_COLUMNS.map((name, at) => [name, values[at]])) as RejectRow);
}

export type RejectRow = Omit<Reject, "item" | "spelling" | "replay"> &
  Readonly<Record<"item" | "spelling", string | null>>;

export function toReject(row: RejectRow): Reject {
  const item: unknown = JSON.parse(row.item ?? "null");
  if (row.spelling !== null) return { ...row, item, spelling: JSON.parse(row.spelling) as SourceSpelling };
  // Release 0.1.0 kept the columns that have a decimal comma as a line of the header.
  const lines = row.header?.split("\n") ?? [];
  const rest = lines.filter((line) => !commaColumns(line));
  const spelling = lines.map(commaColumns).find(Boolean) ?? null;
  return { ...row, item, spelling, header: rest.length > 0 ? rest.join("\n") : null };
}
