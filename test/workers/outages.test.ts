import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { job, JobLauncher, tasklet } from "batchwright";
import { database } from "batchwright/sql";
import { enqueue, onWorker, startWorker } from "batchwright/workers";
import { expect, onTestFinished, test } from "vitest";
import { gate } from "../operations/local-runner.ts";
import { failureOf, range } from "../support/batch.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { onEachBackend, testCluster } from "./cluster.ts";

/** A loopback proxy in front of a server, which can go away and come back. */
async function switchable(url: string, silencing?: (sent: string) => boolean) {
  const target = new URL(url);
  const sockets = new Set<Socket>();
  let isAway = false;
  const server = createServer((client) => {
    if (isAway) return void client.destroy();
    const upstream = connect(Number(target.port || (url.startsWith("redis") ? 6379 : 5432)), target.hostname);
    if (silencing) client.on("data", (sent) => silencing(String(sent)) && upstream.unpipe().pause());
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      sockets.add(
        from
          .setNoDelay()
          .on("error", () => {})
          .on("close", () => to.destroy()),
      );
      from.pipe(to);
    }
  });
  const away = (value: boolean) => {
    isAway = value;
    if (isAway) for (const socket of sockets) socket.destroy();
  };
  /** The open connections carry nothing more, and are not closed. New ones work. */
  const silence = () => sockets.forEach((socket) => socket.unpipe().pause());
  onTestFinished(() => (away(true), void server.close()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxied = new URL(url);
  proxied.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url: proxied.href, away, silence };
}

onEachBackend("while the queue is away", (backend) => {
  test("a worker finishes what it has and can drain, and the rest goes on once it is back", async () => {
    const { project, url, worker, allow, waiting, completed, items } = await testCluster(backend);
    const queue = await switchable(backend === "redis" ? String(process.env.BATCHWRIGHT_TEST_REDIS) : url);
    const own = { env: { BATCHWRIGHT_QUEUE: queue.url } };
    allow(0);
    const [stays, leaves] = await Promise.all([worker("", own), worker("", own)]);
    const manager = project.start("run jobs.js --job parts count=4", own);
    await Promise.all([waiting(stays), waiting(leaves)]);

    queue.away(true);
    allow(400);
    await completed(2);
    expect(await leaves.end("SIGTERM")).toMatchObject({ code: 0 });
    queue.away(false);

    expect(await manager.ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 400));
  });

  test("or has gone silent, a worker replaces its connections", async () => {
    const { project, url, worker, items } = await testCluster(backend);
    const queue = await switchable(backend === "redis" ? String(process.env.BATCHWRIGHT_TEST_REDIS) : url);
    await worker("", { env: { BATCHWRIGHT_QUEUE: queue.url } });

    queue.silence();

    expect(await project.cli("run jobs.js --job parts count=1")).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 100));
  });
});

describePostgres("a queue in PostgreSQL", () => {
  test("that goes silent just as a worker begins to listen is given new connections", async () => {
    const { project, url, worker, items } = await testCluster("postgres");
    // One connection listens for each of the three kinds of work.
    let listens = 0;
    const queue = await switchable(url, (sent) => sent.includes("LISTEN bullmq_jobs") && ++listens <= 3);
    await worker("", { env: { BATCHWRIGHT_QUEUE: queue.url } });

    expect(await project.cli("run jobs.js --job parts count=1")).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 100));
    expect(listens).toBeGreaterThan(3);
  });
});

describePostgres("a queue's URL", () => {
  const idle = job("j", { version: 1, steps: [tasklet("t", () => {})] });

  test("may leave its host to a setting, as that of a socket does", async () => {
    const { repository, url } = await testCluster("postgres");
    const { username, password, hostname, port, pathname } = new URL(url);
    const queue = `postgres://${username}:${password}@${pathname}?host=${hostname}&port=${port || 5432}`;

    await expect(enqueue(repository, idle, {}, { queue })).resolves.toBeUndefined();
  });

  test("is shown without its password, even if that makes it invalid", async () => {
    const { repository } = await testCluster(undefined, "sqlite");
    const queue = "postgres://batch:pass/word@127.0.0.1/batch";

    await expect(enqueue(repository, idle, {}, { queue })).rejects.toThrow(
      "at postgres://batch:***@127.0.0.1/batch: Its URL is invalid. Percent-encode",
    );
  });
});

describePostgres("a step on a worker", () => {
  test("outlasts the absence of the repository, for longer than a lease", async () => {
    const { project, url, worker, allow, waiting, items } = await testCluster("postgres");
    const repository = await switchable(url);
    const own = { env: { BATCHWRIGHT_DB: repository.url } };
    allow(0);
    const only = await worker("", own);
    const manager = project.start("run jobs.js --job parts count=3 --lease 1s", own);
    await waiting(only);

    repository.away(true);
    allow(300);
    await only.printed(/Finding out what has committed/);
    await sleep(2000);
    repository.away(false);

    expect(await manager.ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 300));
  });

  test("commits nothing in a business database after its job has given it up", async () => {
    const [{ repository }, target] = [await testCluster("postgres"), await testDatabase("postgres")];
    await target.query("create table items (n integer)");
    const [written, given] = [gate(), gate()];
    const insert = tasklet(
      "insert",
      async ({ tx }) => {
        await tx.sql`insert into items values (1)`;
        written.open();
        await given.opened;
      },
      { database: database(target.url) },
    );
    const definition = job("j", { version: 1, steps: [onWorker(insert)] });
    const worker = await startWorker(repository, [definition], { log() {} });

    const running = await new JobLauncher(repository).start(definition);
    await written.opened;
    running.fail(new Error("It is given up."));
    await failureOf(running.completion);
    given.open();
    await worker.drain();

    expect(await target.column("select n from items")).toEqual([]);
  });
});
