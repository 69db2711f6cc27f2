import { spawnSync } from "node:child_process";
import fs, { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import { iterableReader, job, step, tasklet } from "batchwright";
import { checkFile, csvReader, csvWriter, field, total } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { expect, onTestFinished, test, vi } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { directory, fileWith } from "./drive.ts";

const fields = { n: field.integer() };
const rows = (count) => iterableReader(() => range(1, count).map((n) => ({ n })));
const lines = (values) => `n\n${values.join("\n")}\n`;

function failingOnce(fails) {
  let hasFailed = false;
  return (value) => {
    if (hasFailed || !fails(value)) return value;
    hasFailed = true;
    throw new Error("Failing once.");
  };
}

onEachDatabase("a job over files", (dialect) => {
  test("fails on a bad line, completes once that is mended, and then notices a new file", async () => {
    const { launcher, items } = await testBatch(dialect);
    const path = fileWith(lines([1, 2, "three", 4]));
    const load = job("j", {
      steps: [step("load", { chunkSize: 2 }).read(csvReader(path, { fields })).write(tableWriter("items"))],
    });

    expect((await failureOf(launcher.run(load))).message).toContain(`${path}:4: Column "n": "three" is not a number`);
    writeFileSync(path, lines([9, 2, 3, 4]));
    expect((await failureOf(launcher.run(load))).message).toMatch(/has changed within its first 6 bytes/);
    writeFileSync(path, lines([1, 2, 3, 4]));
    await launcher.run(load);
    expect(await items()).toEqual([1, 2, 3, 4]);
    appendFileSync(path, "5\n");
    await expect(launcher.run(load)).rejects.toThrow(path);
  });

  test("reads past a BOM, and skips a malformed row once over a restart", async () => {
    const { launcher, items } = await testBatch(dialect);
    const path = fileWith("\uFEFFn,name\n1,é\n2,b,c\n3,d\n4,e\n5,f\n");
    const load = step("load", { chunkSize: 2, skip: { limit: 1 } })
      .read(csvReader(path, { fields }))
      .process(failingOnce(({ n }) => n === 5))
      .write(tableWriter("items"));

    const first = await failureOf(launcher.run(job("j", { steps: [load] })));
    const second = await launcher.run(job("j", { steps: [load] }));

    expect([first.execution, second].map(({ steps }) => steps[0].skipped.read)).toEqual([1, 0]);
    expect(await items()).toEqual([1, 3, 4, 5]);
  });

  test.each([50, 30])("rolls over into exact files after a failure, in chunks of %i", async (chunkSize) => {
    const { launcher } = await testBatch(dialect);
    const dir = directory();
    const roll = step("roll", { chunkSize })
      .read(rows(400))
      .process(failingOnce(({ n }) => n === 325))
      .write(csvWriter(join(dir, "part-{n}.csv"), { itemsPerFile: 100 }));

    await failureOf(launcher.run(job("j", { steps: [roll] })));
    expect(readdirSync(dir).filter((name) => !name.startsWith("."))).toEqual([]);
    await launcher.run(job("j", { steps: [roll] }));

    expect(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), "utf8")])).toEqual(
      range(1, 4).map((n) => [`part-${n}.csv`, lines(range(100 * n - 99, 100 * n))]),
    );
  });

  test("writes one header and one trailer, though killed between each flush and its commit", async () => {
    const { url } = await testBatch(dialect);
    const path = join(directory(), "out.csv");
    const script = `
      import { compositeWriter, iterableReader, job, JobLauncher, openRepository, step } from "batchwright";
      import { csvWriter, field, total } from "batchwright/files";
      const [url, path] = process.argv.slice(1);
      const people = ["山田", "佐藤", "𠮷田", "鈴木", "高橋"].map((name, at) => ({ name, amount: at + ".10" }));
      const fields = { count: field.integer(), sum: field.decimal() };
      const trailer = { prefix: "合計", fields, totals: { count: total.count(), sum: total.sum("amount") } };
      let flushes = 0;
      const killer = { open: () => ({ write() {}, flush: () => ++flushes === 2 && process.kill(process.pid, "SIGKILL") }) };
      const writer = compositeWriter([csvWriter(path, { trailer }), killer]);
      const repository = await openRepository(url);
      const steps = [step("s", { chunkSize: 2 }).read(iterableReader(() => people)).write(writer)];
      await new JobLauncher(repository).run(job("j", { steps }));
      await repository.close();`;

    const runs = range(1, 3).map(() => {
      const { signal, status } = spawnSync(process.execPath, ["--input-type=module", "-e", script, url, path]);
      return [signal ?? status, existsSync(path)];
    });

    expect(runs).toEqual([
      ["SIGKILL", false],
      ["SIGKILL", false],
      [0, true],
    ]);
    expect(readFileSync(path, "utf8")).toBe(
      "name,amount\n山田,0.10\n佐藤,1.10\n𠮷田,2.10\n鈴木,3.10\n高橋,4.10\n合計,5,10.50\n",
    );
    expect(readdirSync(dirname(path))).toEqual(["out.csv"]);
  }, 30_000);

  test.each(["3\n", "END"])(
    "fails with no file if the disk fills as it writes %j, and finishes it on restart",
    async (text) => {
      const { launcher, items } = await testBatch(dialect);
      const path = join(directory(), "out.csv");
      const { write } = fs;
      const full = vi.spyOn(fs, "write").mockImplementation((fd, bytes, ...rest) => {
        if (!Buffer.isBuffer(bytes) || !String(bytes).startsWith(text)) return write(fd, bytes, ...rest);
        const error = Object.assign(new Error("ENOSPC: no space left on device, write"), { code: "ENOSPC" });
        write(fd, bytes, 0, 1, rest[2], () => rest[3](error));
      });
      const makeRoom = () => {
        full.mockRestore();
        syncBuiltinESMExports();
      };
      syncBuiltinESMExports();
      onTestFinished(makeRoom);
      const steps = [
        step("export", { chunkSize: 1, skip: { limit: 9 } })
          .read(rows(4))
          .write(csvWriter(path, { trailer: { prefix: "END", fields: {} } })),
        tasklet("next", ({ tx }) => tx.sql`insert into items values (1)`),
      ];

      expect((await failureOf(launcher.run(job("j", { steps })))).message).toMatch(/Cannot write .*out.csv: ENOSPC/);
      expect([existsSync(path), await items()]).toEqual([false, []]);
      makeRoom();
      await launcher.run(job("j", { steps }));

      expect(readFileSync(path, "utf8")).toBe(lines([1, 2, 3, 4, "END"]));
      expect(readdirSync(dirname(path))).toEqual(["out.csv"]);
    },
  );

  test.each([
    [["TRL,21"], /count is 21 in the trailer and 20 in the records/],
    [[], /trailer.* is missing/],
  ])("posts nothing after checkFile meets the trailer %j, and takes any new file", async (end, reason) => {
    const { launcher, items } = await testBatch(dialect);
    const path = fileWith(lines([...range(1, 20), ...end]));
    const trailer = { prefix: "TRL", fields: { count: field.integer() }, totals: { count: total.count() } };
    const reader = csvReader(path, { fields, trailer });
    const load = step("load", { chunkSize: 10 }).read(reader).write(tableWriter("items"));
    const checked = job("checked", { steps: [checkFile("check", reader), load] });

    expect((await failureOf(launcher.run(checked))).message).toMatch(reason);
    expect(await items()).toEqual([]);
    writeFileSync(path, lines([...range(0, 20), "TRL,21"]));
    await launcher.run(checked);
    expect(await items()).toEqual(range(0, 20));
  });

  test("lets checkFile pass only as many unreadable records as it is told to", async () => {
    const { launcher } = await testBatch(dialect);
    const reader = csvReader(fileWith(lines([1, "x", "y"])), { fields });
    const check = (allowUnreadable) =>
      launcher.run(job("j", { steps: [checkFile("check", reader, { allowUnreadable })] }));
    expect((await failureOf(check(1))).message).toMatch(/:4: .*"y"/);
    expect((await check(2)).status).toBe("COMPLETED");
  });

  test.each([false, true])(
    "skips an item that cannot be written, and replaces its own file (atomic: %s)",
    async (atomic) => {
      const { launcher } = await testBatch(dialect);
      const path = join(directory(), "out.csv");
      const second = step("second", { chunkSize: 3, atomic, skip: { limit: 1 } })
        .read(csvReader(path, { fields }))
        .process(({ n }) => ({ n: n === 5 ? NaN : -n }))
        .write(csvWriter(path));

      await launcher.run(job("j", { steps: [step("first").read(rows(7)).write(csvWriter(path)), second] }));

      expect(readFileSync(path, "utf8")).toBe(lines([-1, -2, -3, -4, -6, -7]));
    },
  );
});
