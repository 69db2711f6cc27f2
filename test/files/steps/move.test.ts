import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { moveStep } from "batchwright/files";
import { expect, test } from "vitest";
import { onEachFileSystem } from "./file-systems.ts";
import { failAfter, testSteps } from "./run-steps.ts";

onEachFileSystem("a move", (makeDirectory) => {
  async function setUp() {
    const steps = await testSteps({ "in.csv": "content" });
    const archive = makeDirectory();
    const [from, to] = [steps.path("in.csv"), join(archive, "in.csv")];
    return { ...steps, archive, from, to, moving: (options = {}) => moveStep("move", { from, to, ...options }) };
  }

  test("keeps the content, the permissions and the time, and makes the directories", async () => {
    const { run, moving, from, archive, names } = await setUp();
    chmodSync(from, 0o440);
    utimesSync(from, 1e9, 1e9);
    await run(moving({ to: `${archive}/2026/01/` }));
    const moved = join(archive, "2026/01/in.csv");
    expect([names(), readdirSync(join(archive, "2026/01"))]).toEqual([[], ["in.csv"]]);
    expect(readFileSync(moved, "utf8")).toBe("content");
    expect(statSync(moved)).toMatchObject({ mode: 0o100440, mtimeMs: 1e12, nlink: 1 });
  });

  test("never replaces a different file, even of the same size", async () => {
    const { run, failure, moving, to, archive, read, names } = await setUp();
    writeFileSync(to, "CONTENT");
    expect(await failure(moving({ to: archive }))).toContain(`${to} exists and is a different file`);
    expect([read("in.csv"), readFileSync(to, "utf8")]).toEqual(["content", "CONTENT"]);
    writeFileSync(to, "content");
    await run(moving());
    expect(names()).toEqual([]);
  });

  test("does not take a link to the original for a copy of it", async () => {
    const { failure, moving, from, to, read } = await setUp();
    symlinkSync(from, to);
    expect(await failure(moving())).toContain("is a different file");
    expect(read("in.csv")).toBe("content");
  });

  test("leaves the next delivery alone, and does not deliver again what was collected", async () => {
    const { run, failure, moving, from, to, write, read, archive } = await setUp();
    await failure(moving({ listeners: [failAfter("move", 1)] }));
    rmSync(from);
    rmSync(to);
    write("in.csv", "tomorrow");
    await run(moving());
    expect([read("in.csv"), readdirSync(archive)]).toEqual(["tomorrow", []]);
  });

  test("that is already done completes, and one of a file that is nowhere fails", async () => {
    const { run, failure, moving, from, to, logged } = await setUp();
    expect(await failure(moving({ from: `${from}.missing` }))).toContain("there is no such file");
    await run(moving(), moveStep("again", { from, to }));
    expect(logged.map(({ message }) => message).join()).toContain("taken to have been moved");
  });
});

test("a move refuses a directory, and a file's own name however it is spelled", async () => {
  const { failure, path, read } = await testSteps({ "in.csv": "content" });
  symlinkSync(path(""), path("alias"));
  mkdirSync(path("folder"));
  for (const to of [path("in.csv"), path(""), path("alias/in.csv")]) {
    expect(await failure(moveStep("move", { from: path("in.csv"), to }))).toContain("is the same file");
  }
  expect(await failure(moveStep("move", { from: path("folder"), to: path("new") }))).toContain("not a regular file");
  expect(read("in.csv")).toBe("content");
});
