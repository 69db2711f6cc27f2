import { iterableReader, step } from "batchwright";
import { csvReader, csvWriter, field, matchReader, mergeReader } from "batchwright/files";
import { sql, tableReader } from "batchwright/sql";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { onEachDatabase } from "../../support/databases.ts";
import { readSome } from "../drive.ts";
import { failAfter, testSteps } from "./run-steps.ts";

const by = [{ number: "k" }];

/** Sorted inputs with long runs of equal keys, which straddle the batches in which they are read. */
const input = (side) =>
  fc
    .array(fc.tuple(fc.nat(12), fc.constantFrom(1, 1, 2, 150, 300)), { maxLength: 6 })
    .map((runs) => runs.flatMap(([k, count]) => Array(count).fill(k)).sort((a, b) => a - b))
    .map((keys) => keys.map((k, at) => ({ k, id: `${side}${at}` })));

const readerOf = (items) => iterableReader(() => items);

async function readInTurns(reader, count) {
  const all = [];
  for (let position, records; ({ records, position } = await readSome(reader, position, count)).records.length > 0;) {
    all.push(...records);
  }
  return all;
}

test("a merge is a stable sort of its inputs, wherever it is restarted", () =>
  fc.assert(
    fc.asyncProperty(
      fc.tuple(input("a"), input("b"), input("c")),
      fc.integer({ min: 60, max: 400 }),
      async (inputs, n) => {
        const merged = await readInTurns(mergeReader(inputs.map(readerOf), { by }), n);
        expect(merged).toEqual(inputs.flat().sort((a, b) => a.k - b.k));
      },
    ),
    { seed: 1, numRuns: 40 },
  ));

test("a match gives each key once, with all its items, wherever it is restarted", () =>
  fc.assert(
    fc.asyncProperty(input("l"), input("r"), fc.integer({ min: 1, max: 3 }), async (left, right, n) => {
      const expected = range(0, 12)
        .map((key) => ({ left: left.filter(({ k }) => k === key), right: right.filter(({ k }) => k === key) }))
        .filter((match) => match.left.length + match.right.length > 0)
        .map((match) => ({ kind: !match.left.length ? "right" : !match.right.length ? "left" : "both", ...match }));
      expect(await readInTurns(matchReader({ left: readerOf(left), right: readerOf(right), by }), n)).toEqual(expected);
    }),
    { seed: 2, numRuns: 60 },
  ));

test("a match compares keys of other names and types by their value", async () => {
  const [left, right] = [readerOf([{ id: 7n }]), readerOf([{ account: "007.0" }])];
  const keys = { left: [{ number: "id" }], right: [{ number: "account" }] };
  expect(await readInTurns(matchReader({ left, right, by: keys }), 9)).toMatchObject([{ kind: "both" }]);
  expect(() => matchReader({ left, right, by: { ...keys, right: [{ text: "account" }] } })).toThrow(
    "cannot compare the keys (number) with the keys (text)",
  );
});

test("a match refuses a key with more records than it can hold", async () => {
  const right = readerOf(Array(1_000_001).fill({ k: 1 }));
  await expect(readInTurns(matchReader({ left: readerOf([]), right, by }), 1)).rejects.toThrow("limit of 1000000");
});

describe.each([
  ["a merge", (a, b) => mergeReader([a, b], { by }), (item) => item, "input 2"],
  [
    "a match",
    (left, right) => matchReader({ left, right, by }),
    ({ left, right }) => left[0] ?? right[0],
    "the right input",
  ],
])("%s", (_, combine, pick, name) => {
  async function setUp(second) {
    const steps = await testSteps({ "a.csv": "k\n1\n5\n9\n", "b.csv": second });
    const reader = combine(
      ...["a.csv", "b.csv"].map((file) => csvReader(steps.path(file), { fields: { k: field.integer() } })),
    );
    const combining = (options = {}) =>
      step("combine", { chunkSize: 1, ...options })
        .read(reader)
        .process(pick)
        .write(csvWriter(steps.path("out.csv")));
    return { ...steps, combining };
  }

  test("names the line that is out of order, each time, and goes on once that is mended", async () => {
    const { run, failure, combining, write, read } = await setUp("k\n2\n4\n6\n3\n");
    const message = new RegExp(`b\\.csv:5: ${name} is not sorted by number "k"`);
    expect(await failure(combining({ skip: { limit: 10 } }))).toMatch(message);
    expect(await failure(combining())).toMatch(message);
    write("b.csv", "k\n2\n4\n6\n7\n");
    await run(combining());
    expect(read("out.csv")).toBe("k\n1\n2\n4\n5\n6\n7\n9\n");
  });

  test("refuses to resume when a record that it has handed over has changed", async () => {
    const { failure, combining, write } = await setUp("k\n2\n4\n6\n");
    await failure(combining({ listeners: [failAfter("combine", 3)] }));
    write("b.csv", "k\n3\n4\n6\n");
    expect(await failure(combining())).toMatch(/b\.csv:3 or a line near it has changed/);
  });

  test("tells a second launch which input has changed", async () => {
    const { run, combining, write, path } = await setUp("k\n2\n");
    await run(combining());
    await expect(run(combining())).rejects.not.toThrow("b.csv");
    write("b.csv", "k\n3\n");
    await expect(run(combining())).rejects.toThrow(path("b.csv"));
  });
});

onEachDatabase("a match", (dialect) => {
  test("resumes although the step adds, changes and removes rows of the table that it reads", async () => {
    const { run, failure, query } = await testSteps({}, dialect);
    await query("create table master (k integer primary key, hits integer, status text)");
    await query(
      `insert into master values ${range(1, 20)
        .map((n) => `(${2 * n}, 0, 'NEW')`)
        .join()}`,
    );
    const left = tableReader("master", { key: ["k"], where: sql`status = 'NEW'` });
    const right = readerOf(range(1, 13).map((n) => ({ k: 3 * n })));
    const updating = (listeners) =>
      step("update", { chunkSize: 2, listeners })
        .read(matchReader({ left, right, by }))
        .write(async (matches, { tx }) => {
          for (const { kind, left, right } of matches) {
            const { k } = left[0] ?? right[0];
            if (kind === "right") await tx.sql`insert into master values (${k}, 1, 'NEW')`;
            else if (kind === "left") await tx.sql`delete from master where k = ${k}`;
            else await tx.sql`update master set hits = hits + 1, status = 'DONE' where k = ${k}`;
          }
        });
    for (let restart = 0; restart < 10; restart++) await failure(updating([failAfter("update", 1)]));
    await run(updating([]));
    expect(await query("select k, hits from master order by k")).toEqual(
      range(1, 13).map((n) => ({ k: 3 * n, hits: 1 })),
    );
  });
});
