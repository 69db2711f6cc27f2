import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import { describeOrigin } from "../../errors/origin.ts";
import { originOf, type Locate } from "../../item/group-reader.ts";
import { Unreadable, type Batch, type ItemReader, type OpenReader } from "../../item/item-reader.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { Order, type SortKey } from "./keys/sort-key.ts";
import { type SortedInput, SortedInputs, type SortedPosition, type SortedSource } from "./sorted-input.ts";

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
  /** How many unreadable records among those of the next key are handed over. */
  readonly handed: number;
}

/** A match is held in memory whole. */
const MAX_MATCH_SIZE = 1_000_000;

/**
 * Reads two sorted inputs, such as a master file and its transactions, as one {@link Match} for each key. An item with
 * a null in its key matches nothing, and comes alone. A record that is out of order fails the step.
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
    open: async (position, scope) =>
      new OpenMatches(await SortedInputs.open(sources, position?.inputs, scope), position?.handed ?? 0),
    changedInput: ({ inputs }, scope) => SortedInputs.changedInput(sources, inputs, scope),
  };
  return matched;
}

/** What one key gives: the unreadable records among its own, and then its match. */
type Entries<Item> = { readonly record: Item | Unreadable; readonly locate: Locate }[];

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

class OpenMatches<Left, Right> implements OpenReader<Match<Left, Right>, MatchPosition> {
  readonly #inputs: SortedInputs<unknown>;
  readonly #left: SortedInput<unknown>;
  readonly #right: SortedInput<unknown>;
  #entries: Entries<Match<Left, Right>> = [];
  /** How many of the entries are handed over, and where the inputs stood before them. */
  #handed = 0;
  #marks: (() => SortedPosition)[] = [];
  /** How many entries of the first key an earlier execution has handed over already. */
  #handedBefore: number;

  constructor(inputs: SortedInputs<unknown>, handed: number) {
    this.#inputs = inputs;
    [this.#left, this.#right] = inputs.all as [SortedInput<unknown>, SortedInput<unknown>];
    this.#handedBefore = handed;
  }

  async read(limit: number): Promise<Batch<Match<Left, Right>> | null> {
    const ready: Entries<Match<Left, Right>> = [];
    while (ready.length < limit) {
      const entry = this.#entries[this.#handed];
      if (entry) {
        ready.push(entry);
        this.#handed++;
      } else if (this.#left.ended && this.#right.ended) break;
      else await this.#gather();
    }
    if (ready.length === 0) return null;
    return { records: ready.map(({ record }) => record), origin: (index) => ready[index]?.locate() };
  }

  position(): MatchPosition {
    const isAmid = this.#handed < this.#entries.length;
    const marks = isAmid ? this.#marks : this.#mark();
    return { inputs: marks.map((mark) => mark()), handed: isAmid ? this.#handed : this.#handedBefore };
  }

  progress(): number | undefined {
    return this.#inputs.progress();
  }

  close(): Promise<void> {
    return this.#inputs.close();
  }

  #mark(): (() => SortedPosition)[] {
    return [this.#left.mark(), this.#right.mark()];
  }

  /** Takes the records of the next key from both inputs. */
  async #gather(): Promise<void> {
    const [left, right] = [this.#left, this.#right];
    const entries: Entries<Match<Left, Right>> = [];
    this.#marks = this.#mark();
    const leads = isUnreadable(left) || (!left.ended && !isUnreadable(right) && (right.ended || left.key <= right.key));
    const first = leads ? left : right;
    const { key } = first;
    const isAlone = isUnreadable(first) || first.keyHasNull;
    const lefts: Side = { items: [], places: [] };
    const rights: Side = { items: [], places: [] };
    for (const input of isAlone ? [first] : [left, right]) {
      const side = input === left ? lefts : rights;
      while (!input.ended && (isUnreadable(input) || input.key === key)) {
        const locate = input.locate();
        if (entries.length + side.items.length >= MAX_MATCH_SIZE) throw tooMany(locate);
        if (input.head instanceof Unreadable) {
          entries.push({ record: input.head, locate });
        } else {
          side.items = appended(side.items, input.head);
          side.places = appended(side.places, locate);
        }
        const waiting = input.advance();
        if (waiting) await waiting;
        if (isAlone) break;
      }
      if (!isAlone) input.closeKey(key);
    }
    this.#handed = Math.min(this.#handedBefore, entries.length);
    this.#handedBefore = 0;
    const kind = lefts.items.length === 0 ? "right" : rights.items.length === 0 ? "left" : "both";
    // A reject holds the transactions, where there are any, since they are what is mended and sent again.
    const { places } = kind === "left" ? lefts : rights;
    const record = { kind, left: lefts.items, right: rights.items } as Match<Left, Right>;
    this.#entries = places.length > 0 ? appended(entries, { record, locate: () => originOf(places) }) : entries;
  }
}

function tooMany(locate: Locate): BatchError {
  const origin = locate();
  const place = origin ? `${describeOrigin(origin)}: ` : "";
  const message = `${place}more than the limit of ${MAX_MATCH_SIZE} records have one key. Match by more keys.`;
  return new BatchError("GROUP_TOO_LARGE", message, { origin });
}
