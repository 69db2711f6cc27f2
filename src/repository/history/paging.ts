import type { Page, PageRequest } from "./job-explorer.ts";

/** The items of all the pages of one of the explorer's lists, fetched as they are needed. */
export async function* everyItem<Item, Cursor = number>(
  fetch: (request: PageRequest<Cursor>) => Promise<Page<Item, Cursor>>,
): AsyncGenerator<Item> {
  let cursor: Cursor | undefined;
  do {
    const page = await fetch({ cursor, limit: 1000 });
    yield* page.items;
    cursor = page.next;
  } while (cursor !== undefined);
}
