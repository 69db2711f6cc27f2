import { JobDefinitionError } from "../../errors/errors.ts";
import { checkGroupSize, describeLost, groupOrigin, rejectGroup } from "../../item/group-rules.ts";
import { BatchBuilder, sizeOf, Unreadable, type ItemReader, type OpenReader } from "../../item/item-reader.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { Order, type SortKey } from "./sort-key.ts";
import {
  changedSource,
  openInputs,
  type Locate,
  type SortedInput,
  type SortedInputs,
  type SortedPosition,
  type SortedSource,
} from "./sorted-input.ts";

type Some<Item> = [Item, ...Item[]];

/** All the items of both inputs that have one key, in the order in which they were read. */
export type Match<Left, Right> =
  | { readonly kind: "both"; readonly left: Some<Left>; readonly right: Some<Right> }
  | { readonly kind: "left"; readonly left: Some<Left>; readonly right: [] }
  | { readonly kind: "right"; readonly left: []; readonly right: Some<Right> };

export interface MatchOptions<Left, Right> {
  readonly left: ItemReader<Left>;
  readonly right: ItemReader<Right>;
  /** The keys that both inputs are sorted and matched by, or those of each if their names differ. */
  readonly by:
    | readonly SortKey<NoInfer<Left | Right>>[]
    | { readonly left: readonly SortKey<NoInfer<Left>>[]; readonly right: readonly SortKey<NoInfer<Right>>[] };
}

interface MatchPosition {
  readonly inputs: readonly SortedPosition[];
  /** How many of the next key's entries are handed over, and how many it had. */
  readonly handed: number;
  readonly entries?: number;
  readonly lost?: Lost;
}

/** For the left and the right input: names its last record, if that was unreadable. */
type Lost = readonly [left: string | undefined, right: string | undefined];

/**
 * Reads two sorted inputs, such as a master file and its transactions, as one {@link Match} for each key. An item with
 * a null in its key matches nothing, and comes alone. A record that is out of order fails the step. An unreadable
 * record may have any key from the one before it to the one after it, so the matches in that range are rejected with it.
 */
export function matchReader<Left, Right>(options: MatchOptions<Left, Right>): ItemReader<Match<Left, Right>> {
  checkKeys(options, ["left", "right", "by"], "matchReader");
  const { left, right, by } = options;
  const keys = by && "left" in by ? by : { left: by, right: by };
  // The cast holds because each order is given only the items of its own reader.
  const sourceOf = (side: "left" | "right", reader: ItemReader<unknown>): SortedSource<unknown> => ({
    name: `the ${side} input`,
    reader,
    order: new Order(keys[side] as readonly SortKey<unknown>[]),
  });
  const sources = [sourceOf("left", left), sourceOf("right", right)] as const;
  const [leftOrder, rightOrder] = sources.map(({ order }) => order.describe(false));
  if (leftOrder !== rightOrder) {
    throw new JobDefinitionError(`matchReader cannot compare the keys (${leftOrder}) with the keys (${rightOrder}).`);
  }
  const matched: ItemReader<Match<Left, Right>, MatchPosition> = {
    kind: `match of ${sources.map(({ reader, order }) => `${reader.kind ?? "custom"} by ${order.describe()}`).join(" and ")}`,
    open: async (position, scope) => openMatches(await openInputs(sources, position?.inputs, scope), position),
    changedInput: ({ inputs }, scope) => changedSource(sources, inputs, scope),
  };
  return matched;
}

/** What one key gives: the unreadable records among its own, and then its match or the rejects of that. */
type Entries<Item> = { readonly record: Item | Unreadable; readonly locate: Locate; readonly bytes: number }[];

/** One input's items of a key, and where each came from. */
interface Side {
  items: unknown[];
  places: Locate[];
}

/** Most keys have one item, and a push onto an empty array makes room for seventeen. */
function appended<T>(list: T[], value: T): T[] {
  if (list.length === 0) return [value];
  list.push(value);
  return list;
}

function isUnreadable(input: SortedInput<unknown>): boolean {
  return input.head instanceof Unreadable;
}

