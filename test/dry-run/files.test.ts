import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { command, job, partitioned, sequenceReader, step, tasklet, type Steps } from "batchwright";
import { csvReader, csvWriter, eachFile, field, mergedOutput, moveStep, sortStep } from "batchwright/files";
import { redisStreamReader, redisStreamWriter } from "batchwright/messaging";
import { expect, onTestFinished, test } from "vitest";
import { numbers, range, testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";
import { listen } from "../support/loopback-stores.ts";
import { contentsOf, ownFolder } from "../support/output-stores.ts";
import { countsOf, failedDryRun, listing } from "./support.ts";

const tried = (steps: Steps) => job("tried", { dryRun: true, steps });

test("later steps see the files that earlier ones have written, sorted, merged and moved, and no store does", async () => {
  const { launcher } = await testBatch("sqlite");
  const [directory, remote] = [scratchDirectory(), await ownFolder()];
  const at = (name: string) => join(directory, name);
  mkdirSync(at("in"));
  writeFileSync(at("in/a.csv"), `n\n${range(1, 6000).reverse().join("\n")}\n`);
  const fields = { n: field.integer() };
  const merged = mergedOutput(csvWriter<{ n: number }>(at("out/merged.csv")));
  const reading = (name: string, path: string) =>
    step(name)
      .read(csvReader(path, { fields, allowNoFiles: true }))
      .write(() => {});
  const list = async () =>
    Promise.all((await remote.names()).map((name) => remote.store.stat(`${remote.url}/${name}`)));
  const definition = job("files", {
    dryRun: true,
    stores: { [remote.url]: { ...remote.store, list } },
    steps: [
      sortStep("sort", {
        from: csvReader(at("in/*.csv"), { fields }),
        by: [{ number: "n" }],
        memory: "64KiB",
        to: csvWriter(at("work/part-{n}.csv.gz"), { itemsPerFile: 2500 }),
      }),
      partitioned("parts", {
        by: eachFile(at("work/*.gz")),
        step: ({ path }) => step("part").read(csvReader(path, { fields })).write(merged.part),
      }),
      merged.merge("merge"),
      moveStep("send", { from: at("out/merged.csv"), to: `${remote.url}/` }),
      moveStep("archive", { from: at("in/*.csv"), to: at("archive/") }),
      reading("sent", `${remote.url}/*.csv`),
      reading("left", at("in/*.csv")),
      reading("archived", at("archive/a.csv")),
    ],
  });
  const before = listing(directory);

  const report = await launcher.dryRun(definition);
  const limited = await launcher.dryRun(definition, {}, { limit: 2 });

  expect([listing(directory), await contentsOf(remote)]).toEqual([before, {}]);
  const samplesOf = ({ steps }) => steps.find(({ name }) => name === "sent").samples.map(({ read }) => read.n);
  expect([samplesOf(report), samplesOf(limited)]).toEqual([
    [1, 2, 3],
    [5999, 6000],
  ]);
  expect(countsOf(report.steps)).toEqual(countsOf((await launcher.run(definition)).steps));
  expect(countsOf(report.steps)).toMatchObject({ sent: { read: 6000 }, left: { read: 0 }, archived: { read: 6000 } });
  const written = (name: string) => ({ path: at(name), action: "write", size: statSync(at(name)).size });
  const { size } = written("archive/a.csv");
  expect(report.files).toEqual([
    ...range(1, 3).map((n) => written(`work/part-${n}.csv.gz`)),
    { path: `${remote.url}/merged.csv`, action: "write", size },
    written("archive/a.csv"),
    { path: at("in/a.csv"), action: "remove", size },
  ]);
});

test("a file in the way fails a dry run as it would the real one", async () => {
  const { launcher } = await testBatch("sqlite");
  const file = join(scratchDirectory(), "out.csv");
  writeFileSync(file, "theirs");
  const writing = step("write")
    .read(numbers(1))
    .process((n) => ({ n }))
    .write(csvWriter(file));
  expect((await failedDryRun(launcher.dryRun(tried([writing])))).report.failures).toMatchObject([
    { code: "OUTPUT_EXISTS" },
  ]);
});

test("no program is run and no broker is reached, and a step that depends on either is refused", async () => {
  const { launcher } = await testBatch("sqlite");
  const file = join(scratchDirectory(), "made");
  let connections = 0;
  const port = await listen(
    onTestFinished,
    createServer((socket) => (connections++, socket.destroy())),
  );
  const broker = `redis://127.0.0.1:${port}`;
  const touch = (options = {}) => command("touch", ["touch", file], options);
  const sending = step("send")
    .read(numbers(2))
    .write(redisStreamWriter(broker, { stream: "out" }));

  expect((await launcher.dryRun(tried([touch(), sending]))).steps).toMatchObject([
    { note: "Its program was not run." },
    { written: 2 },
  ]);

  const queue = redisStreamReader(broker, { stream: "in", group: "jobs" });
  for (const each of [
    touch({ makes: file }),
    touch({ exitCodes: { 1: "NONE" } }),
    step("take")
      .read(queue)
      .write(() => {}),
  ]) {
    await expect(launcher.dryRun(tried([each]))).rejects.toMatchObject({ code: "DRY_RUN_REFUSED" });
  }
  const writing = step("write")
    .read(numbers(1))
    .process((n) => ({ n }))
    .write(csvWriter(file));
  for (const steps of [
    [
      step("take")
        .read(sequenceReader([queue]))
        .write(() => {}),
    ],
    [writing, tasklet("own", () => {}, { reads: file })],
  ]) {
    expect((await failedDryRun(launcher.dryRun(tried(steps)))).report.failures).toMatchObject([
      { code: "DRY_RUN_REFUSED" },
    ]);
  }
  expect([existsSync(file), connections]).toEqual([false, 0]);
});
