import type { ChunkStep } from "../../definition/chunk-step.ts";
import { describeOrigin, InputChangedError, type Origin } from "../../errors/errors.ts";
import { identityOf, sharedPlace } from "../../item/idempotency-key.ts";
import type { Batch } from "../../item/item-reader.ts";
import { IssuedKeys, type IssuedRange } from "../../repository/checkpoints/issued-keys.ts";
import { settled } from "../../runtime/awaitable.ts";
import { settlesWithin } from "../abort.ts";
import { Fault } from "../faults.ts";
import type { StepRun } from "../step-run.ts";
import type { ChunkReader } from "../chunk/chunk-reader.ts";
import type { Chunk } from "../chunk/chunk.ts";
import { EarlierRecords, END, fingerprintOf, KEYED, UNKNOWN } from "./moved-records.ts";

/** How many records after a chunk are stored with it. They show whether its last record was mended or removed. */
const LOOKAHEAD = 10;

/** How long those are waited for: before a chunk is processed, and after a failure. */
const [BRIEFLY_MS, AT_FAILURE_MS] = [50, 1000];

/**
 * Names records for their idempotency keys: by the key or id that the source gives, and otherwise by place. A place
 * passes to another record if the input is edited. So a chunk's fingerprints are stored before its keys are issued, and
 * a restart is refused if those records have moved.
 *
 * A key is asked for synchronously, which is too late to store anything. So each chunk is stored in case if the step's
 * code passes its scope on. Other steps do no work here.
 */
export class KeyLedger {
  readonly #run: StepRun;
  readonly #store: IssuedKeys;
  readonly #earlier: EarlierRecords;
  /** Release 0.1.0 knew only `id`, and a step that it began keeps its keys. */
  readonly #isLegacy: boolean;
  #use: "none" | "possible" | "certain";
  /** Of the records that have been read and whose chunks have not begun, by place. */
  readonly #fingerprints = new Map<number, string>();
  #nextPlace: number;
  /** The place after the last for which a key has been issued. */
  #issuedEnd = 0;
  readonly #ranges = new WeakMap<Chunk, IssuedRange>();
  readonly #refusals = new WeakMap<Chunk, Error>();
  /** Set once records have moved which only may have had keys. */
  #doubt: Error | undefined;
  #storing: Promise<void> = Promise.resolve();
  #hasRows: boolean;

  static async open(run: StepRun, step: ChunkStep): Promise<KeyLedger> {
    const store = new IssuedKeys(run.job.ownership, run.claim.checkpoint);
    return new KeyLedger(run, step, store, await store.earlier());
  }

