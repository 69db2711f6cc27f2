import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { iterableReader, job, partitioned, step, ValidationError, type ChunkStepOptions } from "batchwright";
import { csvReader, csvWriter, field } from "batchwright/files";
import { describe, expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";

/** Reads `items`, of which those up to 7 are bad. */
const loading = (options: ChunkStepOptions, items = range(1, 1000)) =>
  step("load", { chunkSize: 100, ...options })
    .read(iterableReader(() => items))
    .process((n) => {
      if (n <= 7) throw new ValidationError("It is too small.");
      return n;
    })
    .write(insertItems);

describe("a skip limit as a share", () => {
  test.each([false, true])("is exact, of the whole input, and holds on a restart (atomic: %s)", async (atomic) => {
    const { launcher, items } = await testBatch("sqlite");
    const run = (limit: `${number}%`) => launcher.run(job("shares", { steps: [loading({ skip: { limit }, atomic })] }));

    for (const _ of ["first", "restart"]) {
      expect((await failureOf(run("0.69%"))).execution.failures).toMatchObject([
        { code: "SKIP_LIMIT_EXCEEDED", message: expect.stringContaining("7 of the 1000 records") },
      ]);
    }
    expect(await items()).toHaveLength(atomic ? 0 : 993);

    await run("0.7%");
    expect(await items()).toEqual(range(8, 1000));
  });

  test("is of all partitions together", async () => {
    const { launcher } = await testBatch("sqlite");
    const by = () => ({ bad: range(1, 10), good: range(11, 100) });
    const run = (limit: `${number}%`) =>
      launcher.run(
        job("shares", { steps: [partitioned("all", { by, step: (items) => loading({ skip: { limit } }, items) })] }),
      );

    expect((await failureOf(run("6%"))).message).toContain("7 of the 100 records");
    expect((await run("7%")).status).toBe("COMPLETED");
  });

  test.each(["101%", "-1%", "5", "%"])("is refused as %s", async (limit) => {
    const { launcher } = await testBatch("sqlite");
    const steps = [loading({ skip: { limit: limit as "1%" } })];
    await expect(launcher.run(job("shares", { steps }))).rejects.toThrow('or a share such as "0.5%"');
  });
});

describe("failIfEmpty", () => {
  test("publishes nothing from a file without records, and goes on once the file has some", async () => {
    const { launcher } = await testBatch("sqlite");
    const directory = scratchDirectory();
    const [input, output] = [join(directory, "in.csv"), join(directory, "out.csv")];
    const copy = step("copy", { failIfEmpty: true })
      .read(csvReader(input, { fields: { n: field.integer() } }))
      .write(csvWriter(output));
    const run = () => launcher.run(job("copies", { steps: [copy] }));
    writeFileSync(input, "n\n");

    expect((await failureOf(run())).execution.failures).toMatchObject([{ code: "NOTHING_READ", step: "copy" }]);
    expect(existsSync(output)).toBe(false);

    writeFileSync(input, "n\n1\n");
    await run();
    expect(readFileSync(output, "utf8")).toMatch(/^n\r?\n1\r?\n$/);
  });

  test("is about all partitions together, and a plan without any is made again", async () => {
    const { launcher } = await testBatch("sqlite");
    const run = (name: string, plan: Record<string, number>, inner: ChunkStepOptions = {}) => {
      const each = (count: number) => step("load", inner).read(numbers(count)).write(insertItems);
      return launcher.run(
        job(name, { steps: [partitioned("all", { by: () => plan, step: each, failIfEmpty: true })] }),
      );
    };

    expect((await failureOf(run("empty", { a: 0, b: 0 }))).message).toContain('"all" has read no record');
    expect((await failureOf(run("late", {}))).message).toContain('"all" has read no record');
    expect((await run("late", { a: 0, b: 1 })).status).toBe("COMPLETED");
    expect((await failureOf(run("inner", { a: 1 }, { failIfEmpty: true }))).message).toContain(
      "to the partitioned step",
    );
  });
});
