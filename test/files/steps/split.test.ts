import { iterableReader, step } from "batchwright";
import { csvWriter, jsonLinesWriter, splitWriter } from "batchwright/files";
import { expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { failAfter, testSteps } from "./run-steps.ts";

async function setUp(values, writerOf = jsonLinesWriter) {
  const steps = await testSteps();
  const splitting = ({ maxOutputs, ...options } = {}) =>
    step("split", { chunkSize: 2, ...options })
      .read(iterableReader(() => values.map((value) => (value?.value ? value : { value }))))
      .write(splitWriter({ by: "value", to: (name) => writerOf(steps.path(`out/${name}`)), maxOutputs }));
  return { ...steps, splitting };
}

test("each value gets a file of its own inside the directory, whatever it holds", async () => {
  const names = new Map([
    ["São Paulo", "São Paulo"],
    ["2026-01-31", "2026-01-31"],
    ["..", "%2E%2E"],
    ["../up", "%2E.%2Fup"],
    ["/etc/x", "%2Fetc%2Fx"],
    ["C:\\x", "C%3A%5Cx"],
    [".hidden", "%2Ehidden"],
    ["-rf", "%2Drf"],
    ["a ", "a%20"],
    ["a%20", "a%2520"],
    ["a\0\n*{n}\u202e", "a%00%0A%2A%7Bn%7D%E2%80%AE"],
    ["nul", "%6Eul"],
    ["COM1.txt", "%43OM1.txt"],
    ["", "+empty"],
    [null, "+null"],
    ["+null", "%2Bnull"],
    ["日".repeat(500), "日".repeat(40)],
    ["日".repeat(501), `${"日".repeat(40)}+2`],
    [12.5, "12.5"],
    [true, "true"],
  ]);
  const { run, splitting, read, names: found } = await setUp([...names.keys()]);
  await run(splitting());
  expect(found()).toEqual(["out", ...[...names.values()].map((name) => `out/${name}`)].sort());
  for (const [value, name] of names) expect(JSON.parse(read(`out/${name}`))).toEqual({ value });
});

test("values that differ only in case or composition get names that no file system takes for one, across restarts", async () => {
  const values = ["paris", "é", "PARIS", "e\u0301", "Paris", "straße", "STRASSE", "paris"];
  const { run, failure, splitting, read, names } = await setUp(values);
  for (let restart = 0; restart < 3; restart++) await failure(splitting({ listeners: [failAfter("split", 1)] }));
  await run(splitting());
  expect(names("out")).toEqual(["PARIS+2", "Paris+3", "STRASSE+2", "e\u0301+2", "paris", "straße", "é"]);
  expect(read("out/paris")).toBe('{"value":"paris"}\n'.repeat(2));
});

test("one value too many fails the step, shows no file, and goes on when the limit is raised", async () => {
  const { run, failure, splitting, names } = await setUp(range(1, 5));
  expect(await failure(splitting({ maxOutputs: 4, skip: { limit: 10 } }))).toContain(
    'The value "5" needs one more output than the limit of 4',
  );
  expect(names("out").filter((name) => !name.startsWith("."))).toEqual([]);
  await run(splitting({ maxOutputs: 5 }));
  expect(names("out")).toEqual(["1", "2", "3", "4", "5"]);
  expect(() => splitting({ maxOutputs: 10_001 })).toThrow("at most 10000");
});

test("a value whose only item is skipped gets no file, and takes no name", async () => {
  const items = [{ value: "a", note: NaN }, { value: "A", note: "x" }, undefined, { value: "b", note: () => 1 }];
  const { run, splitting, names, read } = await setUp(items, csvWriter);
  const { steps } = await run(splitting({ skip: { limit: 3 } }));
  expect(steps[0]).toMatchObject({ written: 1, skipped: { write: 3 } });
  expect([names("out"), read("out/A")]).toEqual([["A"], "value,note\nA,x\n"]);
});

test("a writer of the job's for one name among files ends the overlap, and is repeated with its items as they were", async () => {
  const { run, path, read } = await testSteps();
  const events = [];
  let commits = 0;
  function afterChunk() {
    commits++;
  }
  const own = {
    open: () => ({
      async write(items, { tx }) {
        events.push(`write ${items[0].id}, tried ${items[0].tries++}, after ${commits}`);
        tx.onCommit(() => void events.push(`commit ${items[0].id}`));
        if (events.filter((event) => event.startsWith("write")).length === 1) throw new RangeError("Once.");
      },
    }),
  };
  const files = splitWriter({ by: "kind", to: (name) => (name === "own" ? own : csvWriter(path(name))) });
  const items = [0, 1, 2, 3, 4, 5].map((id) => ({ id, kind: id === 3 || id === 5 ? "own" : "file", tries: 0 }));
  await run(
    step("split", {
      chunkSize: 1,
      listeners: [{ afterChunk }],
      retry: { attempts: 2, backoff: "1ms", on: [RangeError] },
    })
      .read(iterableReader(() => items))
      .process((item) => (item.id > 3 && events.push(`process ${item.id}`), item))
      .write(files),
  );
  expect(events).toEqual([
    "write 3, tried 0, after 3",
    "write 3, tried 0, after 3",
    "commit 3",
    "process 4",
    "process 5",
    "write 5, tried 0, after 5",
    "commit 5",
  ]);
  expect(read("file")).toBe("id,kind,tries\n0,file,0\n1,file,0\n2,file,0\n4,file,0\n");
});
