import { createHash } from "node:crypto";
import { describeOrigin } from "../../errors/errors.ts";
import { checkGroupSize, describeLost, OutOfOrder } from "../../item/group-rules.ts";
import { sizeOf, Unreadable, type OpenReader } from "../../item/item-reader.ts";
import type { Origins } from "../../item/raw-records.ts";
import { consumedInputChanged } from "../input/input-errors.ts";
import { GatheredBatch, type Group } from "./gathered-batch.ts";
import { compareKeys, type Key } from "./sort-key.ts";
import type { SortedInput, SortedInputs, SortedPosition } from "./sorted-input.ts";

/** What a match makes of the items of one key, of which either side may have none. */
export interface Pairing<Item> {
  /** Whether each left item is a record of its own, and so is none the worse for an unreadable one beside it. */
  readonly isPerItem: boolean;
  /**
   * Adds at most one record for each left item, or one if there is none. An item that comes alone has no `key`. `bytes`
   * are added to `out` in any case, since each record that it gets keeps the batches around it in memory. Returns how
   * many left items it has dropped.
   */
  pair(
    lefts: Group<unknown>,
    rights: Group<unknown>,
    key: Key | undefined,
    bytes: number,
    out: GatheredBatch<Item>,
  ): number;
  /** As `pair`, for items that the unreadable record which `lost` names may belong with. */
  reject(lefts: Group<unknown>, rights: Group<unknown>, lost: string, out: GatheredBatch<Item>): void;
  originsOf(batch: GatheredBatch<Item>): Origins;
}

export interface MatchPosition {
  readonly inputs: readonly SortedPosition[];
  /** How many of the next key's entries are handed over, and how many it had. */
  readonly handed: number;
  readonly entries?: number;
  /** Where each entry is a record of its own: a hash of those that are handed over. */
  readonly hash?: string;
  readonly lost?: Lost;
  /** How many left items have been dropped. */
  readonly dropped?: number;
}

/** For the left and the right input: names its last record, if that was unreadable. */
type Lost = readonly [left: string | undefined, right: string | undefined];

const NO_ITEMS: Group<never> = { records: [], origins: undefined, from: 0, to: 0 };

function isUnreadable(input: SortedInput<unknown>): boolean {
  return input.head instanceof Unreadable;
}

/**
 * Walks two sorted inputs key by key. `resumed` is the position that it is opened at, until the first key is gathered.
 * If any left items were dropped, in this execution or earlier ones, `report` is given their number at the end.
 */
