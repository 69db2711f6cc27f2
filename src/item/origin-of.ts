import type { RecordPlace, StepScope } from "../domain/scope.ts";
import { JobDefinitionError, type Origin } from "../errors/errors.ts";
import { findByItem, type ItemList } from "./idempotency-key.ts";

/** What `scope.originOf` gives. The rest of an origin holds the record's content, which may be sensitive. */
export function recordPlaceOf(origin: Origin | undefined): RecordPlace | undefined {
  return origin && { source: origin.source, line: origin.line };
}

/** `originOf` for a call with several items. `list` notes each with the index for which `placeAt` is then asked. */
export function originsByItem(
  list: ItemList<number>,
  placeAt: (index: number) => RecordPlace | undefined,
): StepScope["originOf"] {
  const indexOf = findByItem("originOf", list);
  const inOrder = (): (RecordPlace | undefined)[] => {
    const places: (RecordPlace | undefined)[] = [];
    list((_, index) => places.push(placeAt(index)));
    return places;
  };
  return Object.assign((item: unknown) => placeAt(indexOf(item)), { inOrder });
}

/** The origin of each item of a call whose scope was made with {@link originsByItem}. Equal items are told apart. */
export function originsInOrder({ originOf }: StepScope): (RecordPlace | undefined)[] {
  return (Reflect.get(originOf, "inOrder") as () => (RecordPlace | undefined)[])();
}

/** `originOf` for a call that is given no items. */
export function noOrigins(): never {
  throw new JobDefinitionError("originOf needs the scope that a processor or a writer was given with the item.");
}
