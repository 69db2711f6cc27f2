import { existsSync, readdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { range } from "../../support/batch.ts";
import { testProject } from "../../support/processes.ts";
import { onEachFileSystem } from "./file-systems.ts";

const PRELOAD = `--import=${new URL("signal-at-call.js", import.meta.url).href}`;

function projectOf(step, files) {
  const project = testProject({
    "job.js": `
      import { job, partitioned, step } from "batchwright";
      import { csvReader, csvWriter, fileParts, mergedOutput, moveStep, sortStep, splitWriter, verbatim } from "batchwright/files";
      export default job("job", { steps: (params) => [${step}].flat() });`,
    ...files,
  });
  const start = (args, call: number | string = 0, signal = "SIGKILL") =>
    project.start(["run", "job.js", "--ok-if-complete", ...args], {
      env: { NODE_OPTIONS: PRELOAD, AT_CALL: String(call), SIGNAL: signal },
    });
  /** The text of each file in a directory, the hidden ones too. */
  const filesIn = (directory, pattern = /./) =>
    Object.fromEntries(
      (existsSync(directory) ? readdirSync(directory) : [])
        .filter((name) => pattern.test(name))
        .map((name) => [name, readFileSync(join(directory, name), "utf8")]),
    );
  return { ...project, start, filesIn };
}

const VISIBLE = /^[^.]/;

const ROWS = range(1, 6000).map((id) => ({ id, city: ["Zürich", "Austin", "AUSTIN"][id % 3], n: (id * 7919) % 50 }));
const csv = (rows) => `id,city,n\n${rows.map((row) => `${Object.values(row).join()}\n`).join("")}`;
const rowsOf = (name) => csv(ROWS.filter(({ city }) => city === name));

const sorting = (to) => `sortStep("sort", {
  from: csvReader("in.csv"), by: [{ number: "n" }], to: ${to}(params.out + "/sorted.csv"), memory: "64KiB", chunkSize: 700 })`;
const SORTED = { "sorted.csv": csv(ROWS.toSorted((a, b) => a.n - b.n)) };

describe.each([
  ["a verbatim sort", sorting("verbatim"), SORTED],
  ["a sort of items", sorting("csvWriter"), SORTED],
  [
    "a split",
    `step("split", { chunkSize: 700 }).read(csvReader("in.csv"))
      .write(splitWriter({ by: "city", to: (name) => csvWriter(params.out + "/" + name + ".csv") }))`,
    { "Austin.csv": rowsOf("Austin"), "AUSTIN+2.csv": rowsOf("AUSTIN"), "Zürich.csv": rowsOf("Zürich") },
  ],
  [
    "a job over the parts of a file, with a merge,",
    `((parts, output) => [
      partitioned("copy", { by: parts, workers: 2, step: (part) =>
        step("part", { chunkSize: 400 }).read(parts.reader(part)).write(output.part) }),
      output.merge("merge"),
    ])(fileParts(csvReader("in.csv"), { parts: 4 }), mergedOutput(csvWriter(params.out + "/copy.csv")))`,
    { "copy.csv": csv(ROWS) },
  ],
])("%s", (_, step, expected) => {
  test("that is killed again and again shows only whole files, and ends as an uninterrupted one", async () => {
    const { start, filesIn, path } = projectOf(step, { "in.csv": csv(ROWS) });
    // Each run gets one call further than the last, so the kills fall on every kind of call, and the job does end.
    let call = 1;
    for (; (await start(["out=out"], call).ended).signal === "SIGKILL"; call++) {
      expect(expected).toMatchObject(filesIn(path("out"), VISIBLE));
    }
    expect(call).toBeGreaterThan(10);
    expect(filesIn(path("out"))).toEqual(expected);
  });

  test.each([14, 45])("that is frozen at call %i and taken over does no harm when it wakes", async (call) => {
    const { start, filesIn, path } = projectOf(step, { "in.csv": csv(ROWS) });
    const args = ["out=out", "--lease", "400ms"];
    const frozen = start(args, call, "SIGSTOP");
    await frozen.printed(/Sending SIGSTOP/);
    expect(await start(args, 25).ended).toMatchObject({ signal: "SIGKILL" });
    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    expect(await start(args).ended).toMatchObject({ code: 0 });
    expect(filesIn(path("out"))).toEqual(expected);
  });
});

onEachFileSystem("a move", (makeDirectory) => {
  test("that is killed before any one of its calls loses nothing, and is completed by the same command", async () => {
    const { start, filesIn, path, write } = projectOf(`moveStep("move", { from: "in/a.csv", to: params.to })`);
    const expected = { "a.csv": csv(ROWS) };
    let call = 1;
    for (; ; call++) {
      const archive = makeDirectory();
      write("in/a.csv", expected["a.csv"]);
      if ((await start([`to=${archive}`], call).ended).signal !== "SIGKILL") break;
      expect(expected).toMatchObject(filesIn(archive, VISIBLE));
      expect({ ...filesIn(path("in"), VISIBLE), ...filesIn(archive, VISIBLE) }).toEqual(expected);
      expect(await start([`to=${archive}`]).ended).toMatchObject({ code: 0 });
      expect([filesIn(path("in")), filesIn(archive)]).toEqual([{}, expected]);
    }
    expect(call).toBeGreaterThan(6);
  });
});

test("a move that is frozen just before it takes the original leaves the next delivery", { tags: "slow" }, async () => {
  const { start, filesIn, path, write } = projectOf(`moveStep("move", { from: "in/a.csv", to: "out/" })`);
  write("in/a.csv", "first");
  const frozen = start([], "rename", "SIGSTOP");
  await frozen.printed(/Sending SIGSTOP/);
  write("in/next", "the next");
  renameSync(path("in/next"), path("in/a.csv"));
  // It may not have stopped itself yet.
  await expect.poll(() => (frozen.child.kill("SIGCONT"), frozen.child.exitCode)).toBe(0);
  expect([filesIn(path("in")), filesIn(path("out"))]).toEqual([{ "a.csv": "the next" }, { "a.csv": "first" }]);
});

test("a move that wakes after a takeover does not even hide the next delivery", { tags: "slow" }, async () => {
  const { start, filesIn, path, write } = projectOf(`moveStep("move", { from: "in/a.csv", to: "out/" })`);
  // A rename changes this, also one that is taken back.
  const changedAt = () => statSync(path("in/a.csv"), { bigint: true }).ctimeNs;
  write("in/a.csv", "first");
  const frozen = start(["--lease", "400ms"], "rename", "SIGSTOP");
  await frozen.printed(/Sending SIGSTOP/);
  expect(await start(["--lease", "400ms"]).ended).toMatchObject({ code: 0 });
  write("in/a.csv", "the next");
  const delivered = changedAt();
  await frozen.end("SIGCONT");
  expect([filesIn(path("in")), changedAt()]).toEqual([{ "a.csv": "the next" }, delivered]);
});
