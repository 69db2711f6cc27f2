import { createHash } from "node:crypto";
import { itemToJson } from "../domain/reject.ts";
import type { StepScope } from "../domain/scope.ts";
import { BatchError, InputChangedError, JobDefinitionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { holdsTolerated, tolerateValue } from "../secrets/references.ts";
import { decode, encode } from "../values/codec.ts";
import { checkKeys } from "../values/option-checks.ts";
import { BatchBuilder, Unreadable, type Batch, type ItemReader, type OpenReader } from "./item-reader.ts";

export interface FetchedPage<Item, Cursor> {
  readonly items: readonly (Item | Unreadable)[];
  /** The cursor of the next page. Null, undefined or an empty string says that this is the last. */
  readonly next: Cursor | null | undefined;
}

/** Fetches the page at `cursor`, or the first page if there is none. */
export type FetchPage<Item, Cursor> = (
  cursor: Cursor | undefined,
  scope: StepScope,
) => Awaitable<FetchedPage<Item, Cursor>>;

export interface PagedReaderOptions<Item> {
  /** Names the service in errors and rejects. Default `"pages"`. */
  readonly source?: string;
  /** What identifies an item. A restart then compares only ids, and idempotency keys are made from them. */
  readonly id?: (item: Item) => string | number | bigint;
}

interface PagePosition<Cursor> {
  /** The cursor of the current page, or null after the last one. */
  readonly cursor: Cursor | undefined | null;
  /** How many of that page's items have been handed over, and their hash. */
  readonly taken: number;
  readonly hash: string;
  /** How many items the pages before it held. */
  readonly before: number;
}

/**
 * Reads a service page by page. A restart fetches the page that it was in again, and passes over the items that have
 * committed. It is refused if that page no longer starts with them. A cursor is anything that a context can keep.
 */
export function pagedReader<Item, Cursor = string>(
  fetchPage: FetchPage<Item, Cursor>,
  options: PagedReaderOptions<NoInfer<Item>> = {},
): ItemReader<Item> {
  checkKeys(options, ["source", "id"], "pagedReader");
  const reader: ItemReader<Item, PagePosition<Cursor>> = {
    kind: "pages",
    ...(options.source !== undefined && { source: options.source }),
    open: (position = { cursor: undefined, taken: 0, hash: "", before: 0 }, scope) =>
      openPages((cursor) => fetchPage(cursor, scope), options, position),
  };
  return reader;
}

function openPages<Item, Cursor>(
  fetchPage: (cursor: Cursor | undefined) => Awaitable<FetchedPage<Item, Cursor>>,
  { source = "pages", id: identify }: PagedReaderOptions<Item>,
  position: PagePosition<Cursor>,
): OpenReader<Item, PagePosition<Cursor>> {
  let current: FetchedPage<Item, Cursor> | undefined;
  let takenHash = createHash("sha256");
  /** Brent's cycle detection: an earlier cursor, replaced at each power of two, which a cycle of any length comes back to. */
  let earlierCursor: string | undefined;
  let fetches = 0;
  // A step that an earlier release began can only go on with the kind of cursor that it has stored.
  const storesCursorsAsTheyAre = holdsTolerated(position.cursor, encode(position.cursor));

  async function read(limit: number): Promise<Batch<Item> | null> {
    const { cursor, taken, before } = position;
    if (cursor === null) return null;
    const { items, next } = (current ??= await fetchChecked(cursor));
    const batch = new BatchBuilder<Item>(limit);
    for (let at = taken; at < items.length && !batch.isFull; at++) batch.add(items[at] as Item | Unreadable);
    const { records, bytes } = batch;
    const ids = identify && records.map((record) => idOf(record));
    if (taken + records.length < items.length) {
      position = { cursor, taken: taken + records.length, hash: hashAfter(records), before };
    } else {
      const following = next === "" ? null : (next ?? null);
      position = { cursor: following, taken: 0, hash: "", before: before + items.length };
      current = undefined;
    }
    return { records, bytes, origin: (index) => ({ source, line: before + taken + index + 1, id: ids?.[index] }) };
  }

  async function fetchChecked(cursor: Cursor | undefined): Promise<FetchedPage<Item, Cursor>> {
    // It is encoded first, because fetchPage may change a cursor that is an object.
    const asked = encode(cursor);
    const page = await fetchPage(decode(asked) as Cursor | undefined);
    // A page without `next` would end the step after its first page, and nothing would show that the rest is missing.
    if (!Array.isArray(page?.items) || !("next" in page)) {
      throw new JobDefinitionError("fetchPage must return { items, next }, with next: null for the last page.");
    }
    const next = page.next === null || page.next === undefined ? undefined : encode(page.next);
    if (next !== undefined && (next === asked || next === earlierCursor)) {
      throw new BatchError(
        "CURSOR_REPEATED",
        `${source} leads to a page that has been read, and would never end. Return next: null for the last page.`,
      );
    }
    if (next !== undefined && storesCursorsAsTheyAre) tolerateValue(page.next, next);
    if (Number.isInteger(Math.log2(++fetches))) earlierCursor = asked;

    const { taken, hash } = position;
    takenHash = createHash("sha256");
    if (taken === 0 || hashAfter(page.items.slice(0, taken)) === hash) return page;
    throw new InputChangedError(
      `A page of ${source} no longer starts with the ${taken} items that were committed from it. If only their ` +
        "fields can change, give pagedReader an id function from the start. Run the job anew with a different " +
        "identifying parameter.",
    );
  }

  function hashAfter(records: readonly (Item | Unreadable)[]): string {
    for (const record of records) takenHash.update(`${idOf(record) ?? itemToJson(record)}\n`);
    return takenHash.copy().digest("base64").slice(0, 22);
  }

  function idOf(record: Item | Unreadable): string | undefined {
    if (!identify || record instanceof Unreadable) return undefined;
    const id = identify(record);
    if (["string", "number", "bigint"].includes(typeof id)) return String(id);
    throw new JobDefinitionError(`The id function of ${source} must return a string or a number for each item.`);
  }

  return { read, position: () => position };
}
