import { existsSync } from "node:fs";
import { idempotencyKey, job, JobFailedError, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { sandbox, testScope } from "batchwright/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { onEachDatabase, SERVER_URLS } from "../support/databases.ts";

const orders = job("orders", {
  params: z.object({ file: z.string(), factor: z.string().transform(Number).default(1) }),
  steps: ({ file, factor }) => [
    tasklet("rate", ({ jobContext }) => jobContext.set("rate", 2)),
    step("load", {
      skip: { limit: 1 },
      on: { COMPLETED: [tasklet("after", ({ jobContext }) => jobContext.set("after", true))] },
    })
      .read(csvReader(file, { fields: { n: field.integer() } }))
      .process(({ n }, { jobContext }) => ({ n: n * factor * Number(jobContext.get("rate")) }))
      .write(tableWriter("items")),
  ],
});

onEachDatabase("a sandbox", (dialect) => {
  const open = () => sandbox({ server: SERVER_URLS[dialect], files: { "in/a.csv": "n\n1\nx\n3\n" } });

  test("runs a job, restarts it, and leaves nothing behind", async () => {
    const box = await open();
    const params = { file: box.path("in/a.csv") };

    await expect(box.run(orders, params)).rejects.toThrow(JobFailedError);
    await box.sql`create table items (n integer)`;
    const execution = await box.run(orders, params);

    expect(await box.sql`select n from items order by n`).toEqual([{ n: 2 }, { n: 6 }]);
    expect(await box.rejects(execution)).toMatchObject([{ line: 3, raw: "x" }]);
    await box.close();
    expect(existsSync(box.directory)).toBe(false);
  });

  test("runs one step of a job, with the context that it is given", async () => {
    await using box = await open();
    await box.sql`create table items (n integer)`;

    const ran = await box.runStep(orders, "load", {
      params: { file: box.path("in/a.csv"), factor: "5" },
      jobContext: { rate: 10 },
    });
    const alone = await box.runStep(
      tasklet("alone", ({ jobContext, params }) => jobContext.set("got", params.n)),
      { params: { n: 1 } },
    );

    expect(ran).toMatchObject({ written: 2, skipped: { read: 1 }, jobContext: new Map([["rate", 10]]) });
    expect(await box.sql`select n from items order by n`).toEqual([{ n: 50 }, { n: 150 }]);
    expect(alone.jobContext.get("got")).toBe(1);
  });

  test("gives a writer a transaction, which commits unless it throws", async () => {
    await using box = await open();
    await box.sql`create table items (n integer)`;

    await box.transaction(({ tx }) => tx.sql`insert into items values (1)`);
    const failing = box.transaction(async ({ tx }) => {
      await tx.sql`insert into items values (2)`;
      throw new Error("No.");
    });

    await expect(failing).rejects.toThrow("No.");
    expect(await box.scope().database.sql`select n from items`).toEqual([{ n: 1 }]);
  });
});

test("a scope for a unit test has contexts, a log and idempotency keys, and says that it has no database", () => {
  const scope = testScope({ params: { day: "mon" }, context: { sum: 1n } });

  scope.log.warn("Odd.");

  expect([scope.params.day, scope.context.get("sum"), scope.logged[0]?.message]).toEqual(["mon", 1n, "Odd."]);
  expect(idempotencyKey(scope, { id: 1 })).not.toBe(idempotencyKey(scope, { id: 2 }));
  expect(() => scope.database.sql`select 1`).toThrow(/no database/);
});
