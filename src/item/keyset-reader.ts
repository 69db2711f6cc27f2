import type { StepScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { checkKeys } from "../values/option-checks.ts";
import { BatchBuilder, type ItemReader } from "./item-reader.ts";

type Key = string | number | bigint;

/** Fetches at most `limit` items in ascending order of their keys, from the first whose key is greater than `after`. */
export type FetchAfter<Item, K> = (after: K | undefined, limit: number, scope: StepScope) => Awaitable<readonly Item[]>;

export interface KeysetReaderOptions<Item, K> {
  /** An item's unique key, which must not change. */
  readonly key: (item: Item) => K;
  /** Names the source in errors and rejects. Default `"keyset"`. */
  readonly source?: string;
}

/** Reads an ORM's entities, or anything else that can be fetched in order of a key. A restart goes on after the last key. */
export function keysetReader<Item, K extends Key = number>(
  fetchAfter: FetchAfter<Item, K>,
  options: KeysetReaderOptions<Item, NoInfer<K>>,
): ItemReader<Item> {
  checkKeys(options, ["key", "source"], "keysetReader");
  const { key, source = "keyset" } = options ?? {};
  if (typeof fetchAfter !== "function" || typeof key !== "function") {
    throw new JobDefinitionError("keysetReader takes a function that fetches, and { key: (item) => item.id }.");
  }
  const reader: ItemReader<Item, { readonly after?: K }> = {
    kind: "keyset",
    open({ after } = {}, scope) {
      let keys: K[] = [];
      return {
        async read(limit) {
          const items = await fetchAfter(after, limit, scope);
          if (!Array.isArray(items)) throw new JobDefinitionError(`The function of ${source} must return a list.`);
          if (items.length === 0) return null;
          const batch = new BatchBuilder<Item>(limit);
          for (let at = 0; at < items.length && !batch.isFull; at++) batch.add(items[at] as Item);
          const own = (items as Item[]).map((item) => key(item));
          checkOrder(after, own, source);
          keys = own.slice(0, batch.records.length);
          after = keys.at(-1);
          return { records: batch.records, bytes: batch.bytes, origin: (at) => ({ source, id: String(own[at]) }) };
        },
        position: () => (after === undefined ? {} : { after }),
        positionWithin: (count) => ({ after: keys[count - 1] as K }),
      };
    },
  };
  return reader;
}

/** Texts are in the order of the database's collation, which is not known here. */
function checkOrder(after: Key | undefined, keys: readonly Key[], source: string): void {
  const seen = new Set([after]);
  let previous = after;
  for (const key of keys) {
    if (typeof key !== "string" && typeof key !== "bigint" && !Number.isSafeInteger(key)) {
      throw new JobDefinitionError(`The key of each item of ${source} must be a string, a safe integer or a bigint.`);
    }
    if (seen.has(key) || (typeof key !== "string" && previous !== undefined && key <= (previous as typeof key))) {
      throw new JobDefinitionError(
        `The keys of ${source} repeat or go backwards, so items would be lost or read twice. ` +
          "Order by a unique key, and fetch only the keys that are greater than the one given.",
      );
    }
    seen.add((previous = key));
  }
}
