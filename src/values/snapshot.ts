import { BatchError } from "../errors/errors.ts";
import { Decimal } from "./decimal.ts";
import { ELEMENTS, ENTRIES, ENUMERABLE, FIELDS, partsOf, type StatePart } from "./object-state.ts";

/** The most keys and values that one snapshot records, and how deep they may be nested. */
const [MAX_VALUES, MAX_DEPTH] = [20_000_000, 1000];

/** Who has a nested object, from the first snapshot of it until the last is released. */
interface Use {
  readonly object: object;
  readonly owner: unknown;
  snapshots: number;
  /** The latest snapshot that has met it, by number, in which of its values, and whether in another too. */
  metBy: number;
  metIn: number;
  isShared: boolean;
  /** Whether the work of two owners has had it at once. Restoring it for either would undo the other's changes. */
  isContended: boolean;
}

const uses = new Map<object, Use>();

let snapshotsTaken = 0;

/** The longest log that has been discarded, up to a limit. Growing one for each chunk takes longer than filling it. */
let spareLog: unknown[] = [];
const [MANY_VALUES, MAX_SPARE_LOG] = [100, 100_000];

/** A change that has been undone. */
export interface Change {
  readonly object: object;
  /** Whether more than one of the values that were recorded lead to the object. */
  readonly isShared: boolean;
  redo(): void;
}

/** The header of each record in a log: the object, which part of its state, and where the record ends. */
const HEADER = 3;

/**
 * What some values held, at any depth, before a call that may have to be made again. They are restored in place, so
 * that every reference to them stays good. One snapshot can be taken again and again, which saves allocations.
 */
export class Snapshot {
  /** Why the values cannot be made what they were, if that is so. It is final after {@link restore}. */
  obstacle: string | undefined;
  readonly #owner: unknown;
  readonly #usesTables: boolean;
  #log: unknown[] = [];
  #length = 0;
  /** How many objects with state out of reach have been met. */
  #hidden = 0;
  #number = 0;
  #root = 0;
  #lacksSymbols: boolean | undefined;
  #uses: Use[] | undefined;
  #tables: LookupTable[] | undefined;

  /** Calls that take turns have the same `owner`. */
  constructor(owner: unknown, usesTables = true) {
    this.#owner = owner;
    this.#usesTables = usesTables;
  }

