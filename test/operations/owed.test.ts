import { compositeWriter, end, job, jobStep, step, type ItemWriter, type Job } from "batchwright";
import { sortStep } from "batchwright/files";
import { outboxWriter } from "batchwright/messaging";
import { abandonQueued, AutoResume, listOwed, purge } from "batchwright/operations";
import { database } from "batchwright/sql";
import { enqueue } from "batchwright/workers";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testHandler } from "../server/support.ts";
import { failureOf, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { draining, tenMessages, toFile } from "./draining.ts";
import { gate, localRunner } from "./local-runner.ts";

/** A writer of messages whose step fails once, between its first commit and the sending. */
function mailbox() {
  const sent: number[] = [];
  let commits = 0;
  const failing: ItemWriter<number> = {
    open: () => ({
      write() {},
      flush: ({ tx }) => tx.onCommit(() => (commits++ === 0 ? Promise.reject(new Error("no")) : undefined)),
    }),
  };
  const outbox = outboxWriter<number>({
    kind: "mailbox",
    connect: async () => ({
      send: async (messages) => void sent.push(...messages.map(({ body }) => Number(body))),
      async close() {},
    }),
  });
  return { sent, writer: compositeWriter([failing, outbox]) };
}

onEachDatabase("what is owed", (dialect) => {
  test("has unsent messages, which abandon drops only when told to", async () => {
    const { launcher, operator, repository, column } = await testBatch(dialect);
    const send = step("send", { chunkSize: 4 }).read(numbers(10));
    await failureOf(launcher.run(job("send", { steps: [send.write(mailbox().writer)] })));

    const what = 'Step "send" has 4 unsent messages in its outbox.';
    expect(await listOwed(repository)).toMatchObject([{ kind: "messages", executionId: 1, what, isOnlyCopy: true }]);
    await expect(operator.abandon(1)).rejects.toThrow(what);
    expect((await operator.abandon(1, { discard: true })).status).toBe("ABANDONED");
    expect([await listOwed(repository), await column("select ordinal from batch_message_outbox")]).toEqual([[], []]);
  });

  test("has the output of acknowledged messages, until a restart publishes it", async () => {
    const { launcher, operator, repository } = await testBatch(dialect);
    const path = join(scratchDirectory(), "out.jsonl");
    const drain = job("drain", { steps: [draining(toFile(path))] });
    await failureOf(launcher.run(drain));

    await expect(operator.abandon(1)).rejects.toThrow("6 acknowledged messages in output that is not published");
    await launcher.run(drain);
    expect(readFileSync(path, "utf8")).toBe(`${range(1, 10).join("\n")}\n`);
    expect(await listOwed(repository)).toEqual([]);
  });

  test("has a crashed run whoever closed it, and a stop keeps it from being resumed", async () => {
    const { launcher, operator, repository, query } = await testBatch(dialect);
    const held = gate();
    const wait = step("wait")
      .read(numbers(1))
      .process((n) => held.opened.then(() => n));
    const waiting: Job = job("wait", { steps: [wait.write(() => {})] });
    const lost = [await launcher.start(waiting, { n: 1 }), await launcher.start(waiting, { n: 2 })];
    expect(await listOwed(repository)).toEqual([]);
    await query("delete from batch_lease");
    held.open();
    for (const { executionId, completion } of lost) {
      await completion.catch(() => {});
      await operator.waitFor(executionId);
    }
    const runner = localRunner(launcher, waiting);
    // The second is stopped after the decision to resume it.
    const restart: typeof runner.restart = async (id, options) => {
      if (id === 2) await operator.stop(2);
      return runner.restart(id, options);
    };
    expect(await listOwed(repository)).toMatchObject([{ kind: "crash" }, { kind: "crash" }]);

    expect(await new AutoResume(repository, { ...runner, restart }, { log() {} }).resumeCrashed()).toBe(1);
    await runner.ended();
    expect(await listOwed(repository)).toMatchObject([{ executionId: 2, reason: expect.stringMatching(/^No server/) }]);
    expect((await launcher.run(waiting, { n: 2 })).status).toBe("COMPLETED");
    expect(await listOwed(repository)).toEqual([]);
  });
});

test("an outbox in a business database is owed until a restart has sent it", async () => {
  const { launcher, operator, repository } = await testBatch("sqlite");
  const { sent, writer } = mailbox();
  const options = { chunkSize: 4, database: database((await testDatabase("sqlite")).url) };
  const send = job("send", { steps: [step("send", options).read(numbers(10)).write(writer)] });
  await failureOf(launcher.run(send));

  await expect(operator.abandon(1)).rejects.toThrow("unsent messages in the outbox of its business database");
  await launcher.run(send);
  expect([sent, await listOwed(repository)]).toEqual([range(1, 10), []]);
});

test("abandon asks for nothing where no message would be lost", async () => {
  const { launcher, operator, repository } = await testBatch("sqlite");
  await failureOf(launcher.run(job("to-table", { steps: [draining(() => {})] })));
  const copy = step("copy", { chunkSize: 2 }).read(numbers(4));
  const failing = copy.process((n) => (n < 3 ? n : Promise.reject(new Error("no"))));
  await failureOf(launcher.run(job("to-file", { steps: [failing.write(toFile())] })));

  expect(await listOwed(repository)).toMatchObject([{ job: "to-file", kind: "output", isOnlyCopy: false }]);
  for (const id of [1, 2]) await operator.abandon(id);
  expect(await listOwed(repository)).toEqual([]);
});

test("messages that a sort has taken in are owed until it has written them out", async () => {
  const { launcher, operator } = await testBatch("sqlite");
  const to = () => Promise.reject(new Error("no"));
  const sort = sortStep("sort", {
    from: tenMessages(),
    by: [{ number: (n: number) => n }],
    to,
    directory: scratchDirectory(),
  });
  await failureOf(launcher.run(job("sort", { steps: [sort] })));

  await expect(operator.abandon(1)).rejects.toThrow("10 acknowledged messages");
});

test("a job is not abandoned over the messages of a job inside it", async () => {
  const { launcher, operator, repository } = await testBatch("sqlite");
  await failureOf(
    launcher.run(job("outer", { steps: [jobStep("in", job("inner", { steps: [draining(toFile())] }))] })),
  );

  await expect(operator.abandon(1)).rejects.toThrow("6 acknowledged messages");
  await operator.abandon(1, { discard: true });
  expect(await listOwed(repository)).toEqual([]);
});

test("a job that completed past a failed step is not purged while that step owes messages", async () => {
  const { launcher, operator, repository } = await testBatch("sqlite");
  await launcher.run(job("drain", { steps: [draining(toFile(), { on: { FAILED: [end()] } })] }));

  expect(await purge(repository, { olderThan: "0s" })).toMatchObject({ instances: 0, kept: 1 });
  expect((await operator.abandon(1, { discard: true })).status).toBe("COMPLETED");
  expect(await purge(repository, { olderThan: "0s" })).toMatchObject({ instances: 1, kept: 0 });
});

test("a stop that names an earlier execution stops the one that has resumed it", async () => {
  const { launcher, operator } = await testBatch("sqlite");
  const held = gate();
  const wait = step("wait", { chunkSize: 1 }).read(numbers(3));
  const waiting = (before: () => Promise<void>) => job("wait", { steps: [wait.write(before)] });
  await failureOf(launcher.run(waiting(() => Promise.reject(new Error("no")))));
  const { completion } = await launcher.start(waiting(() => held.opened));

  expect(await operator.stop(1)).toMatchObject({ id: 2, status: "STOPPING" });
  held.open();
  expect((await failureOf(completion)).code).toBe("JOB_STOPPED");
});

describePostgres("a queued launch", () => {
  test("waits with its reason, until a person gives it up", async () => {
    const { repository } = await testBatch("postgres");
    await enqueue(repository, job("idle", { version: "1", steps: [draining(() => {})] }));
    const reason = expect.stringMatching(/No worker .* has the job/);
    expect(await listOwed(repository)).toMatchObject([{ kind: "launch", job: "idle", reason }]);
    expect([await abandonQueued(repository, "other"), await abandonQueued(repository, "idle")]).toMatchObject([
      [],
      [{ reason }],
    ]);
    expect(await listOwed(repository)).toEqual([]);
  });
});

test("the API and the command show what waits, and lose it only when told to", async () => {
  const { launcher, api, url } = await testHandler("sqlite");
  for (const name of ["one", "two"]) await failureOf(launcher.run(job(name, { steps: [draining(toFile())] })));
  const { cli } = testProject({}, { BATCHWRIGHT_DB: url });
  const what = 'Step "drain" has 6 acknowledged messages in output that is not published.';

  expect((await api.get("/api/overview")).owed).toMatchObject([{ what }, { what }]);
  expect((await api.get("/api/executions/1/owed")).items).toMatchObject([{ job: "one", what }]);
  expect((await api.post("/api/executions/1/abandon")).status).toBe(409);
  expect((await api.post("/api/executions/1/abandon?discard=true")).body.status).toBe("ABANDONED");

  expect((await cli("status")).stdout).toContain(what);
  expect(await cli("abandon 2")).toMatchObject({ code: 2, stderr: expect.stringContaining("--discard") });
  expect(await cli("abandon 2 --discard")).toMatchObject({ code: 0, stdout: expect.stringContaining(what) });
  expect((await api.get("/api/owed")).items).toEqual([]);
});

test.each(["6mo", "6M", "1y", "2w"])("a purge refuses the age %s, and says to write days", async (olderThan) => {
  const { repository } = await testBatch("sqlite");
  await expect(purge(repository, { olderThan: olderThan as "6m" })).rejects.toThrow(/in days.*"6m" is six minutes/);
});
