import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { idempotencyKey, job, pagedReader, step, type PagedReaderOptions } from "batchwright";
import { checkReader } from "batchwright/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { failureOf, insertItems, range, testBatch } from "../support/batch.ts";

interface Ticket {
  n: number;
  views?: number;
}

/** Serves pages of the given sizes under opaque cursors. */
async function ticketService(sizes: readonly number[]) {
  let count = 0;
  const pages: Ticket[][] = sizes.map((size) => range(1, size).map(() => ({ n: ++count })));
  const asked: number[] = [];
  const outages = new Set<number>();
  const server = createServer((request, response) => {
    const index = Number(request.url?.split("page-")[1] ?? 0);
    asked.push(index);
    response.statusCode = outages.delete(index) ? 503 : 200;
    response.end(JSON.stringify({ items: pages[index], next: pages[index + 1] ? `page-${index + 1}` : null }));
  });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const reader = (options?: PagedReaderOptions<Ticket>) =>
    pagedReader(async (cursor: string | undefined, { signal }) => {
      const response = await fetch(`${url}/tickets?cursor=${cursor ?? ""}`, { signal });
      if (!response.ok) throw new Error(`The service answered ${response.status}.`);
      return (await response.json()) as { items: Ticket[]; next: string | null };
    }, options);
  return { pages, asked, outages, reader };
}

async function setUp(sizes: readonly number[], options?: PagedReaderOptions<Ticket>) {
  const [batch, service] = [await testBatch("sqlite"), await ticketService(sizes)];
  const keys: [number, string][] = [];
  const run = (failAt?: number) => {
    const load = step("load", { chunkSize: 4, retry: { attempts: 2, backoff: "1ms" } })
      .read(service.reader(options))
      .process((ticket, scope) => {
        keys.push([ticket.n, idempotencyKey(scope, ticket)]);
        if (ticket.n === failAt) throw new Error("Down.");
        return ticket.n;
      })
      .write(insertItems);
    return batch.launcher.run(job("tickets", { steps: [load] }));
  };
  return { ...batch, ...service, run, keys };
}

describe("pagedReader", () => {
  it("passes the readers' suite, with empty pages among the others", async () => {
    const { reader, pages } = await ticketService([0, 3, 0, 1, 2, 0]);
    await expect(checkReader({ reader: () => reader(), expected: pages.flat() })).resolves.toBeUndefined();
  });

  it("resumes in the middle of a page, and fetches no earlier one", async () => {
    const { run, items, asked } = await setUp([10, 10, 10]);
    await failureOf(run(13));
    expect(await items()).toEqual(range(1, 12));
    asked.length = 0;
    await run();
    expect([await items(), asked]).toEqual([range(1, 30), [1, 2]]);
  });

  it("fetches a page again under the step's retry", async () => {
    const { run, items, asked, outages } = await setUp([5, 5, 5]);
    outages.add(1);
    await run();
    expect([await items(), asked]).toEqual([range(1, 15), [0, 1, 1, 2]]);
  });

  it.each([undefined, { id: ({ n }: Ticket) => n }])("refuses a page that has shifted (%o)", async (options) => {
    const { run, items, pages } = await setUp([10, 10], options);
    await failureOf(run(13));
    pages[1]?.shift();
    expect((await failureOf(run())).cause).toMatchObject({ code: "INPUT_CHANGED" });
    expect(await items()).toEqual(range(1, 12));
  });

  it("goes by ids where it has them, for the restart and for idempotency keys", async () => {
    const { run, items, pages, keys } = await setUp([10], { id: ({ n }) => n });
    await failureOf(run(7));
    pages[0] = [1, 2, 3, 4, 6, 7, 8].map((n) => ({ n, views: 1 }));
    await run();
    expect(await items()).toEqual([1, 2, 3, 4, 6, 7, 8]);
    expect([new Set(keys.map(([, key]) => key)).size, new Set(keys.map(String)).size]).toEqual([8, 8]);
  });

  it.each([
    ["the same cursor again", () => ({ items: [1], next: 1 }), "would never end"],
    ["a circle of cursors", (cursor = 0) => ({ items: [], next: (cursor % 7) + 1 }), "would never end"],
    ["a page without next", () => ({ items: [1], nextCursor: 2 }), "must return { items, next }"],
  ])("refuses %s", async (_name, fetchPage, message) => {
    const { launcher } = await testBatch("sqlite");
    const load = step("load")
      .read(pagedReader<number, number>(fetchPage as never))
      .write(insertItems);
    expect((await failureOf(launcher.run(job("tickets", { steps: [load] })))).message).toContain(message);
  });
});
