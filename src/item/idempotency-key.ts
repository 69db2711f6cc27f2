import { hash } from "node:crypto";
import { JobDefinitionError, type Origin } from "../errors/errors.ts";
import { itemToJson } from "../domain/reject.ts";
import type { StepScope } from "../domain/scope.ts";

/** Names the record behind an item: by its key or id, or else by its place. It is called only when a key is asked for. */
export type PlaceOf = (item: unknown) => string;

const PLACE_OF = Symbol.for("batchwright.placeOf");

/** The scope for a call that is given items. */
export function withPlaces<Scope extends StepScope>(scope: Scope, placeOf: PlaceOf, originOf = scope.originOf): Scope {
  // On Node 20 a spread that adds a key gives each copy a hidden class of its own, which slows all code that reads it.
  return PLACE_OF in scope
    ? { ...scope, [PLACE_OF]: placeOf, originOf }
    : Object.assign({}, scope, { [PLACE_OF]: placeOf, originOf });
}

/** The place of one of the items that a record has become. */
export function partOf(place: string, part: number): string {
  return `${place}.${part}`;
}

/** Starts the name of a record that is the same in all partitions of its step. */
const SHARED = "*";

export function sharedPlace(visit: number, identity: string): string {
  return SHARED + JSON.stringify([visit, identity]);
}

/** Starts a name that holds the key of the step in which the record had it, so that a replay gives the same keys. */
const EARLIER = "@";

/** The name by which the record at `place` keeps its idempotency keys in another step. */
export function lastingName({ step }: StepScope, place: string): string {
  if (place.startsWith(EARLIER)) return place;
  return `${EARLIER}${place.startsWith(SHARED) ? step.parentKey : step.key}\n${place}`;
}

/** What a record is known by, if that is more than its place. */
export function identityOf(origin: Origin | undefined): string | undefined {
  return origin?.key === null ? undefined : (origin?.key ?? origin?.id);
}

/** For a reader of several sources, whose ids may be alike: the origin of a record of the source at `index`. */
export function inSource(index: number, origin: Origin | undefined): Origin | undefined {
  const identity = identityOf(origin);
  const placed = origin && { ...origin, inputs: [index, ...(origin.inputs ?? [])] };
  return placed && identity !== undefined ? { ...placed, key: `${index}/${identity}` } : placed;
}

/** Notes each item of a call with something that is known of it, in the order of the items. */
export type ItemList<Known> = (note: (item: unknown, known: Known) => void) => void;

/** Finds what is known of an item by the item itself. `list` is not called until it is needed. `asker` is named in errors. */
export function findByItem<Known>(asker: string, list: ItemList<Known>): (item: unknown) => Known {
  let all: Map<unknown, Known | null> | undefined;
  return (item) => {
    if (!all) {
      const noted = (all = new Map<unknown, Known | null>());
      list((each, known) => noted.set(each, noted.has(each) ? null : known));
    }
    const known = all.get(item);
    if (known !== null && known !== undefined) return known;
    throw new JobDefinitionError(
      known === null
        ? `${asker} cannot tell which of several items ${itemToJson(item)} is. Make each item an object of its own.`
        : `${asker} takes one of the items that the call was given, and not a copy or a part of one.`,
    );
  };
}

/** Finds an item's place by the item itself. `issue` is told of each place that is asked for. */
export function placesByItem(list: ItemList<string>, issue: (place: string) => string): PlaceOf {
  const find = findByItem("idempotencyKey", list);
  return Object.assign((item: unknown) => issue(find(item)), { list });
}

/** The place of each item of a call whose scope was made with {@link placesByItem}. Equal items are told apart. */
export function placesInOrder(scope: StepScope): string[] {
  const places: string[] = [];
  (Reflect.get(scope, PLACE_OF) as { list: ItemList<string> }).list((_, place) => places.push(place));
  return places;
}

export function placeOf(scope: StepScope, item: unknown): string {
  if (PLACE_OF in scope) return (scope[PLACE_OF] as PlaceOf)(item);
  throw new JobDefinitionError(
    "idempotencyKey needs the scope that a processor or a writer was given with the item. In a tasklet, use scope.step.key.",
  );
}

/**
 * A UUID for an outside call that a processor or writer makes for `item`. It is made from the instance, the step and
 * the record's key or id, so it is the same after a retry, a restart and a change of chunk size. A record that has neither
 * goes by its place in the input, and a restart is refused if it has moved.
 *
 * `purpose` tells several calls for one item apart.
 */
export function idempotencyKey(scope: StepScope, item: unknown, purpose = ""): string {
  const [owner, place] = lastingName(scope, placeOf(scope, item))
    .slice(EARLIER.length)
    .split(/\n(.*)/s);
  const identity = JSON.stringify([owner, place, purpose]);
  const hex = hash("sha256", identity, "hex");
  // Version 8 is the one for UUIDs that are made in a way of one's own.
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-a${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}
