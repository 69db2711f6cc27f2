import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { iterableReader, partitioned, step, tasklet } from "batchwright";
import {
  checkFile,
  csvReader,
  csvWriter,
  linesWriter,
  mergedOutput,
  moveStep,
  sortStep,
  splitWriter,
  verbatim,
} from "batchwright/files";
import { listArrivals, poll } from "batchwright/operations";
import { tableWriter } from "batchwright/sql";
import { expect, it } from "vitest";
import { failureOf } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory } from "../support/databases.ts";
import { testUndo, undoable } from "./support.ts";

function folder(files: Record<string, string>) {
  const root = scratchDirectory();
  const path = (name: string) => join(root, name);
  mkdirSync(path("in"));
  for (const [name, text] of Object.entries(files)) writeFileSync(path(name), text);
  const listing = () =>
    Object.fromEntries(
      readdirSync(root, { recursive: true, encoding: "utf8" })
        .filter((name) => statSync(path(name)).isFile())
        .map((name) => [name, readFileSync(path(name), "utf8")]),
    );
  return { path, listing };
}

const lines = (name: string, items: string[], ...args: Parameters<typeof linesWriter>) =>
  step(name, { chunkSize: 1 })
    .read(iterableReader(() => items))
    .write(linesWriter(...args));

const ORDERS = "id,cents\n3,30\n";
const loading = (file: string) => step("load").read(csvReader(file)).write(tableWriter("accounts"));

onEachDatabase("an undo of files", (dialect) => {
  it("withdraws what was published, restores what that replaced, and returns what was moved", async () => {
    const { launcher, operator, undo } = await testUndo(dialect);
    const files = { "in/a.csv": ORDERS, "report.txt": "old\n".repeat(200_000), "part-1.txt": "1", "part-2.txt": "2" };
    const { path, listing } = folder(files);
    chmodSync(path("report.txt"), 0o640);
    const posting = undoable([
      loading(path("in/*.csv")),
      lines("report", ["new"], path("report.txt"), { overwrite: true }),
      lines("parts", ["a"], path("part-{n}.txt"), { overwrite: true, itemsPerFile: 1 }),
      lines("payments", ["pay"], path("pay.txt")),
      moveStep("send", { from: path("pay.txt"), to: path("out/") }),
      moveStep("archive", { from: path("in/*.csv"), to: path("done/") }),
    ]);
    const { id } = await launcher.run(posting);
    expect(listing()).toEqual({
      "done/a.csv": ORDERS,
      "out/pay.txt": "pay\n",
      "report.txt": "new\n",
      "part-1.txt": "a\n",
    });
    expect(
      (await operator.previewUndo(posting, id)).files.map(({ action, path }) => `${action} ${path.split("/").at(-1)}`),
    ).toEqual([
      "return a.csv",
      "return pay.txt",
      "withdraw pay.txt",
      "restore part-2.txt",
      "restore part-1.txt",
      "restore report.txt",
    ]);
    await undo(posting, id);
    expect(listing()).toEqual(files);
    expect(statSync(path("report.txt")).mode & 0o777).toBe(0o640);
  });
});

it("withdraws what a sort, a split and a merge of partitions have written", async () => {
  const { launcher, operator, undo } = await testUndo("sqlite");
  const { path, listing } = folder({ "in/a.csv": "id,city\n2,Oslo\n1,Rome\n" });
  const [before, merged] = [listing(), mergedOutput(linesWriter(path("merged.txt")))];
  const posting = undoable([
    checkFile("check", csvReader(path("in/a.csv"))),
    sortStep("sort", { from: csvReader(path("in/a.csv")), by: [{ text: "id" }], to: verbatim(path("sorted.csv")) }),
    step("split")
      .read(csvReader(path("sorted.csv")))
      .write(splitWriter({ by: "city", to: (city) => csvWriter(path(`${city}.csv`)) })),
    partitioned("parts", {
      by: () => ({ a: "a", b: "b" }),
      step: (line) =>
        step("part")
          .read(iterableReader(() => [line]))
          .write(merged.part),
    }),
    merged.merge("merge"),
  ]);
  const { id } = await launcher.run(posting);
  expect(await operator.previewUndo(posting, id)).toMatchObject({ files: { length: 4 }, stays: [] });
  await undo(posting, id);
  expect(listing()).toEqual(before);
});

it("overwrites no file that has changed, says which were collected, and leaves nothing of an unfinished output", async () => {
  const { launcher, operator, undo } = await testUndo("sqlite");
  const { path, listing } = folder({ "in/a.csv": ORDERS });
  const posting = undoable([
    lines("edited", ["x"], path("edited.txt")),
    lines("collected", ["x"], path("collected.txt")),
    moveStep("archive", { from: path("in/a.csv"), to: path("done/") }),
    step("broken", { chunkSize: 1 })
      .read(iterableReader(() => ["a", "b"]))
      .process((line) => (line === "a" ? line : Promise.reject(new Error("Broken."))))
      .write(linesWriter(path("broken.txt"))),
  ]);
  const { id } = (await failureOf(launcher.run(posting))).execution;
  expect(Object.keys(listing())).toHaveLength(4);
  writeFileSync(path("edited.txt"), "y\n");
  writeFileSync(path("in/a.csv"), "the next delivery");
  rmSync(path("collected.txt"));
  expect(await operator.previewUndo(posting, id)).toMatchObject({
    conflicts: [{ reason: expect.stringContaining("is another file now") }, { reason: "has been changed since" }],
    stays: [expect.stringMatching(/collected\.txt is no longer there/)],
  });
  await undo(posting, id, { skipConflicts: true });
  expect(listing()).toEqual({ "edited.txt": "y\n", "in/a.csv": "the next delivery", "done/a.csv": ORDERS });
});

it.each([true, false])(
  "holds an undone file in its inbox until a person starts it again (moved: %s)",
  async (isMoved) => {
    const { repository, operator, accounts, undo } = await testUndo("sqlite");
    const { path } = folder({ "in/a.csv": ORDERS });
    const posting = undoable(
      ({ file }) => [
        loading(String(file)),
        isMoved
          ? moveStep("archive", { from: String(file), to: path("done/") })
          : tasklet("nothing", () => {}, { undo: "none" }),
      ],
      { inbox: { files: path("in/*.csv"), param: "file", ready: "1ms" } },
    );
    const look = () => poll(repository, [posting], { log() {} });
    const states = async () => (await listArrivals(repository)).items.map(({ state }) => state);
    const lookUntil = (state: string) =>
      expect.poll(async () => (await look(), await states())[0], { timeout: 30_000 }).toBe(state);
    await lookUntil("LOADED");

    await undo(posting, 1);
    const reason = async () => (await look(), await listArrivals(repository)).items[0]?.reason;
    await expect.poll(reason, { timeout: 30_000 }).toMatch(/Its run has been undone/);
    expect([await accounts(), (await states())[0]]).toEqual(["1:10 2:20", "WAITING"]);
    await (
      await operator.redo(posting, 1)
    ).completion;
    await look();
    expect([await accounts(), (await states())[0]]).toEqual(["1:10 2:20 3:30", "LOADED"]);
  },
);