  private constructor(
    run: StepRun,
    { processors, options }: ChunkStep,
    store: IssuedKeys,
    { ranges, isLegacy }: Awaited<ReturnType<IssuedKeys["earlier"]>>,
  ) {
    this.#run = run;
    this.#store = store;
    this.#isLegacy = isLegacy;
    this.#nextPlace = this.#committed;
    this.#earlier = new EarlierRecords(ranges, this.#nextPlace);
    this.#hasRows = ranges.length > 0;
    const isPossible = processors.some(({ mayAskForKeys }) => mayAskForKeys);
    this.#use = ranges.some(({ isCertain }) => isCertain) ? "certain" : isPossible ? "possible" : "none";
    // A request that is under way elsewhere may have issued keys which nobody has heard of.
    run.closing(() => this.#close(!options.threads && !options.workers));
  }

  /** For a step whose writer runs code that may ask for keys. */
  expectKeys(): void {
    if (this.#use === "none") this.#use = "possible";
  }

  /** The name of the record at `place`. A number is a place, and anything else is the record's own. */
  nameOf(place: number, origin: Origin | undefined): string {
    if (origin?.earlierName !== undefined) return origin.earlierName;
    const identity = this.#identityOf(origin);
    if (identity === undefined) return String(place);
    const { scope, claim } = this.#run;
    const isShared = origin?.shared && scope.step.partition && !this.#isLegacy;
    return isShared ? sharedPlace(claim.checkpoint.visit, identity) : JSON.stringify(identity);
  }

  /** Takes the fingerprints of a batch, before any code can change its records. Null is the end of the input. */
  noteRead(batch: Batch<unknown> | null): void {
    const first = this.#nextPlace;
    this.#nextPlace += batch?.records.length ?? 0;
    const { end } = this.#earlier;
    if (this.#use === "none" && (end === 0 || first >= end + LOOKAHEAD)) return;
    if (!batch) this.#fingerprints.set(first, END);
    const known = new Map<object, number>();
    for (const [at, record] of batch?.records.entries() ?? []) {
      const origin = batch?.origin?.(at);
      this.#fingerprints.set(
        first + at,
        this.#identityOf(origin) !== undefined ? KEYED : fingerprintOf(record, origin?.raw, known),
      );
    }
  }

  /** Resolves when the chunk's keys may be issued. It throws if its records have moved since that was last done. */
  admit(chunk: Chunk, reader: ChunkReader): Promise<void> | undefined {
    return this.#fingerprints.has(chunk.first) ? this.#admit(chunk, reader) : undefined;
  }

  /** Called as a key is made from the record's `name`. */
  issue(chunk: Chunk, name: string): void {
    const place = Number.parseInt(name);
    if (Number.isNaN(place)) return;
    const refusal = this.#refusals.get(chunk);
    if (refusal) {
      // The job's code may catch the error, or its policy skip it.
      this.#run.fail(refusal);
      throw refusal;
    }
    this.#use = "certain";
    this.#issuedEnd = Math.max(this.#issuedEnd, place + 1);
    const range = this.#ranges.get(chunk) ?? this.#rangeFromText(chunk);
    if (!range.isCertain) void settled(this.#keep(chunk, { ...range, isCertain: true }));
  }

  /** Whether the chunk must be given no keys. */
  refuses(chunk: Chunk): boolean {
    return this.#refusals.has(chunk);
  }

  /** After a failure in `chunk`: reads a little further, so that its last record can be mended. */
  async noteFailure(chunk: Chunk, reader: ChunkReader): Promise<void> {
    const range = this.#ranges.get(chunk);
    if (!range?.isCertain || range.fingerprints.length > chunk.size) return;
    if (!this.#fingerprints.has(range.end)) await settlesWithin(reader.readAhead(), AT_FAILURE_MS);
    const fingerprints = [...range.fingerprints, ...this.#between(range.end, LOOKAHEAD)];
    void settled(this.#keep(chunk, { ...range, fingerprints }));
  }

  /** For when all has committed. */
  async finish(): Promise<void> {
    await this.#storing;
    if (this.#hasRows) await this.#store.clear();
    this.#hasRows = false;
  }

  get #committed(): number {
    const { read, skipped } = this.#run.claim.checkpoint.totals;
    return read + skipped.read;
  }

  #identityOf(origin: Origin | undefined): string | undefined {
    return this.#isLegacy ? origin?.id : identityOf(origin);
  }

  async #admit(chunk: Chunk, reader: ChunkReader): Promise<void> {
    const { first, size } = chunk;
    const end = first + size;
    const findMoved = (): number | undefined => this.#earlier.firstMoved(first, end, this.#fingerprints);
    if (findMoved() !== undefined && !this.#fingerprints.has(end)) await reader.readAhead();
    const moved = findMoved();
    if (moved !== undefined) {
      const refusal = recordsMoved(moved, chunk.originOf(Math.min(moved, end - 1) - first));
      if (this.#earlier.isCertain) throw new Fault(refusal, { phase: "read" });
      this.#refusals.set(chunk, (this.#doubt = refusal));
    } else if (this.#doubt && this.#between(first, size).some((each) => this.#earlier.has(each))) {
      // An insertion has pushed one of them into this chunk.
      this.#refusals.set(chunk, this.#doubt);
    } else if (this.#use !== "none" && this.#between(first, size).some((each) => each !== KEYED)) {
      const isCertain = this.#use === "certain";
      if (isCertain && reader.gathering) await settlesWithin(reader.gathering, BRIEFLY_MS);
      await this.#keep(chunk, { first, end, isCertain, fingerprints: this.#between(first, size + LOOKAHEAD) });
    }
    for (let place = first; place < end; place++) this.#fingerprints.delete(place);
  }

  /** The fingerprints of up to `count` places, as far as they are known. */
  #between(first: number, count: number): string[] {
    const found: string[] = [];
    for (let next; found.length < count && (next = this.#fingerprints.get(first + found.length));) found.push(next);
    return found;
  }

  /** For the chunk in which a first key is asked for that the step's code gave no sign of. Processors have had its records. */
  #rangeFromText(chunk: Chunk): IssuedRange {
    const fingerprints = Array.from({ length: chunk.size }, (_, record) => {
      const raw = chunk.originOf(record)?.raw;
      return raw === undefined ? UNKNOWN : fingerprintOf(undefined, raw);
    });
    return { first: chunk.first, end: chunk.first + chunk.size, isCertain: false, fingerprints };
  }

  #keep(chunk: Chunk, range: IssuedRange): Promise<void> {
    const { target, claim, job } = this.#run;
    // An atomic step holds an embedded database's one write lock from its first chunk until it ends.
    const isLocked = target.isAtomic && target.isEmbedded && claim.database === job.ownership.store.database;
    this.#ranges.set(chunk, range);
    this.#hasRows = true;
    const stored = this.#storing.then(() =>
      isLocked ? this.#store.journal(range) : this.#store.add(range, this.#committed),
    );
    this.#storing = settled(stored);
    return stored;
  }

  /** A step that ends without a kill knows exactly how far it has issued keys. */
  async #close(isExact: boolean): Promise<void> {
    await this.#storing;
    if (!this.#hasRows) return;
    await this.#store.replayJournal();
    if (isExact) await this.#store.limitTo(this.#issuedEnd);
  }
}

function recordsMoved(place: number, origin: Origin | undefined): InputChangedError {
  const where = origin ? describeOrigin(origin) : `record ${place + 1}`;
  return new InputChangedError(
    `Records have been added, removed or moved at ${where}, where an earlier run has already issued idempotency keys. ` +
      "Those go by a record's place, so a call could be made twice, or pass for another record's. Put the records " +
      "back as they were. A bad one can then be mended where it stands, or be skipped or filtered by the step.",
    { origin },
  );
}
