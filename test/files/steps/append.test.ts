import { iterableReader, step } from "batchwright";
import { csvReader, csvWriter, field, jsonLinesReader, matchReader, verbatim } from "batchwright/files";
import { describe, expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { fileWith, readAll, scopeOf } from "../drive.ts";
import { failAfter, testSteps } from "./run-steps.ts";

const by = [{ number: "id" }];

const appending = (left, right, options = {}) =>
  matchReader({ left: csvReader(fileWith(left)), right: csvReader(fileWith(right)), by, append: ["paid"], ...options });

describe("a match that appends", () => {
  const [left, right] = ["id,n\n1,a\n1,b\n2,c\n4,d\n,e\n", "id,paid\n1,10\n3,30\n4,40\n4,41\n,50\n"];
  const ones = ["a", "b"].map((n) => ({ id: "1", n, paid: "10" }));
  const twice = { error: expect.stringMatching("2 records of the right input"), line: 5, raw: "4,d" };
  const none = (line, raw) => ({ error: expect.stringMatching("No record of the right input"), line, raw });

  test.each([
    [undefined, [...ones, none(4, "2,c"), twice, none(6, ",e")]],
    ["keep", [...ones, { id: "2", n: "c", paid: null }, twice, { id: "", n: "e", paid: null }]],
    ["drop", [...ones, twice]],
  ])("gives each left item its one match (unmatched: %s)", async (unmatched, expected) => {
    expect(await readAll(appending(left, right, { unmatched }))).toEqual(expected);
  });

  test("rejects the left items that an unreadable right record may match, and none for an unreadable left one", async () => {
    const read = await readAll(appending("id,n\n1,a\nx,b\n2,c\n5,d\n8,e\n", "id,paid\n1,1\n2,2\n5,5\ny,6\n7,7\n8,8\n"));
    expect(read.map(({ n, raw }) => n ?? `not ${raw}`)).toEqual(["not x,b", "a", "c", "not y,6", "not 5,d", "e"]);
  });

  test("counts the items that it drops, across restarts", async () => {
    const left = "id,n\n1,a\n2,b\nx,c\n2,d\n3,e\n4,f\n5,g\n,h\n";
    const reader = appending(left, "id,paid\n1,1\n3,3\n5,5\n", { unmatched: "drop" });
    const scope = scopeOf();
    for (let position, batch = true; batch;) {
      const open = await reader.open(position, scope);
      batch = await open.read(1);
      position = open.position();
      await open.close();
    }
    expect(scope.context.get("droppedUnmatched")).toEqual({ "paid for in.csv": 4 });
  });

  test("keeps the keys of items that differ from the first", async () => {
    const left = jsonLinesReader(fileWith('{"id":1}\n{"n":2,"id":1}\n'));
    const reader = matchReader({ left, right: csvReader(fileWith(right)), by, append: ["paid"], unmatched: "drop" });
    expect(JSON.stringify(await readAll(reader))).toBe('[{"id":1,"paid":"10"},{"n":2,"id":1,"paid":"10"}]');
  });

  test("reads the right input to its end, for its order", async () => {
    const many = Array.from({ length: 30 }, (_, at) => `${at},1\n`).join("");
    await expect(readAll(appending("id,n\n1,a\n", `id,paid\n${many}2,1\n`))).rejects.toThrow(
      ":32: the right input is not sorted",
    );
  });

  test("ends a batch by the size of what it has passed over, which its few items keep in memory", async () => {
    const wide = "x".repeat(100_000);
    const left = iterableReader(() => range(1, 400).map((id) => ({ id, wide })));
    const right = iterableReader(() => [1, 2, 400].map((id) => ({ id, paid: 0 })));
    const open = await matchReader({ left, right, by, append: ["paid"], unmatched: "drop" }).open(undefined, scopeOf());
    const sizes = [];
    for (let batch; (batch = await open.read(1000));) sizes.push(batch.records.length);
    expect(sizes.join("")).toMatch(/^20+1$/);
  });

  test("refuses to replace a value, to append one that is not there, and options that make no sense", async () => {
    await expect(readAll(appending(left, right, { append: { paid: "n" } }))).rejects.toThrow('has "n" already');
    expect((await readAll(appending(left, right, { append: ["payed"] })))[0].error).toMatch('no "payed" to append');
    for (const append of [[], "paid", ["paid", "paid"], { paid: 1 }]) {
      expect(() => appending(left, right, { append })).toThrow("`append` must list");
    }
    expect(() => appending(left, right, { append: undefined, unmatched: "keep" })).toThrow("goes with `append`");
  });

  test.each([verbatim, csvWriter])("writes the same file across restarts (%#)", async (writer) => {
    const { run, failure, path, read } = await testSteps();
    const reader = appending(left, right, { unmatched: "keep" });
    const matching = (listeners = []) =>
      step("match", { chunkSize: 1, skip: { limit: 1 }, listeners })
        .read(reader)
        .write(writer(path("out")));
    for (let restart = 0; restart < 4; restart++) await failure(matching([failAfter("match", 1)]));
    await run(matching());
    expect(read("out")).toBe("id,n,paid\n1,a,10\n1,b,10\n2,c,\n,e,\n");
  });

  test("resumes amid a key whose later records have changed, but not one whose committed records have", async () => {
    const { run, failure, path, read, write } = await testSteps({ "in.csv": "id,n\n1,a\n1,b\n1,c\n2,d\n" });
    const sides = { left: csvReader(path("in.csv")), right: csvReader(fileWith(right)), by, append: ["paid"] };
    const matching = (listeners = [], unmatched = "reject") =>
      step("match", { chunkSize: 2, listeners })
        .read(matchReader({ ...sides, unmatched }))
        .write(verbatim(path("out")));
    await failure(matching([failAfter("match", 1)]));
    write("in.csv", "id,n\n1,b\n1,c\n1,a\n2,d\n");
    expect(await failure(matching())).toMatch("in.csv:2 or another with its key has changed");
    write("in.csv", "id,n\n1,a\n1,b\n1,x\n1,c\n2,d\n");
    expect(await failure(matching())).toMatch('set `unmatched` to "keep"');
    await run(matching([], "keep"));
    expect(read("out")).toBe("id,n,paid\n1,a,10\n1,b,10\n1,x,10\n1,c,10\n2,d,\n");
  });

  test("to verbatim() may follow another, and refuses a title that is taken and a file that is no CSV", async () => {
    const { run, failure, path, read } = await testSteps();
    const right = csvReader(fileWith("id,paid\n1,10\n"));
    const left = csvReader(fileWith('id,n,\n"1",a\n1,b,\n'), { fields: { id: field.integer() } });
    const onto = (left, name) => matchReader({ left, right, by, append: { paid: name } });
    const copy = (name, reader) =>
      step(name)
        .read(reader)
        .write(verbatim(path("out")));
    expect(await failure(copy("a", onto(left, "n")))).toMatch('has "n" already');
    expect(await failure(copy("b", onto(jsonLinesReader(fileWith('{"id":1}')), "n")))).toMatch("only to CSV");
    await run(copy("c", onto(onto(left, "x"), "y")));
    expect(read("out")).toBe('id,n,,x,y\n"1",a,,10,10\n1,b,,10,10\n');
  });
});
