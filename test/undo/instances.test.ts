import {
  compositeWriter,
  idempotencyKey,
  iterableReader,
  job,
  jobStep,
  lateBound,
  partitioned,
  step,
  tasklet,
  type Step,
} from "batchwright";
import { purge } from "batchwright/operations";
import { atLeastOnce, claimingReader, database, sql, sqlWriter, tableWriter } from "batchwright/sql";
import { expect, it } from "vitest";
import { failureOf, numbers } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testUndo, undoable, writing } from "./support.ts";

const opening = () => writing("insert", "accounts", [{ id: 3, cents: 30 }]);

it("refuses an undoable job with a step whose writes would not come back", async () => {
  const { launcher, column } = await testUndo("sqlite");
  const rows = () => step("x").read(iterableReader(() => [{ id: 3 }]));
  const table = tableWriter("accounts");
  const known: [Step, RegExp][] = [
    [tasklet("x", () => {}), /what a tasklet does is not recorded\. Give it an `undo` function/],
    [rows().write(() => {}), /its writer/],
    [rows().write(compositeWriter([table, sqlWriter(() => sql`select 1`)])), /its writer/],
    [rows().write({ ...table, open: (state, scope) => table.open(state, scope) }), /its writer/],
    [rows().write(atLeastOnce(table)), /its writer/],
    [
      step("x")
        .read(claimingReader("accounts"))
        .groupBy(({ id }) => id)
        .write(table),
      /its reader/,
    ],
    [
      step("x", { listeners: [{ afterWrite() {} }] })
        .read(iterableReader(() => [{ id: 3 }]))
        .write(table),
      /its afterWrite listener/,
    ],
    [jobStep("x", job("inner", { steps: [opening()] })), /job "inner", which step "x" runs, must be undoable too/],
    [tasklet("x", () => {}, { undo: true as never }), /undo takes a function, or "none"/],
  ];
  for (const [each, why] of known) await expect(launcher.run(undoable([each]))).rejects.toThrow(why);
  expect(await column("select count(*) from batch_job_instance")).toEqual([0]);

  const late = [
    rows().write(lateBound(() => () => {})),
    partitioned("x", { by: () => ({ a: 1 }), step: () => rows().write(() => {}) }),
  ];
  for (const [n, each] of late.entries()) {
    expect((await failureOf(launcher.run(undoable([each]), { n }))).execution.failures[0]?.message).toMatch(
      /is in an undoable job/,
    );
  }
});

it("calls the undo function of each step and partition that has committed, last first, with the scope that it had", async () => {
  const { launcher, operator, items, undo } = await testUndo("sqlite");
  const calls: unknown[] = [];
  const adding = (name: string, n: number) =>
    tasklet(
      name,
      async ({ tx, context }) => {
        await tx.sql`insert into items values (${n})`;
        context.set("n", n);
        if (n === 4) throw new Error("Not today.");
      },
      {
        async undo({ tx, context, params, step: { name: own, instanceId } }) {
          calls.push([own, instanceId, params.day]);
          await tx.sql`delete from items where n = ${context.get("n")}`;
        },
      },
    );
  const posting = undoable([
    adding("first", 1),
    tasklet("mail", () => {}, { undo: "none" }),
    partitioned("parts", { by: () => ({ a: 2, b: 3 }), step: (n) => adding("part", n) }),
    adding("failing", 4),
  ]);
  const { id, instance } = (await failureOf(launcher.run(posting, { day: "mon" }))).execution;
  expect(await operator.previewUndo(posting, id)).toMatchObject({
    functions: ["parts", "first"],
    stays: [expect.stringContaining('Step "mail" has undo: "none"')],
  });
  await undo(posting, id);
  expect(await items()).toEqual([]);
  expect(calls).toEqual(["part:b", "part:a", "first"].map((name) => [name, instance.id, "mon"]));
});

