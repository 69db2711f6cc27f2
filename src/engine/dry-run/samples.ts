import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { DryRunStep, RecordSample, RowChange, RowSampler } from "../../domain/dry-run.ts";
import { asShown, itemToJson } from "../../domain/reject.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import type { Row } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import type { Origin, SensitiveParts } from "../../errors/errors.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
import { asReject } from "../../repository/history/reject-rows.ts";
import { replaceStrings } from "../../secrets/credentials.ts";
import { joinSensitive, maskDerived, maskJson } from "../../secrets/record-content.ts";
import { redact } from "../../secrets/redact.ts";
import type { Chunk, ChunkSkip } from "../chunk/chunk.ts";

const MOST_REJECTS = 100;
const MASK = "***";

/** The readers and writers of a sort and of a merge, whose items are their own means and no records of the job's. */
const INNER_KINDS = /^(sorted runs|merged parts)/;

/** What the report shows of each step's records. */
export class Samples {
  readonly #count: number;
  readonly #steps = new Map<string, StepSamples>();
  /** A field that any reader has called sensitive stays masked in later steps, which may read it from a table. */
  readonly #sensitiveFields = new Set<string>();

  constructor(count: number) {
    this.#count = count;
  }

  /** Partitions share those of their step. */
  of({ instanceId, name, parent = name }: Pick<StepIdentity, "instanceId" | "name" | "parent">): StepSamples {
    const key = `${instanceId} ${parent}`;
    const known = this.#steps.get(key);
    if (known) return known;
    for (const { derived } of this.#steps.values()) for (const name of derived) this.#sensitiveFields.add(name);
    const samples = new StepSamples(this.#count, this.#sensitiveFields);
    this.#steps.set(key, samples);
    return samples;
  }
}

/** Is shown one chunk at a time: its batches, the rows that it writes, and then its commit. */
export class StepSamples implements RowSampler {
  /** The keys and columns whose values may have been made from a sensitive field, which later steps must mask too. */
  readonly derived = new Set<string>();
  readonly #count: number;
  readonly #sensitiveFields: Set<string>;
  readonly #found = {
    note: null as string | null,
    rejects: [] as DryRunStep["rejects"][number][],
    samples: [] as RecordSample[],
    rows: [] as RowChange[],
  };
  /** The JSON of the chunk's records, taken before a processor can change them. */
  #asRead: string[] = [];
  #rows: { readonly change: RowChange; readonly keyOf: (column: string) => string }[] = [];
  #showsRecords = true;

  constructor(count: number, sensitiveFields: Set<string>) {
    this.#count = count;
    this.#sensitiveFields = sensitiveFields;
  }

  get found(): Pick<DryRunStep, "note" | "rejects" | "samples" | "rows"> {
    return this.#found;
  }

  get wanted(): number {
    return this.#showsRecords ? this.#count - this.#found.rows.length - this.#rows.length : 0;
  }

  leaveOut(note: string): void {
    this.#found.note = note;
  }

  add(tx: Transaction, changes: readonly RowChange[], keyOf: (column: string) => string): void {
    const { length } = this.#rows;
    tx.onRollback(() => void this.#rows.splice(length));
    this.#rows.push(...changes.map((change) => ({ change, keyOf })));
  }

  /** Called before the batch is added to the chunk. */
  read({ reader, writer }: ChunkStep, chunk: Chunk, { records, origin }: Batch<unknown>): void {
    if (chunk.size === 0) this.#asRead = [];
    this.#showsRecords = ![reader.kind, writer.kind].some((kind = "") => INNER_KINDS.test(kind));
    const first = records.findIndex((record) => !(record instanceof Unreadable));
    for (const field of (first < 0 ? undefined : origin?.(first))?.sensitive?.fields ?? [])
      this.#sensitiveFields.add(field);
    if (!this.#showsRecords || (this.#found.samples.length >= this.#count && this.#sensitiveFields.size === 0)) return;
    for (const record of records) this.#asRead.push(itemToJson(record));
  }

  committed(chunk: Chunk, inWrite: readonly ChunkSkip[]): void {
    const { rejects, samples, rows } = this.#found;
    const skips = [...chunk.skips, ...inWrite].sort((a, b) => a.record - b.record);
    for (const skip of skips.slice(0, MOST_REJECTS - rejects.length)) {
      const { phase, error, source, line, raw, item } = asShown(asReject(skip));
      rejects.push({
        phase,
        error,
        source,
        line,
        raw,
        item: this.#madeFrom(this.#shownAsRead(chunk, skip.record), item),
      });
    }
    const skipped = new Set(inWrite.map(({ record }) => record));
    for (let at = 0; at < chunk.values.length && samples.length < this.#count; at++) {
      const { record, item } = chunk.entryAt(at);
      const [read, origin] = [this.#shownAsRead(chunk, record), chunk.originOf(record)];
      if (read === undefined || skipped.has(record)) continue;
      const place = { source: origin ? redact(origin.source) : null, line: origin?.line ?? null };
      samples.push({ ...place, read, written: this.#madeFrom(read, this.#masked(itemToJson(item), origin)) });
    }
    if (this.#rows.length === 0) return;
    // A writer may be given other objects than were read, so a row may hold the values of any of the chunk's records.
    const all = joinSensitive(Array.from({ length: chunk.size }, (_, record) => chunk.originOf(record)));
    const read = this.#asRead.map((_, record) => this.#shownAsRead(chunk, record));
    for (const { change, keyOf } of this.#rows.splice(0)) rows.push(this.#maskedChange(change, keyOf, all, read));
  }

  #shownAsRead(chunk: Chunk, record: number): unknown {
    const json = this.#asRead[record];
    return json === undefined ? undefined : this.#masked(json, chunk.originOf(record));
  }

  /** Beside a masked value, only those that `read` shows too are shown. */
  #madeFrom(read: unknown, item: unknown): unknown {
    const shown = itemToJson(read);
    if (!shown.includes(MASK)) return item;
    return JSON.parse(maskDerived(itemToJson(item), shown, (key) => this.derived.add(key)));
  }

  /** A column's old value is in no record, so it is masked wherever its new one is. */
  #maskedChange(
    change: RowChange,
    keyOf: (column: string) => string,
    origin: Partial<Origin>,
    read: unknown,
  ): RowChange {
    const [before, after] = [change.before, change.after].map(
      (row) => this.#masked(itemToJson(row), origin) as Row | null,
    );
    const made = this.#madeFrom(read, after ?? before) as Row;
    for (const column of Object.keys(made)) {
      const isMasked = [before, made].some((row) => itemToJson(row?.[column]).includes(MASK));
      // A null does not show which field it has come from.
      const mayBeSensitive = origin.sensitive !== undefined && made[column] === null;
      if (!isMasked && !mayBeSensitive && !this.#sensitiveFields.has(keyOf(column))) continue;
      this.derived.add(column);
      for (const row of [before, after]) if (row && row[column] !== null) row[column] = MASK;
    }
    return { table: change.table, before: before ?? null, after: after ?? null };
  }

  #masked(json: string, origin: Partial<Origin> | undefined): unknown {
    const { values = [], fields = [] } = origin?.sensitive ?? {};
    const sensitive: SensitiveParts = { masked: "", fields: [...this.#sensitiveFields, ...fields], values };
    return JSON.parse(replaceStrings(maskJson(json, { sensitive }), redact));
  }
}