/** `resumed` is the position that it is opened at, until the first key is gathered. */
function openMatches<Left, Right>(
  { all, ...inputs }: SortedInputs<unknown>,
  resumed: MatchPosition | undefined,
): OpenReader<Match<Left, Right>, MatchPosition> {
  const [left, right] = all as [SortedInput<unknown>, SortedInput<unknown>];
  const mark = (): (() => SortedPosition)[] => [left.mark(), right.mark()];
  let entries: Entries<Match<Left, Right>> = [];
  let lostNow: Lost = resumed?.lost ?? [undefined, undefined];
  /** How many of the entries are handed over, and the state before them. */
  let [handed, marksBefore, lostBefore] = [0, mark(), lostNow];

  /** Takes the records of the next key from both inputs. */
  async function gather(): Promise<void> {
    const unreadable: Entries<Match<Left, Right>> = [];
    marksBefore = mark();
    const leads = isUnreadable(left) || (!left.ended && !isUnreadable(right) && (right.ended || left.key <= right.key));
    const first = leads ? left : right;
    const { key } = first;
    const isAlone = isUnreadable(first) || first.keyHasNull;
    lostBefore = lostNow;
    let lost = isAlone ? undefined : (lostNow[0] ?? lostNow[1]);
    let bytes = 0;
    const lefts: Side = { items: [], places: [] };
    const rights: Side = { items: [], places: [] };
    for (const input of isAlone ? [first] : [left, right]) {
      const side = input === left ? lefts : rights;
      while (!input.ended && (isUnreadable(input) || input.key === key)) {
        const { head } = input;
        const locate = input.locate();
        if (head instanceof Unreadable) {
          unreadable.push({ record: head, locate, bytes: sizeOf(head) });
          setLost(input, (lost = describeLost(head, locate())));
        } else {
          side.items = appended(side.items, head);
          side.places = appended(side.places, locate);
          setLost(input, undefined);
        }
        checkGroupSize(unreadable.length + side.items.length, (bytes += input.recordBytes), locate, 0);
        const waiting = input.advance();
        if (waiting) await waiting;
        if (isAlone) break;
      }
      if (!isAlone) input.closeKey(key);
    }
    entries =
      lost === undefined ? [matchOf(lefts, rights, bytes)] : unreadable.concat(rejectsOf([lefts, rights], lost));
    handed = resumed ? handedOf(resumed, entries.length, unreadable.length) : 0;
    resumed = undefined;
  }

  function setLost(input: SortedInput<unknown>, lost: string | undefined): void {
    const side = input === left ? 0 : 1;
    if (lostNow[side] !== lost) lostNow = side === 0 ? [lost, lostNow[1]] : [lostNow[0], lost];
  }

  return {
    ...inputs,

    async read(limit) {
      const batch = new BatchBuilder<Match<Left, Right>>(limit);
      const places: Locate[] = [];
      while (!batch.isFull) {
        const entry = entries[handed];
        if (entry) {
          batch.add(entry.record, entry.bytes);
          places.push(entry.locate);
          handed++;
        } else if (left.ended && right.ended) break;
        else await gather();
      }
      const { records, bytes } = batch;
      return records.length > 0 ? { records, bytes, origin: (index) => places[index]?.() } : null;
    },

    position() {
      if (resumed?.handed) return resumed;
      const isAmid = handed < entries.length;
      const [marks, lost] = isAmid ? [marksBefore, lostBefore] : [mark(), lostNow];
      return {
        inputs: marks.map((each) => each()),
        ...(isAmid ? { handed, entries: entries.length } : { handed: 0 }),
        ...(lost.some(Boolean) && { lost }),
      };
    },
  };
}

function matchOf<Left, Right>(lefts: Side, rights: Side, bytes: number): Entries<Match<Left, Right>>[number] {
  const kind = lefts.items.length === 0 ? "right" : rights.items.length === 0 ? "left" : "both";
  // A reject holds the transactions, where there are any, since they are what is mended and sent again.
  const { places } = kind === "left" ? lefts : rights;
  const record = { kind, left: lefts.items, right: rights.items } as Match<Left, Right>;
  return { record, bytes, locate: () => groupOrigin(places.map((locate) => locate())) };
}

/** One for each side, since each has its own source and header. */
function rejectsOf(sides: readonly Side[], lost: string): Entries<never> {
  return sides.flatMap(({ items, places }) => {
    if (items.length === 0) return [];
    const [record, locate] = rejectGroup(
      items,
      places.map((place) => place()),
      lost,
    );
    return { record, locate, bytes: sizeOf(record) };
  });
}

/** How many entries of the first key to pass over. If mending has changed them, a reject is rather repeated than lost. */
function handedOf({ handed, entries }: MatchPosition, count: number, unreadable: number): number {
  // The first release stored no count, and could stop only after an unreadable record.
  if (entries === undefined) return Math.min(handed, unreadable);
  return entries === count ? handed : 0;
}