it("refuses to undo less than all of an instance", async () => {
  const { launcher, operator, accounts, undo } = await testUndo("sqlite");
  let isBroken = true;
  const steps = [
    opening(),
    tasklet("check", () => (isBroken ? Promise.reject(new Error("Broken.")) : undefined), { undo: "none" }),
  ];
  await failureOf(launcher.run(job("posting", { steps })));
  isBroken = false;
  const mixed = await launcher.run(undoable(steps));
  await expect(undo(undoable(steps), mixed.id)).rejects.toThrow(
    /no record of what step "insert accounts" did in execution 1/,
  );

  const inner = job("inner", { undoable: "1d", steps: [writing("delete", "accounts", [{ id: 1 }])] });
  const outer = undoable([jobStep("nested", inner), writing("delete", "accounts", [{ id: 2 }])]);
  const { id } = await launcher.run(outer, { n: 2 });
  await expect(undo(inner, id + 1)).rejects.toThrow(
    `it is part of job "posting", whose execution ${id} is the one to undo`,
  );
  await expect(undo(undoable([jobStep("nested", inner)]), id)).rejects.toThrow(
    /ran step "delete accounts", which job "posting" no longer has/,
  );

  const { promise: released, resolve: release } = deferred();
  const waiting = undoable([tasklet("wait", () => released, { undo: "none" })]);
  const running = await launcher.start(waiting, { n: 3 });
  await expect(operator.previewUndo(waiting, running.executionId)).rejects.toThrow(/is running\. Stop it first/);
  release();
  await running.completion;
  expect(await accounts()).toBe("3:30");
});

function deferred() {
  let resolve!: () => void;
  return { promise: new Promise<void>((own) => (resolve = own)), resolve };
}

onEachDatabase("an undone instance", (dialect) => {
  async function withBusiness() {
    const [batch, business] = [await testUndo(dialect), await testDatabase(dialect)];
    await business.query("create table fees (id integer primary key)");
    const fees = (url: string) => writing("insert", "fees", [{ id: 1 }], { database: database(url) });
    return { ...batch, business, fees };
  }

  it("runs again from the start, in a business database and a nested job too, with idempotency keys of its own", async () => {
    const { launcher, operator, explorer, business, fees, accounts, undo } = await withBusiness();
    const keys = new Set<string>();
    const calling = step("call", { undo: "none" })
      .read(numbers(1))
      .write(([n], scope) => keys.add(idempotencyKey(scope, n)));
    const nested = jobStep("nested", job("inner", { undoable: "1d", steps: [opening()] }));
    const posting = undoable([fees(business.url), nested, calling]);
    const params = { day: "2026-03-02" };
    const first = await launcher.run(posting, params);

    const elsewhere = undoable([fees((await testDatabase(dialect)).url), nested, calling]);
    await expect(undo(elsewhere, first.id)).rejects.toThrow(/its work is in another database/);
    const undone = await undo(posting, first.id);
    expect([await accounts(), await business.column("select id from fees")]).toEqual(["1:10 2:20", []]);
    expect(undone.instance.jobName).toBe("posting (undo)");
    expect(await explorer.execution(first.id)).toMatchObject({ status: "ABANDONED", exitStatus: { code: "UNDONE" } });
    await expect(undo(posting, first.id)).rejects.toThrow(`has been undone already, by execution ${undone.id}`);
    await expect(operator.restart(posting, first.id)).rejects.toThrow(`batchwright redo ${first.id}`);

    const second = await launcher.run(posting, params);
    const third = await (await operator.redo(posting, second.id)).completion;
    expect([await accounts(), await business.column("select id from fees")]).toEqual(["1:10 2:20 3:30", [1]]);
    expect([third.parameters, keys.size]).toEqual([params, 3]);
    await expect(operator.redo(posting, second.id)).rejects.toMatchObject({ code: "ALREADY_COMPLETE" });
  });

  it("is kept by a purge until its record expires, which the purge then removes wherever it is", async () => {
    const { launcher, repository, business, fees, query, column, undo } = await withBusiness();
    const posting = undoable([opening(), fees(business.url)]);
    const { id } = await launcher.run(posting);
    const entries = async () => [
      ...(await column("select count(*) from batch_undo_entry")),
      ...(await business.column("select count(*) from batch_undo_entry")),
    ];
    const options = { olderThan: "0s", jobs: () => posting } as const;
    expect(await purge(repository, options)).toMatchObject({ instances: 0, kept: 1 });
    expect(await entries()).toEqual([1, 1]);

    await query("update batch_job_execution set end_time = '2020-01-01 00:00:00'");
    await expect(undo(posting, id)).rejects.toThrow("its record expired at 2020-01-08T00:00:00.000Z");
    expect(await purge(repository, { olderThan: "0s" })).toMatchObject({
      instances: 0,
      unreached: [expect.stringContaining("it is in a business database")],
    });
    expect(await purge(repository, options)).toMatchObject({ instances: 1 });
    expect([...(await entries()), ...(await column("select count(*) from batch_undo_step"))]).toEqual([0, 0, 0]);
  });
});
