import { iterableReader, job, ParseError, step, Unreadable, ValidationError, type ItemReader } from "batchwright";
import { csvReader, field, matchReader, mergeReader } from "batchwright/files";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { groupReader } from "../../src/item/group-reader.ts";
import { readFrom } from "../../src/testing/check-reader.ts";
import { failureOf, testBatch } from "../support/batch.ts";
import { fileWith, scopeOf } from "./drive.ts";

interface Line {
  readonly k: number;
  readonly id: string;
  readonly isBad: boolean;
}

/** Sorted lines, some of which cannot be read. Long runs straddle the batches in which they are read. */
const linesOf = (side: string): fc.Arbitrary<Line[]> =>
  fc.array(fc.tuple(fc.nat(12), fc.constantFrom(1, 1, 2, 15, 255), fc.nat(4)), { maxLength: 10 }).map((runs) =>
    runs
      .sort(([a], [b]) => a - b)
      .flatMap(([k, count, luck]) => (luck === 0 ? { k, isBad: true } : Array(count).fill({ k, isBad: false })))
      .map((line, at) => ({ ...line, id: `${side}${at}` })),
  );

const textOf = ({ k, id, isBad }: Line) => `${isBad ? "?" : k},${id}`;
const fields = { k: field.integer(), id: field.text() };
const csvOf = (lines: readonly Line[]) =>
  csvReader(fileWith(["k,id", ...lines.map(textOf), ""].join("\n")), { fields });
const idsOf = (items: readonly { id: string | null }[]) => items.map(({ id }) => id);

/** What a reader gives and rejects, if it is opened anew after every `count` records. */
async function readInTurns<Item>(reader: ItemReader<Item>, count: number) {
  const [items, rejected]: [Item[], string[]] = [[], []];
  for (let position; ;) {
    const reading = await readFrom(reader, position, scopeOf(), count);
    if (reading.records.length === 0) return { items, rejected };
    const origins = reading.origins();
    for (const [at, record] of reading.records.entries()) {
      if (record instanceof Unreadable) rejected.push(...(origins[at]?.raw?.split("\n") ?? []));
      else items.push(record as Item);
    }
    position = reading.position;
  }
}

/** Whether an unreadable line could have the key `k`, for all that the lines around it show. */
function mayHaveLost(lines: readonly Line[], k: number) {
  return lines.some(({ isBad }, at) => {
    const [before, after] = [lines.slice(0, at).findLast(isGood), lines.slice(at).find(isGood)];
    return isBad && (before?.k ?? -1) <= k && k <= (after?.k ?? Infinity);
  });
}

const isGood = ({ isBad }: Line) => !isBad;
const keysOf = (lines: readonly Line[]) => [...new Set(lines.filter(isGood).map(({ k }) => k))].sort((a, b) => a - b);
const withKey = (lines: readonly Line[], key: number) => idsOf(lines.filter(({ k }) => k === key));

test("groupBy gives only groups that are known to be whole, and rejects all other lines in order", () =>
  fc.assert(
    fc.asyncProperty(linesOf("a"), fc.constantFrom(1, 2, 3, 1000), async (lines, count) => {
      const whole = keysOf(lines).filter((k) => !mayHaveLost(lines, k));

      const { items, rejected } = await readInTurns(
        groupReader(csvOf(lines), ({ k }) => k, true),
        count,
      );

      expect(items.map(idsOf)).toEqual(whole.map((k) => withKey(lines, k)));
      expect(rejected).toEqual(lines.filter(({ k }) => !whole.includes(k)).map(textOf));
    }),
    { seed: 1, numRuns: 50 },
  ));

test("matchReader gives only matches that are known to be whole, and rejects all other lines", () =>
  fc.assert(
    fc.asyncProperty(linesOf("l"), linesOf("r"), fc.constantFrom(1, 2, 3, 1000), async (left, right, count) => {
      const all = [...left, ...right];
      const whole = keysOf(all).filter((k) => !mayHaveLost(left, k) && !mayHaveLost(right, k));
      const reader = matchReader({ left: csvOf(left), right: csvOf(right), by: [{ number: "k" }] });

      const { items, rejected } = await readInTurns(reader, count);

      expect(items.map((match) => [idsOf(match.left), idsOf(match.right)])).toEqual(
        whole.map((k) => [withKey(left, k), withKey(right, k)]),
      );
      expect(rejected.toSorted()).toEqual(
        all
          .filter(({ k }) => !whole.includes(k))
          .map(textOf)
          .toSorted(),
      );
    }),
    { seed: 2, numRuns: 50 },
  ));

describe("a step with groupBy", () => {
  const bad = new Unreadable(new ValidationError("No."));
  const records = [{ k: 1 }, bad, { k: 1 }, { k: 1 }, { k: 2 }];
  const grouping = (
    options: Parameters<typeof step>[1],
    reader = iterableReader(() => records),
    written: unknown[] = [],
  ) =>
    job("j", {
      steps: [
        step("sum", options)
          .read(reader)
          .groupBy(({ k }) => k)
          .write((groups) => written.push(...groups)),
      ],
    });

  test("keeps items that have no text in its rejects, whichever errors it skips", async () => {
    const { launcher, explorer } = await testBatch("sqlite");
    const written: unknown[] = [];

    const { instance } = await launcher.run(
      grouping({ skip: { limit: 3, on: [ValidationError] } }, undefined, written),
    );

    expect(written).toEqual([[{ k: 2 }]]);
    const error = "The group is rejected whole, because the unreadable record at iterable:2 may belong to it.";
    expect((await explorer.rejects(instance.id)).items).toMatchObject([
      { line: 1, raw: '{"k":1}', error },
      { line: 2, error: "No." },
      { line: 3, raw: '{"k":1}\n{"k":1}', error },
    ]);
  });

  test.for([{}, { skip: { limit: 9, on: [ParseError] } }])(
    "fails with the record's own error under %j",
    async (options) => {
      const { launcher } = await testBatch("sqlite");
      expect((await failureOf(launcher.run(grouping(options)))).cause).toBe(bad.error);
    },
  );

  test("refuses to skip an unreadable record of a merge, which may belong to any later group", async () => {
    const { launcher } = await testBatch("sqlite");
    const inputs = [
      [{ k: 1 }, bad, { k: 9 }],
      [{ k: 2 }, { k: 5 }],
    ].map((items) => iterableReader(() => items));
    const merged = mergeReader(inputs, { by: [{ number: "k" }] });

    const { cause } = await failureOf(launcher.run(grouping({ skip: { limit: 9 } }, merged)));

    expect(cause).toMatchObject({ code: "GROUP_INCOMPLETE", message: expect.stringContaining("iterable:2") });
  });
});

describe("a key", () => {
  const groupsBy = (key: unknown) =>
    readInTurns(
      groupReader(
        iterableReader(() => [1, 2]),
        () => key,
        true,
      ),
      9,
    );

  test.for([{ key: undefined }, { key: NaN }, { key: [1, undefined] }, { key: { day: new Date("") } }])(
    "is refused if it is $key",
    ({ key }) => expect(groupsBy(key)).rejects.toThrow("groupBy's key for iterable:1 is or holds undefined"),
  );

  test.for([{ key: null }, { key: 0 }, { key: ["", null] }])("may be $key", async ({ key }) =>
    expect((await groupsBy(key)).items).toEqual([[1, 2]]),
  );
});
