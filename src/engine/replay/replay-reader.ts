import { textOf } from "../../domain/reject.ts";
import { isInfrastructureError, isTransient } from "../../domain/retry.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, messageOf, ParseError, type Origin } from "../../errors/errors.ts";
import { groupsOf, isGrouping } from "../../item/group-reader.ts";
import { Several } from "../../item/item-processor.ts";
import { BatchBuilder, reread, Unreadable, type ItemReader, type RejectedRecord } from "../../item/item-reader.ts";
import { loadRejects, type StoredReject } from "../../repository/history/reject-search.ts";
import type { Store } from "../../repository/job-repository.ts";
import { unitsOf, type ReplayKey } from "../../repository/replays.ts";
import { joinSensitive, valuesInText } from "../../secrets/record-content.ts";
import { revealAll } from "../../secrets/references.ts";
import { parseJson } from "../../values/exact-json.ts";
import { withTypes } from "../../values/lost-types.ts";
import type { RejectingStep } from "./original.ts";

const UNITS_AT_ONCE = 100;

/**
 * Gives a step its units of rejects, each as one record, so that a unit is written or rejected whole. Its position is
 * the number of the last unit.
 */
export function replayReader(
  store: Store,
  replay: ReplayKey,
  { name, step }: RejectingStep,
  count: number,
): ItemReader<unknown> {
  const replaying: ItemReader<unknown, number> = {
    kind: "rejects",
    describe: (scope) => step.reader.describe?.(scope),
    open: (done = 0, scope) => ({
      async read(limit) {
        if (done >= count) return null;
        const { units, from } = await unitsOf(store, replay, name, [done + 1, done + Math.min(limit, UNITS_AT_ONCE)]);
        const rejects = new Map(
          (await loadRejects(store, store.database, replay.originalId, from)).map((each) => [each.id, each]),
        );
        const batch = new BatchBuilder(limit);
        const origins: Origin[] = [];
        for (const ids of units) {
          if (batch.isFull) break;
          const { record, origin } = await readUnit(
            step.reader,
            ids.map((id) => rejects.get(id) ?? missing(id)),
            scope,
          );
          batch.add(record);
          origins.push(origin);
        }
        done += origins.length;
        return { records: batch.records, bytes: batch.bytes, origin: (at) => origins[at] };
      },
      position: () => done,
      progress: () => done / count,
    }),
  };
  return replaying;
}

function missing(id: number): never {
  throw new BatchError("INPUT_CHANGED", `Reject ${id} has been deleted from the repository since the replay began.`);
}

async function readUnit(
  reader: ItemReader<unknown>,
  rejects: readonly StoredReject[],
  scope: StepScope,
): Promise<{ record: unknown; origin: Origin }> {
  const parsed: Parsed[] = [];
  for (const reject of rejects) parsed.push(await parseReject(reader, reject, scope));
  const origins = parsed.map(({ origin }) => origin);
  const { provenance, id } = rejects[0] as StoredReject;
  const origin = {
    ...(origins[0] as Origin),
    raw: origins.map(({ raw }) => raw).join("\n"),
    ...joinSensitive(origins),
    key: String(id),
    earlierName: provenance?.name,
  };
  const records = parsed.flatMap((each) => each.records);
  const unreadable = records.find((record) => record instanceof Unreadable);
  if (unreadable) return { record: unreadable, origin };
  try {
    const items = isGrouping(reader) ? groupsOf(reader, records) : records;
    if (items.length === 0) throw new ParseError("The text holds no record.");
    return { record: items.length === 1 ? items[0] : new Several(items), origin };
  } catch (error) {
    return { record: new Unreadable(new ParseError(messageOf(error))), origin };
  }
}

interface Parsed {
  readonly records: readonly unknown[];
  readonly origin: RejectedRecord;
}