  /** Forgets what was recorded before. */
  take(values: readonly unknown[]): this {
    this.release();
    if (values.length > MANY_VALUES && this.#log.length === 0) [this.#log, spareLog] = [spareLog, this.#log];
    this.#length = 0;
    this.#number = ++snapshotsTaken;
    this.obstacle = this.#tables = undefined;
    for (this.#root = 0; this.#root < values.length; this.#root++) {
      const value = values[this.#root];
      if (typeof value === "object" && value !== null) this.#record(value, 0);
    }
    return this;
  }

  /** Forgets what was recorded, and holds no memory from then on. */
  discard(): void {
    const log = this.take([]).#log;
    this.#log = [];
    if (log.length > spareLog.length && log.length <= MAX_SPARE_LOG) spareLog = log.fill(undefined);
  }

  /** Says that the call's work is over, so that others may have the same objects. */
  release(): this {
    if (this.#uses) for (const use of this.#uses) if (--use.snapshots === 0) uses.delete(use.object);
    this.#uses = undefined;
    return this;
  }

  hasChanged(): boolean {
    return !this.#changes().next().done;
  }

  /** Puts back all that can be put back. Where that is not all, it sets {@link obstacle}. */
  restore(): Change[] {
    const undone: Change[] = [];
    for (const { object, part, values, now } of this.#changes()) {
      const use = uses.get(object);
      if (use?.isContended) this.obstacle ??= CONTENDED;
      else if (!part.write(object, values)) this.obstacle ??= "an object was changed and then frozen";
      else undone.push({ object, isShared: use?.isShared === true, redo: () => part.write(object, now) });
    }
    if (this.#tables?.some((table) => !table.verify())) this.obstacle ??= TABLE_CHANGED;
    return undone;
  }

  *#changes(): Generator<{ object: object; part: StatePart; values: unknown[]; now: unknown[] }> {
    const log = this.#log;
    const now: unknown[] = [];
    for (let at = 0; at < this.#length; at = log[at + 2] as number) {
      const [object, part, start] = [log[at] as object, log[at + 1] as StatePart, at + HEADER];
      const count = (log[at + 2] as number) - start;
      if (part === ENUMERABLE && hasSymbols(object)) this.obstacle ??= "an object has gained a symbol as a key";
      const length = part.read(object, now, 0);
      let isSame = length === count;
      for (let index = 0; isSame && index < count; index++) isSame = Object.is(now[index], log[start + index]);
      if (!isSame) yield { object, part, values: log.slice(start, start + count), now: now.slice(0, length) };
    }
  }

  #record(object: object, depth: number): void {
    // This is several times quicker than asking for the prototype. An iterator has no constructor of its own, but a tag.
    const isPlain = object.constructor === Object && !(Symbol.toStringTag in object);
    // To look for symbols takes longer than all the rest, so the first item stands for the others until a restore.
    const isQuick = isPlain && (depth === 0 ? (this.#lacksSymbols ??= !hasSymbols(object)) : !hasSymbols(object));
    if (isQuick) return this.#recordPart(object, ENUMERABLE, depth);
    const prototype = Object.getPrototypeOf(object) as object | null;
    if (isPlain || prototype === null) return this.#recordPart(object, FIELDS, depth);
    if (prototype === Array.prototype) return this.#recordPart(object, ELEMENTS, depth);
    if (prototype === Map.prototype) return this.#recordPart(object, ENTRIES, depth);
    const parts = partsOf(object, prototype);
    if (!parts && Object.isFrozen(object)) return;
    const [start, hidden] = [this.#length, this.#hidden];
    if (!parts) this.#noteHidden(object);
    if (parts || depth === 0) for (const part of parts ?? [FIELDS]) this.#recordPart(object, part, depth);
    // An instance around hidden state may be a pool or a client, which goes on working and must not be set back.
    if (this.#hidden > hidden && depth > 0) this.#length = start;
  }

  #noteHidden(object: object): void {
    const name = object.constructor?.name || Object.prototype.toString.call(object);
    this.#hidden++;
    this.obstacle ??= `an instance of ${name} has private state. Use plain data in its place, or Object.freeze it if it never changes`;
  }

  #recordPart(object: object, part: StatePart, depth: number): void {
    const log = this.#log;
    const at = this.#length;
    log[at] = object;
    log[at + 1] = part;
    // The end is not known yet, but an array that grows past a gap grows several times as slowly.
    log[at + 2] = at;
    let end: number;
    try {
      end = part.read(object, log, at + HEADER);
    } catch {
      // A getter has thrown, which the job's own code may never call.
      if (part === ENUMERABLE) this.#recordPart(object, FIELDS, depth);
      else this.#noteHidden(object);
      return;
    }
    this.#length = log[at + 2] = end;
    for (let index = at + HEADER; index < end; index++) {
      const value = log[index];
      if (typeof value === "object" && value !== null) this.#recordNested(value, depth + 1);
    }
  }

  #recordNested(object: object, depth: number): void {
    // It never changes, so there is nothing to put back, however many items share it.
    if (object instanceof Decimal) return;
    let use = uses.get(object);
    if (use?.metBy === this.#number) return void (use.isShared ||= use.metIn !== this.#root);
    if (this.#length > MAX_VALUES || depth > MAX_DEPTH) return void (this.obstacle ??= TOO_LARGE);
    if (!use)
      uses.set(
        object,
        (use = { object, owner: this.#owner, snapshots: 0, metBy: 0, metIn: 0, isShared: false, isContended: false }),
      );
    use.snapshots++;
    use.metBy = this.#number;
    use.metIn = this.#root;
    use.isContended ||= this.#usesTables && use.owner !== this.#owner;
    (this.#uses ??= []).push(use);
    if (!this.#usesTables) return this.#record(object, depth);

    const table = lookupTables.get(object);
    if (table?.isTrusted()) return void (this.#tables ??= []).push(table);
    const start = this.#length;
    this.#record(object, depth);
    const size = this.#length - start + (ArrayBuffer.isView(object) ? object.byteLength / 64 : 0);
    if (table) table.count(object, size);
    else if (size > TABLE_SIZE) lookupTables.set(object, new LookupTable());
  }
}

/** An object with more keys and values than this may be a look-up table. */
const TABLE_SIZE = 200;

/** It is one if it has been in this many snapshots, which recorded this many values of it, and has never changed. */
const [TABLE_SNAPSHOTS, TABLE_VALUES] = [32, 500_000];

const VERIFY_EVERY = 1000;

const lookupTables = new WeakMap<object, LookupTable>();

/**
 * A large object that many items share. To record it for each would take longer than the job, so while it does not
 * change it is recorded once, and compared with that record when it has to be as it was. Once it has been seen to
 * change, it is recorded each time like any other.
 */
class LookupTable {
  #snapshots = 0;
  #original: Snapshot | undefined;
  #state: "counting" | "trusted" | "changing" = "counting";

  count(object: object, size: number): void {
    if (this.#state !== "counting") return;
    if (++this.#snapshots === TABLE_SNAPSHOTS / 2) this.#original = new Snapshot(this, false).take([object]).release();
    if (this.#snapshots < TABLE_SNAPSHOTS || this.#snapshots * size < TABLE_VALUES) return;
    if (this.verify()) this.#state = "trusted";
  }

  isTrusted(): boolean {
    return this.#state === "trusted" && (++this.#snapshots % VERIFY_EVERY !== 0 || this.verify());
  }

  /** Whether it is still as it was first recorded. */
  verify(): boolean {
    if (this.#original && this.#original.obstacle === undefined && !this.#original.hasChanged()) return true;
    [this.#state, this.#original] = ["changing", undefined];
    return false;
  }
}

function hasSymbols(object: object): boolean {
  return Object.getOwnPropertySymbols(object).length > 0;
}

const CONTENDED =
  "an object that it shares with work running at the same time has changed. Give each item its own, or change it only in a serial step";

const TABLE_CHANGED =
  "a large object that many calls share, and that had long been the same, has changed. Run the job again";

const TOO_LARGE = `it holds more than ${MAX_VALUES} keys and values, or is more than ${MAX_DEPTH} deep. Lower chunkSize, or keep large data out of the items`;

/** The error for work that would have to be done again, and cannot be. */
export function cannotRepeat(why: string, cause?: unknown): BatchError {
  return new BatchError("CANNOT_REPEAT", `${why}.`, { cause });
}