export function openMatches<Item>(
  { all, ...inputs }: SortedInputs<unknown>,
  resumed: MatchPosition | undefined,
  pairing: Pairing<Item>,
  report: (dropped: number) => void,
): OpenReader<Item, MatchPosition> {
  const [left, right] = all as [SortedInput<unknown>, SortedInput<unknown>];
  const mark = (): (() => SortedPosition)[] => [left.mark(), right.mark()];
  /** What the last key that was gathered gives: the unreadable records among its own, and then what `pairing` adds. */
  let entries = new GatheredBatch<Item>();
  let handedHash: OriginsHash | undefined;
  let lostNow: Lost = resumed?.lost ?? [undefined, undefined];
  let droppedNow = resumed?.dropped ?? 0;
  /** How many of the entries are handed over, and the state before them. */
  let [handed, marksBefore, lostBefore, droppedBefore] = [0, mark(), lostNow, droppedNow];

  /**
   * The fast path of {@link gather}. It pairs keys straight into `batch` for as long as their records are in hand, are
   * all readable, and fit.
   */
  function pairInHand(batch: GatheredBatch<Item>, limit: number): void {
    if (resumed || (lostNow[0] ?? lostNow[1]) !== undefined) return;
    for (let room; (room = batch.room(limit)) > 0;) {
      if (isUnreadable(left) || isUnreadable(right)) return;
      const order = left.ended ? 1 : right.ended ? -1 : compareKeys(left.key, right.key);
      const leftCount = order <= 0 ? left.groupSize() : 0;
      const rightCount = order >= 0 ? right.groupSize() : 0;
      if (leftCount < 0 || rightCount < 0 || leftCount > room) return;
      const { key } = order <= 0 ? left : right;
      const bytes = leftCount * left.recordBytes + rightCount * right.recordBytes;
      const lefts = leftCount > 0 ? left.takeGroup(leftCount) : NO_ITEMS;
      const rights = rightCount > 0 ? right.takeGroup(rightCount) : NO_ITEMS;
      left.closeKey(key);
      right.closeKey(key);
      droppedNow += pairing.pair(lefts, rights, key, bytes, batch);
    }
  }

  /** Takes the records of the next key from both inputs. */
  async function gather(): Promise<void> {
    const gathered = new GatheredBatch<Item>();
    marksBefore = mark();
    const isLeftLeast = (): boolean => right.ended || compareKeys(left.key, right.key) <= 0;
    const first = isUnreadable(left) || (!left.ended && !isUnreadable(right) && isLeftLeast()) ? left : right;
    const { key } = first;
    const isAlone = isUnreadable(first) || first.keyHasNull;
    [lostBefore, droppedBefore] = [lostNow, droppedNow];
    let lost = isAlone ? undefined : (lostNow[0] ?? lostNow[1]);
    let bytes = 0;
    const [lefts, rights] = [new GatheredBatch<unknown>(), new GatheredBatch<unknown>()];
    for (const input of isAlone ? [first] : [left, right]) {
      const side = input === left ? lefts : rights;
      while (!input.ended && (isUnreadable(input) || compareKeys(input.key, key) === 0)) {
        const { head, origins, at } = input;
        if (head instanceof Unreadable) {
          // It goes ahead of the key's items, so a later groupBy must not take its neighbours from where it stands.
          gathered.add(pairing.isPerItem ? new OutOfOrder(head.error) : head, sizeOf(head), origins, at);
          if (input === right || !pairing.isPerItem) setLost(input, (lost = describeLost(head, origins?.(at))));
        } else {
          side.add(head, 0, origins, at);
          setLost(input, undefined);
        }
        checkGroupSize(gathered.records.length + side.records.length, (bytes += input.recordBytes), origins, at);
        const waiting = input.advance();
        if (waiting) await waiting;
        if (isAlone) break;
      }
      if (!isAlone) input.closeKey(key);
    }
    const unreadable = gathered.records.length;
    if (lost === undefined)
      droppedNow += pairing.pair(lefts.group(), rights.group(), isAlone ? undefined : key, bytes, gathered);
    else pairing.reject(lefts.group(), rights.group(), lost, gathered);
    entries = gathered;
    handedHash = undefined;
    handed = resumed ? handedOf(resumed, entries.records.length, unreadable) : 0;
    checkHanded(resumed?.hash);
    resumed = undefined;
  }

  function hashOfHanded(): string {
    return (handedHash ??= new OriginsHash(entries.origins())).upTo(handed);
  }

  /** The entries that a restart passes over must be those that were handed over, or one would be lost or repeated. */
  function checkHanded(hash: string | undefined): void {
    if (hash === undefined || hash === hashOfHanded()) return;
    const place = entries.origins()(0);
    throw consumedInputChanged(`${place ? describeOrigin(place) : "A record"} or another with its key has changed.`);
  }

  function setLost(input: SortedInput<unknown>, lost: string | undefined): void {
    const side = input === left ? 0 : 1;
    if (lostNow[side] !== lost) lostNow = side === 0 ? [lost, lostNow[1]] : [lostNow[0], lost];
  }

  return {
    ...inputs,

    async read(limit) {
      const batch = new GatheredBatch<Item>();
      let isAtEnd = false;
      while (batch.room(limit) > 0) {
        if (handed < entries.records.length) {
          batch.addFrom(entries, handed++);
          continue;
        }
        if ((isAtEnd = left.ended && right.ended && !resumed?.hash)) break;
        pairInHand(batch, limit);
        if (batch.room(limit) <= 0) break;
        await gather();
        if (entries.records.length === 0) batch.bytes += entries.bytes;
      }
      const { records, bytes } = batch;
      if (records.length > 0) return { records, bytes, origin: pairing.originsOf(batch) };
      if (isAtEnd && droppedNow > 0) report(droppedNow);
      // Keys that give nothing may go on for long, and the step must be able to see a stop meanwhile.
      return isAtEnd ? null : { records };
    },

    position() {
      if (resumed?.handed) return resumed;
      const count = entries.records.length;
      const [marks, lost, dropped] =
        handed < count ? [marksBefore, lostBefore, droppedBefore] : [mark(), lostNow, droppedNow];
      return {
        inputs: marks.map((each) => each()),
        ...(handed < count ? { handed, entries: count } : { handed: 0 }),
        ...(handed < count && handed > 0 && pairing.isPerItem && { hash: hashOfHanded() }),
        ...(lost.some(Boolean) && { lost }),
        ...(dropped > 0 && { dropped }),
      };
    },
  };
}

/** A hash of the text, or else the key, of a batch's first records. It goes on from where it was last asked for. */
class OriginsHash {
  readonly #origins: Origins;
  readonly #hash = createHash("sha256");
  #count = 0;

  constructor(origins: Origins) {
    this.#origins = origins;
  }

  upTo(count: number): string {
    for (; this.#count < count; this.#count++) {
      const origin = this.#origins(this.#count);
      this.#hash.update(`${origin?.raw ?? origin?.key ?? ""}\n`);
    }
    return this.#hash.copy().digest().toString("base64url", 0, 16);
  }
}

/** How many entries of the first key to pass over. If mending has changed them, a reject is rather repeated than lost. */
function handedOf({ handed, entries, hash }: MatchPosition, count: number, unreadable: number): number {
  if (hash !== undefined) return Math.min(handed, count);
  // The first release stored no count, and could stop only after an unreadable record.
  if (entries === undefined) return Math.min(handed, unreadable);
  return entries === count ? handed : 0;
}
