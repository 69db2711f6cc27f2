import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { groupOrigin, rejectGroup } from "../../item/group-rules.ts";
import { inSource } from "../../item/idempotency-key.ts";
import { sizeOf, type ItemReader } from "../../item/item-reader.ts";
import { formOf, withForm, type Origins } from "../../item/raw-records.ts";
import { checkChoice, checkKeys } from "../../values/option-checks.ts";
import { Appending, type Unmatched } from "./appending.ts";
import { originsIn, type Group } from "./gathered-batch.ts";
import { openMatches, type MatchPosition, type Pairing } from "./open-matches.ts";
import { keyText, Order, type Key, type SortKey } from "./sort-key.ts";
import { changedSource, openInputs, type SortedSource } from "./sorted-input.ts";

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

/** Keys of the right items, or an object from each key to the name that it is to have. */
type Appended<Right> = readonly (keyof Right & string)[] | { readonly [Key in keyof Right & string]?: string };

export interface AppendOptions<Left, Right, Keys = Appended<Right>, Choice = Unmatched> extends MatchOptions<
  Left,
  Right
> {
  /** The keys of the right item to add to each left item, or an object from each key to the name that it is to have. */
  readonly append: Keys;
  /** A left item without a match is unreadable by default. `"keep"` appends nulls to it, and `"drop"` leaves it out. */
  readonly unmatched?: Choice | undefined;
}

/** What is appended, under its names. Each value may also be `Absent`. */
type Values<Right, Keys, Absent> = Keys extends readonly (infer Key extends keyof Right)[]
  ? { [Name in Key]: Right[Name] | Absent }
  : { -readonly [Key in keyof Keys & keyof Right as Keys[Key] & string]: Right[Key] | Absent };

/**
 * Reads two sorted inputs as the items of the left one, each with some values of the one right item that has its key.
 * A left item is unreadable if several right items have its key or, unless `unmatched` allows that, none.
 */
export function matchReader<
  Left extends object,
  Right extends object,
  const Keys extends Appended<Right>,
  Choice extends Unmatched = "reject",
>(
  options: AppendOptions<Left, Right, Keys, Choice>,
): ItemReader<Left & Values<Right, Keys, "keep" extends Choice ? null : never>>;
/**
 * Reads two sorted inputs, such as a master file and its transactions, as one {@link Match} for each key. An item with
 * a null in its key matches nothing, and comes alone. A record that is out of order fails the step. An unreadable
 * record may have any key from the one before it to the one after it, so the matches in that range are rejected with it.
 */
export function matchReader<Left, Right>(options: MatchOptions<Left, Right>): ItemReader<Match<Left, Right>>;
export function matchReader<Left, Right>(
  options: MatchOptions<Left, Right> & Partial<AppendOptions<Left, Right, unknown>>,
): ItemReader<unknown> {
  checkKeys(options, ["left", "right", "by", "append", "unmatched"], "matchReader");
  const { left, right, by, append, unmatched } = options;
  checkChoice(unmatched, "unmatched", ["reject", "keep", "drop"]);
  if (unmatched && append === undefined) {
    throw new JobDefinitionError(
      "`unmatched` goes with `append`. Without that, a processor looks at each match's `kind`.",
    );
  }
  const appending = append === undefined ? undefined : new Appending(append, unmatched ?? "reject");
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
  const sides = sources.map(({ reader, order }) => `${reader.kind ?? "custom"} by ${order.describe()}`).join(" and ");
  const matched: ItemReader<unknown, MatchPosition> = {
    kind: `match of ${sides}${appending ? ` that appends ${appending.describe()}` : ""}`,
    open: async (position, scope) =>
      openMatches<unknown>(
        await openInputs(sources, position?.inputs, scope),
        position,
        appending ?? MATCHING,
        (count) => reportDropped(count, `${appending?.names.join(", ")} for ${left.source ?? "the left input"}`, scope),
      ),
    inputs: sources.flatMap(({ reader }) => reader.inputs ?? []),
    changedInput: ({ inputs }, scope) => changedSource(sources, inputs, scope),
  };
  if (!appending) return matched;
  return withForm(matched, async (scope) => {
    const form = await formOf(left, scope);
    return form && appending.rows.formAfter(form);
  });
}

/** The step never reads a dropped item, so its counts cannot show them. `name` tells the matches of one step apart. */
function reportDropped(count: number, name: string, { context, log }: StepScope): void {
  context.set("droppedUnmatched", { ...context.get<object>("droppedUnmatched"), [name]: count });
  log.info(`Appending ${name}: dropped ${count} ${count === 1 ? "item" : "items"} without a match.`, {
    dropped: count,
  });
}

/** Gives one {@link Match} for each key. */
const MATCHING: Pairing<unknown> = {
  isPerItem: false,

  pair(lefts, rights, key, bytes, out) {
    const [left, right] = [itemsOf(lefts), itemsOf(rights)];
    const kind = left.length === 0 ? "right" : right.length === 0 ? "left" : "both";
    // A reject holds the transactions, where there are any, since they are what is mended and sent again.
    const { origins, from, to } = kind === "left" ? lefts : rights;
    const origin = locate(origins, from, to, key, kind === "left" ? 0 : 1);
    out.add({ kind, left, right }, bytes, origin, 0, kind === "both" ? lefts : undefined);
    return 0;
  },

  // One reject for each side, since each has its own source and header.
  reject(lefts, rights, lost, out) {
    for (const side of [lefts, rights]) {
      if (side.from === side.to) continue;
      const [record, origin] = rejectGroup(itemsOf(side), originsIn(side), lost);
      out.add(record, sizeOf(record), origin, 0);
    }
  },

  originsOf: (batch) => batch.origins(),
};

function itemsOf({ records, from, to }: Group<unknown>): unknown[] {
  // Most keys have one item, and a literal is made several times as fast as a slice.
  return to - from === 1 ? [records[from]] : records.slice(from, to);
}

/** A match is known by its `key`. An item that comes alone has none, and is known as it is in its own input. */
function locate(origins: Origins | undefined, from: number, to: number, key: Key | undefined, side: number): Origins {
  return () => {
    const origin = groupOrigin(originsIn({ origins, from, to }));
    if (key === undefined) return inSource(side, origin);
    return { source: "a match", ...origin, key: `=${keyText(key)}`, shared: false };
  };
}