/** What a reject's text holds. Whatever is wrong with that text makes it {@link Unreadable}, and so leaves it open. */
export async function parseReject(
  reader: ItemReader<unknown>,
  reject: StoredReject,
  scope: StepScope,
): Promise<Parsed> {
  const origin = originOf(reject);
  try {
    const obstacle = obstacleTo(reject);
    if (obstacle) throw new ParseError(obstacle);
    if (origin.spelling?.json) return { records: itemsIn(reject, origin.raw), origin };
    if (origin.raw.trim() === "" && reject.provenance?.grouped) return { records: [], origin };
    const batch = await reread(reader, origin, scope);
    const { sensitive } = joinSensitive(batch.records.map((_, at) => batch.origin?.(at)));
    return { records: batch.records, origin: { ...origin, ...(sensitive && { sensitive }) } };
  } catch (error) {
    // A reader fails a whole file for some faults of one record, but here that record is the file.
    if (isTransient(error) || (isInfrastructureError(error) && !(error instanceof BatchError && error.origin)))
      throw error;
    return { records: [new Unreadable(new ParseError(messageOf(error)))], origin };
  }
}

/** Until its reader has told which part is sensitive, all of it is. */
function originOf(reject: StoredReject): RejectedRecord {
  const { id, source, line, header, encoding, provenance, replay } = reject;
  const text = textOf(reject) ?? "";
  const raw = reject.spelling?.json ? revealAll(text, `Reject ${id}`) : text;
  const message = reject.spelling?.message;
  const isRewritten = message?.base64 && typeof replay?.corrected === "string";
  const spelling = isRewritten ? { message: { ...message, base64: undefined } } : reject.spelling;
  return {
    source: source ?? `reject ${id}`,
    raw,
    ...(line !== null && { line }),
    ...(header !== null && { header }),
    ...(encoding !== null && { encoding }),
    ...(spelling && { spelling }),
    ...(provenance?.inputs && { inputs: provenance.inputs }),
    ...(provenance?.sensitive && { sensitive: { masked: "***", fields: [], values: valuesInText(raw) } }),
    state: provenance?.state,
  };
}

/** Why a reject's text would not give the record that the source meant. */
function obstacleTo(reject: StoredReject): string | undefined {
  const { phase, error, raw, spelling, provenance, replay } = reject;
  const text = textOf(reject);
  if (text === null) return "Nothing was kept of this record. Correct it in its source, and run the job on it anew.";
  if (!provenance && raw === null)
    return "An earlier release did not keep this record as it was read. Run the job on it anew.";
  if (provenance?.marked)
    return "Its source has marked this record as failed. Mark it as new there, and the next run takes it.";
  if (phase === "read" && spelling?.json && !provenance?.grouped)
    return "It lacks records of its match. Run the job on them anew.";
  if (!spelling?.json && !spelling?.message && text.includes("\uFFFD"))
    return 'A "\uFFFD" in it may stand for a NUL. Correct it.';
  // Read by itself, such a record would pass for one that only lacks its trailing spaces.
  if (phase === "read" && error.includes("cut short") && typeof replay?.corrected !== "string") return error;
  return undefined;
}

/** The items of a source without text, which are kept as a line of JSON each. */
function itemsIn({ provenance, replay }: StoredReject, text: string): unknown[] {
  const types = provenance?.types ?? [];
  const lines =
    types.length > 1 || provenance?.grouped ? text.split("\n").filter((line) => line.trim() !== "") : [text];
  if (lines.length !== types.length && new Set(types.map((each) => JSON.stringify(each))).size > 1) {
    throw new ParseError(`The group must keep its ${types.length} lines, since the types of their values differ.`);
  }
  // What JSON.stringify wrote it reads back exactly, but a person may type more digits than a double has.
  const parse = typeof replay?.corrected === "string" ? parseJson : (line: string): unknown => JSON.parse(line);
  return lines.map((line, at) => {
    const item = withTypes(parse(line), types[at] ?? types[0] ?? []);
    if (item === null) throw new ParseError("The text holds no record.");
    return item;
  });
}
