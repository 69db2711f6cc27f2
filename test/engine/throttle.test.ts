import { job, step, type ChunkStepOptions, type Throttle } from "batchwright";
import { database, queryReader, replicationLag, sql, tableWriter } from "batchwright/sql";
import { expect, test, vi } from "vitest";
import { failureOf, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase } from "../support/databases.ts";
import { privateServer, privateStandby } from "../support/private-server.ts";

const PATIENCE = { timeout: 50_000, interval: 20 };

const loading = (options: ChunkStepOptions, name = "throttled") =>
  job(name, {
    steps: [
      step("load", { chunkSize: 10, ...options })
        .read(numbers(40))
        .process((n) => ({ n }))
        .write(tableWriter("items")),
    ],
  });

onEachDatabase("a throttle", (dialect) => {
  test("is asked between chunks once they have committed, and a stop ends its wait", async () => {
    const { launcher, operator, items } = await testBatch(dialect);
    const seen: number[] = [];
    const throttle: Throttle = async () => (seen.push((await items()).length) === 2 ? "1h" : "1ms");

    const running = await launcher.start(loading({ throttle }));
    const ended = failureOf(running.completion);
    await vi.waitUntil(() => seen.length === 2, PATIENCE);
    await operator.stop(running.executionId);

    expect((await ended).execution.status).toBe("STOPPED");
    await launcher.run(loading({ throttle }));
    expect(seen).toEqual([10, 20, 30]);
    expect(await items()).toEqual(range(1, 40));
  });
});

test("a throttle is refused where it could not do what it says", async () => {
  const { launcher } = await testBatch("sqlite");
  const cursor = step("copy", { throttle: () => "1ms" })
    .read(queryReader(sql`select 1 as n`))
    .write(() => {});

  await expect(launcher.run(loading({ throttle: () => "1ms", atomic: true }))).rejects.toThrow("its transaction open");
  await expect(launcher.run(job("cursor", { steps: [cursor] }))).rejects.toThrow("Give the reader a key");
  await expect(launcher.run(loading({ throttle: () => 5 as never }, "unit"))).rejects.toThrow("with its unit");
  await expect(launcher.run(loading({ throttle: replicationLag("1s") }))).rejects.toThrow("is for PostgreSQL");
});

describePostgres("replicationLag", () => {
  test("holds a step back, with no transaction open, while a standby is paused or away", async () => {
    const { launcher, logged } = await testBatch("sqlite");
    const primary = await privateServer("postgres");
    await primary.query("create table items (n integer); create role plain login");
    const standby = await privateStandby(primary.url, "reporting");
    const count = async (server: typeof primary) => (await server.query("select count(*)::int from items"))[0]?.count;
    const waits = (why: string) => vi.waitUntil(() => logged.some(({ message }) => message.includes(why)), PATIENCE);
    const options = { database: database(primary.url), throttle: replicationLag("0s", { standbys: ["reporting"] }) };
    await vi.waitUntil(
      async () => (await primary.query("select from pg_stat_replication where replay_lsn is not null")).length,
      PATIENCE,
    );
    await standby.query("select pg_wal_replay_pause()");

    const running = await launcher.start(loading(options));
    await waits('standby "reporting" is behind');
    expect([await count(primary), await count(standby)]).toEqual([10, 0]);
    expect(await primary.query("select from pg_stat_activity where backend_xid is not null")).toEqual([]);
    await standby.query("select pg_wal_replay_resume()");
    await running.completion;
    expect(await count(standby)).toBeGreaterThanOrEqual(30);

    const blind = replicationLag("0s", { database: database(primary.url.replace("batch@", "plain@")) });
    await expect(launcher.run(loading({ ...options, throttle: blind }, "blind"))).rejects.toThrow("pg_read_all_stats");

    await standby.stop("shutdown");
    await vi.waitUntil(async () => (await primary.query("select from pg_stat_replication")).length === 0, PATIENCE);
    await launcher.run(loading({ ...options, throttle: replicationLag("1h") }, "within the lag"));
    const second = await launcher.start(loading(options, "again"));
    await waits('standby "reporting" is not connected');
    await standby.start();
    expect((await second.completion).status).toBe("COMPLETED");
  });
});
