import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { inspect } from "node:util";
import { job, JobLauncher, openRepository, step, tasklet } from "batchwright";
import { sql, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachServer } from "../support/databases.ts";
import { faultyProxy, type Mishap } from "../support/faulty-proxy.ts";

onEachServer("a connection that breaks", (dialect) => {
  const steps = [
    tasklet("first", async (scope) => {
      scope.jobContext.set("calls", (scope.jobContext.get<number>("calls") ?? 0) + 1);
      await insertItems([0], scope);
    }),
    step("load", { chunkSize: 2 })
      .read(numbers(6))
      .process((n, { context }) => (context.set("sum", (context.get<number>("sum") ?? 0) + n), { n }))
      .write(tableWriter("items")),
  ];

  test.each<Mishap>(["dropped", "unanswered", "late"])(
    "leaves each row once and the job complete, whichever message is %s",
    { timeout: 300_000 },
    async (mishap) => {
      const { url, query, items } = await testBatch(dialect);
      let [sent, victim] = [0, 0];
      // On MySQL each statement is a message, so there are many, and only the commits leave any doubt.
      const counts = (message: Buffer) => dialect === "postgres" || /\bcommit\b/.test(message.toString());
      const proxy = await faultyProxy(url, (message) => (counts(message) && ++sent === victim ? mishap : undefined));

      for (victim = 1; ; victim++) {
        sent = 0;
        await query("delete from items");
        await using repository = await openRepository(proxy.url);
        const launcher = new JobLauncher(repository, {
          log() {},
          listeners: [{ afterChunk: () => sent > victim && proxy.deliverLate() }],
        });
        // A late message can hold locks that nothing else frees, so it does not wait for a commit for ever.
        const courier = setInterval(() => void proxy.deliverLate(), 150);
        const execution = await launcher.run(job("j", { steps }), { victim }).finally(() => clearInterval(courier));
        await proxy.deliverLate();

        expect(await items(), `message ${victim}`).toEqual(range(0, 6));
        expect(execution.context.get("calls")).toBe(1);
        expect(execution.failures).toEqual([]);
        expect(execution.steps).toMatchObject([
          { status: "COMPLETED", commits: 1 },
          { status: "COMPLETED", written: 6, commits: 3, context: new Map([["sum", 21]]) },
        ]);
        if (sent < victim) break;
      }
      expect(victim).toBeGreaterThan(dialect === "postgres" ? 20 : 10);
    },
  );

  test("writes the chunk again when the server ends the session inside a chunk", async () => {
    const { launcher, query, items } = await testBatch(dialect);
    let hasEnded = false;
    const load = step("load", { chunkSize: 2, skip: { limit: 10, on: () => true } })
      .read(numbers(6))
      .write(async (chunk, scope) => {
        await insertItems(chunk, scope);
        if (!chunk.includes(3) || hasEnded) return;
        hasEnded = true;
        const [session] = await scope.tx
          .sql`select ${dialect === "mysql" ? sql`connection_id()` : sql`pg_backend_pid()`} as id`;
        const id = Number(session?.id);
        await query(dialect === "mysql" ? `kill ${id}` : `select pg_terminate_backend(${id}, 5000)`);
      });

    const execution = await launcher.run(job("j", { steps: [load] }));

    expect(await items()).toEqual(range(1, 6));
    expect(execution.steps).toMatchObject([{ written: 6, rollbacks: 1, skipped: { write: 0 } }]);
  });

  test("fails when the database has forgotten a commit that it acknowledged, and resumes from what it holds", async () => {
    const { launcher, query, items } = await testBatch(dialect);
    let commits = 0;
    const failOver = async () => {
      if (++commits === 1) await query("create table replica as select seq, state from batch_checkpoint");
      if (commits !== 2) return;
      await query("update batch_checkpoint set seq = (select seq from replica), state = (select state from replica)");
      await query("delete from items where n > 2");
    };
    const load = step("load", { chunkSize: 2, listeners: [{ afterChunk: failOver }] });

    const loading = job("j", { steps: [load.read(numbers(8)).write(insertItems)] });

    expect((await failureOf(launcher.run(loading))).message).toMatch(/no longer holds the commits.*Run the job again/);
    await launcher.run(loading);

    expect(await items()).toEqual(range(1, 8));
  });

  test("tries a refused first connection again within its bound, and never shows the password", async () => {
    const closed = createServer();
    await once(closed.listen(0, "127.0.0.1"), "listening");
    const { port } = closed.address() as AddressInfo;
    await once(closed.close(), "close");
    const attempts: unknown[] = [];

    const error = await openRepository(`${dialect}://ana:s3cr@t@127.0.0.1:${port}/db?password=s3cr`, {
      retryFor: "200ms",
      onRetry: (event) => attempts.push(event),
    }).catch((thrown: unknown) => thrown);

    expect(error).toMatchObject({ kind: "connection", message: expect.stringContaining(`127.0.0.1:${port}`) });
    expect(attempts.length).toBeGreaterThan(0);
    expect(inspect([error, attempts], { depth: 10 })).not.toContain("s3cr");
  });
});
