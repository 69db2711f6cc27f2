import { hash } from "node:crypto";
import { JobDefinitionError, type Origin } from "../errors/errors.ts";
import { itemToJson } from "../domain/reject.ts";
import type { StepScope } from "../domain/scope.ts";

/** Names the record behind an item: by its key or id, or else by its place. It is called only when a key is asked for. */
export type PlaceOf = (item: unknown) => string;

const PLACE_OF = Symbol.for("batchwright.placeOf");

/** The scope for a call that is given items. */
export function withPlaces<Scope extends StepScope>(scope: Scope, placeOf: PlaceOf): Scope {
  // On Node 20 a spread that adds a key gives each copy a hidden class of its own, which slows all code that reads it.
  return PLACE_OF in scope ? { ...scope, [PLACE_OF]: placeOf } : Object.assign({}, scope, { [PLACE_OF]: placeOf });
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

/** What a record is known by, if that is more than its place. */
export function identityOf(origin: Origin | undefined): string | undefined {
  return origin?.key === null ? undefined : (origin?.key ?? origin?.id);
}

/** For a reader of several sources, whose ids may be alike: the origin of a record of the source at `index`. */
export function inSource(index: number, origin: Origin | undefined): Origin | undefined {
  const identity = identityOf(origin);
  return origin && identity !== undefined ? { ...origin, key: `${index}/${identity}` } : origin;
}

/** Notes each item of a call with its place, in the order of the items. */
type PlaceList = (note: (item: unknown, place: string) => void) => void;

/** Finds an item's place by the item itself. `list` is not called until a place is asked for, and `issue` is told of each. */
export function placesByItem(list: PlaceList, issue: (place: string) => string): PlaceOf {
  let places: Map<unknown, string | null> | undefined;
  const find: PlaceOf = (item) => {
    if (!places) {
      const noted = (places = new Map<unknown, string | null>());
      list((each, place) => noted.set(each, noted.has(each) ? null : place));
    }
    const place = places.get(item);
    if (place) return issue(place);
    throw new JobDefinitionError(
      place === null
        ? `idempotencyKey cannot tell which of several items ${itemToJson(item)} is. Make each item an object of its own.`
        : "idempotencyKey takes one of the items that the call was given, and not a copy or a part of one.",
    );
  };
  return Object.assign(find, { list });
}

/** The place of each item of a call whose scope was made with {@link placesByItem}. Equal items are told apart. */
export function placesInOrder(scope: StepScope): string[] {
  const places: string[] = [];
  (Reflect.get(scope, PLACE_OF) as { list: PlaceList }).list((_, place) => places.push(place));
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
  const place = placeOf(scope, item);
  const identity = JSON.stringify([place.startsWith(SHARED) ? scope.step.parentKey : scope.step.key, place, purpose]);
  const hex = hash("sha256", identity, "hex");
  // Version 8 is the one for UUIDs that are made in a way of one's own.
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-a${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}
