import { iterableReader, pagedReader, sequenceReader, Unreadable, type ItemReader } from "batchwright";
import {
  csvReader,
  field,
  fixedWidthReader,
  jsonLinesReader,
  jsonReader,
  matchReader,
  mergeReader,
  parquetReader,
  parquetWriter,
  xlsxReader,
  xlsxWriter,
  xmlReader,
} from "batchwright/files";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { MAX_BATCH_BYTES, sizeOf } from "../../src/item/item-reader.ts";
import { groupReader } from "../../src/item/group-reader.ts";
import { range } from "../support/batch.ts";
import { testProject } from "../support/processes.ts";
import { directory, fileWith, scopeOf, writeAll } from "./drive.ts";

/** Near the most that a cell of a workbook holds. */
const LARGE = 32_000;

/** Short records, and then 32 MB of long ones. */
const items = range(1, 1200).map((id) => ({ id, body: id <= 200 ? "x" : String(id).padEnd(LARGE, "x") }));
type Item = (typeof items)[number];

const fields = { id: field.integer(), body: field.text() };
const by = [{ number: "id" }] as const;
const text = (line: (item: Item) => string, before = "", after = "") =>
  fileWith(before + items.map(line).join("\n") + after);
const csv = () => text(({ id, body }) => `${id},${body}`, "id,body\n");
const iterable = (some = items) => iterableReader(() => some);

async function written(name: string, writerOf: (path: string) => unknown) {
  const path = join(directory(), name);
  await writeAll(writerOf(path), [items]);
  return path;
}

const READERS: Record<string, () => ItemReader<unknown> | Promise<ItemReader<unknown>>> = {
  iterable,
  "async iterable": () =>
    iterableReader(async function* () {
      yield* items;
    }),
  pages: () => pagedReader(() => ({ items, next: null })),
  sequence: () => sequenceReader([iterable(items.slice(0, 50)), iterable(items.slice(50))]),
  csv: () => csvReader(csv(), { fields }),
  "csv with a schema": () => csvReader([csv()], { fields, schema: z.object({ id: z.number(), body: z.string() }) }),
  "fixed width": () =>
    fixedWidthReader(
      text(({ id, body }) => String(id).padStart(4) + body.padEnd(LARGE)),
      { fields: { id: field.integer({ width: 4 }), body: field.text({ width: LARGE }) } },
    ),
  "JSON lines": () => jsonLinesReader(text((item) => JSON.stringify(item))),
  JSON: () => jsonReader(fileWith(JSON.stringify(items))),
  XML: () =>
    xmlReader(
      text(({ id, body }) => `<r><id>${id}</id><body>${body}</body></r>`, "<all>", "</all>"),
      { element: "r" },
    ),
  xlsx: async () => xlsxReader(await written("in.xlsx", xlsxWriter), { fields, maxExpansion: 10_000 }),
  Parquet: async () => parquetReader(await written("in.parquet", parquetWriter)),
  merge: () =>
    mergeReader(
      [0, 1].map((odd) => iterable(items.filter(({ id }) => id % 2 === odd))),
      { by },
    ),
  match: () => matchReader({ left: iterable(), right: iterable([]), by }),
  groups: () => groupReader(csvReader(csv(), { fields }), ({ id }) => id >> 2, false),
};

test.for(Object.keys(READERS))("a batch of %s ends at its size, and says what that is", async (name) => {
  const open = await (await READERS[name]!()).open(undefined, scopeOf());
  const ids: number[] = [];
  let [size, reported] = [0, 0];
  for (let batch; (batch = await open.read(10_000));) {
    const found: Item[] = batch.records.flatMap((record) => record.left ?? record);
    const bytes = found.reduce((sum, { body }) => sum + body.length, 0);
    expect(bytes).toBeLessThan(1.3 * MAX_BATCH_BYTES);
    ids.push(...found.map(({ id }) => Number(id)));
    [size, reported] = [size + bytes, reported + (batch.bytes ?? NaN)];
  }
  await open.close?.();

  expect(ids).toEqual(range(1, 1200));
  expect(reported / size).toBeGreaterThan(0.9);
  expect(reported / size).toBeLessThan(1.3);
});

test("short records count for what they take as objects, not as text", async () => {
  const open = await csvReader(fileWith(`a,b,c\n${"1,2,3\n".repeat(500_000)}`)).open(undefined, scopeOf());
  const batch = await open.read(1_000_000);
  await open.close?.();

  expect(batch?.records.length).toBeLessThan(150_000);
  expect(batch?.bytes).toBeGreaterThanOrEqual(MAX_BATCH_BYTES);
});

test("a group that would fill the heap is refused by name", async () => {
  const project = testProject(
    {
      "job.js": `
        import { iterableReader, job, step } from "batchwright";
        function* pages() { for (;;) yield { site: 1, body: Buffer.alloc(100_000, "x").toString() }; }
        export default job("j", { steps: [step("s").read(iterableReader(pages)).groupBy(({ site }) => site).write(() => {})] });`,
    },
    { NODE_OPTIONS: "--max-old-space-size=200" },
  );

  const { code, stderr } = await project.cli("run job.js");

  expect(stderr).toMatch(/iterable:\d+: the group with this record's key takes more than \d+ MiB/);
  expect(code).toBe(1);
});

describe("the size of a record", () => {
  const MB = 1_000_000;
  const body = "x".repeat(MB);
  class Document {
    readonly body = body;
  }

  test.for<[string, () => unknown]>([
    ["nested values", () => ({ a: [{ b: new Map([[1, new Set([body])]]) }] })],
    ["bytes", () => ({ body: Buffer.alloc(MB) })],
    ["an instance", () => new Document()],
    ["an object with no prototype", () => Object.assign(Object.create(null), { body })],
    ["an unreadable record", () => new Unreadable(Object.assign(new Error("No."), { origin: { raw: body } }))],
    [
      "a list that is deeper than the stack",
      () => ({ body, list: range(1, 100_000).reduce((next) => ({ next }), {}) }),
    ],
    [
      "a getter that throws",
      () => Object.defineProperty({ body }, "more", { enumerable: true, get: () => expect.unreachable() }),
    ],
  ])("counts %s", ([, make]) => expect(sizeOf(make()) / MB).toBeCloseTo(1, 1));

  test("ends for a cycle", () => {
    const parent = { body, children: [] as object[] };
    parent.children.push(...range(1, 1000).map(() => ({ parent })));
    expect(sizeOf(parent)).toSatisfy((size: number) => size > MB && size < 3 * MB);
  });

  test("counts a large object that records share only with the first of them", () => {
    const rates = { body };
    const [first, second] = [{ rates }, { rates }];
    expect([first, second, first].map((record) => Math.round(sizeOf(record) / MB))).toEqual([1, 0, 1]);
  });

  test("calls no getter of an instance", () => {
    let calls = 0;
    sizeOf(Object.defineProperty(new Document(), "author", { enumerable: true, get: () => calls++ }));
    expect(calls).toBe(0);
  });
});
