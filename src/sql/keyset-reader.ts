import type { StepScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { BatchBuilder, type ItemReader } from "../item/item-reader.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { KeysetWatch, WatchedKeyset } from "./reading/keyset-watch.ts";

type Key = string | number | bigint;

/** Fetches at most `limit` items in ascending order of their keys, from the first whose key is greater than `after`. */
export type FetchAfter<Item, K> = (after: K | undefined, limit: number, scope: StepScope) => Awaitable<readonly Item[]>;

export interface KeysetReaderOptions<Item, K> {
  /** An item's unique key. */
  readonly key: (item: Item) => K;
  /** Names the source in errors and rejects. Default `"keyset"`. */
  readonly source?: string;
  /** The tables of the step's database that the items come from, or none for a service. A transactional pool shows them by itself. */
  readonly tables?: readonly string[];
}

/** How many items a scan for the keys asks for. They are whole entities, which may be large. */
const SCAN_SIZE = 200;

/** Reads an ORM's entities, or anything else that can be fetched in order of a key. A restart goes on after the last key. */
export function keysetReader<Item, K extends Key = number>(
  fetchAfter: FetchAfter<Item, K>,
  options: KeysetReaderOptions<Item, NoInfer<K>>,
): ItemReader<Item> {
  checkKeys(options, ["key", "source", "tables"], "keysetReader");
  const { key, source = "keyset", tables } = options ?? {};
  if (typeof fetchAfter !== "function" || typeof key !== "function" || !Array.isArray(tables ?? [])) {
    throw new JobDefinitionError(
      "keysetReader takes a function that fetches, and { key: (item) => item.id }, perhaps with a list of tables.",
    );
  }

  /** The items after the last of the keys `before`, none of which may come again. */
  async function pageAfter(before: readonly K[], limit: number, scope: StepScope): Promise<Page<Item, K>> {
    const items = await fetchAfter(before.at(-1), limit, scope);
    if (!Array.isArray(items)) throw new JobDefinitionError(`The function of ${source} must return a list.`);
    const keys = (items as Item[]).map((item) => key(item));
    checkOrder(before, keys, source);
    return { items, keys };
  }

  const keyset: WatchedKeyset = {
    source,
    tables,
    async *keys(scope) {
      for (let keys: K[] = []; ({ keys } = await pageAfter(keys, SCAN_SIZE, scope)).keys.length > 0;) {
        scope.signal.throwIfAborted();
        yield keys.map(String);
      }
    },
  };
  const watch = async (scope: StepScope): Promise<KeysetWatch> =>
    (await import("./reading/keyset-watch.ts")).watchKeyset(keyset, scope);

  const reader: ItemReader<Item, { readonly after?: K }> = {
    kind: "keyset",
    async prepare(scope) {
      await watch(scope);
    },
    async open({ after } = {}, scope) {
      const watched = await watch(scope);
      /** The keys that the last fetch has moved past, and those of them that were given out. */
      let passed: K[] = after === undefined ? [] : [after];
      let given: K[] = [];

      async function nextPage(limit: number): Promise<Page<Item, K>> {
        // One more than is needed shows a key that repeats across the end of the page, whose second item would be lost.
        const page = await watched.observe(() => pageAfter(passed, limit + 1, scope));
        // Only the source knows the order of texts. If they are in none, it gives some again, and nothing has committed yet.
        if (passed.length === 0 && typeof page.keys[1] === "string") await pageAfter(page.keys, limit + 1, scope);
        return page;
      }

      return {
        async read(limit) {
          const batch = new BatchBuilder<Item>(limit);
          const own: K[] = [];
          while (own.length === 0) {
            const { items, keys } = await nextPage(limit);
            if (items.length === 0) return null;
            const isOld = await watched.wereThere(keys.map(String));
            let at = 0;
            for (; at < items.length && !batch.isFull; at++) {
              if (isOld?.[at] === false) continue;
              batch.add(items[at] as Item);
              own.push(keys[at] as K);
            }
            passed = keys.slice(0, at);
          }
          given = own;
          return { records: batch.records, bytes: batch.bytes, origin: (at) => ({ source, id: String(own[at]) }) };
        },
        position: () => (passed.length === 0 ? {} : { after: passed.at(-1) as K }),
        positionWithin: (count) => ({ after: given[count - 1] as K }),
      };
    },
  };
  return reader;
}

interface Page<Item, K> {
  readonly items: readonly Item[];
  readonly keys: K[];
}

/** Texts are in the order of the database's collation, which is not known here. */
function checkOrder(before: readonly Key[], keys: readonly Key[], source: string): void {
  const seen = new Set(before);
  let previous = before.at(-1);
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
