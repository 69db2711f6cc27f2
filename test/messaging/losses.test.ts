import { readdirSync, readFileSync } from "node:fs";
import { iterableReader, job, step } from "batchwright";
import { outboxWriter, redisStreamReader } from "batchwright/messaging";
import { expect, it } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { brokerProxy } from "./broker-proxy.ts";
import {
  describeRabbit,
  describeRedis,
  numbered,
  onEachBroker,
  rabbitQueue,
  redisStream,
  testQueue,
} from "./brokers.ts";
import { failingAt, loading, type Item } from "./loading.ts";

const IN_ORDER = "select n from items order by rowid";

describeRabbit("a quorum queue with a delivery limit", () => {
  const limited = (limit: number) => rabbitQueue({ "x-queue-type": "quorum", "x-delivery-limit": limit });

  it.each([20, 1])(
    "of %d loses no message to a step that keeps failing, and keeps their order",
    async (limit) => {
      const [{ launcher, explorer, column }, queue] = [await testBatch("sqlite"), await limited(limit)];
      await queue.send([{ id: "torn", body: "{" }, ...numbered(range(1, 499))]);
      for (let run = 0; run < limit + 3; run++)
        expect((await failureOf(launcher.run(loading(queue.reader())))).message).toContain("Message torn");

      const { instance } = await launcher.run(loading(queue.reader(), { skip: { limit: 1 } }));

      expect([await column(IN_ORDER), await queue.left()]).toEqual([range(1, 499), 0]);
      expect((await queue.channel.checkQueue(`batchwright-returned-${queue.name}`)).messageCount).toBe(0);
      expect((await explorer.rejects(instance.id)).items).toMatchObject([{ raw: "{" }]);
    },
    60_000,
  );

  it("loses none to a step that is killed again and again", { timeout: 60_000 }, async () => {
    const [{ url, column }, queue] = [await testBatch("sqlite"), await limited(1)];
    await queue.send(numbered(range(1, 1000)));
    const file = `
      import { job, step } from "batchwright";
      import { rabbitReader } from "batchwright/messaging";
      import { tableWriter } from "batchwright/sql";
      const visit = (item) => (String(item.n) === process.env.DIE_AT ? process.kill(process.pid, "SIGKILL") : item);
      const reader = rabbitReader(process.env.BROKER, { queue: "${queue.name}" });
      export default job("j", { steps: [step("load", { chunkSize: 50 }).read(reader).process(visit).write(tableWriter("items"))] });`;
    const { cli } = testProject({ "job.js": file }, { BATCHWRIGHT_DB: url, BROKER: queue.url });
    for (const DIE_AT of ["15", "15", "15", "700"])
      expect(await cli("run job.js", { env: { DIE_AT } })).toMatchObject({ signal: "SIGKILL" });
    expect(await cli("run job.js")).toMatchObject({ code: 0 });
    expect(await column(IN_ORDER)).toEqual(range(1, 1000));
  });

  it("is read again and again by steps that complete, if the broker refuses the move", async () => {
    const [{ launcher, column }, queue] = [await testBatch("sqlite"), await limited(1)];
    await queue.channel.assertQueue(`batchwright-returned-${queue.name}`, { maxLength: 1 });
    for (const run of [0, 1]) {
      await queue.send(numbered(range(25 * run + 1, 25 * run + 25)));
      await launcher.run(loading(queue.reader()), { run });
    }
    expect(await column(IN_ORDER)).toEqual(range(1, 50));
  });

  it("is left alone after a failure, for as long as the broker refuses the move", async () => {
    const [{ launcher, column }, queue] = [await testBatch("sqlite"), await limited(1)];
    await queue.channel.assertQueue(`batchwright-returned-${queue.name}`, { maxLength: 1 });
    await queue.send(numbered(range(1, 50)));
    const messages: string[] = [];
    for (const _ of range(1, 4))
      messages.push((await failureOf(launcher.run(loading(queue.reader(), {}, failingAt(1))))).message);
    expect(messages.map((each) => /has returned messages.*configure/.test(each))).toEqual([false, true, true, true]);

    await queue.channel.deleteQueue(`batchwright-returned-${queue.name}`);
    await launcher.run(loading(queue.reader()));
    expect(await column(IN_ORDER)).toEqual(range(1, 50));
  });

  it("gives a message that was moved its own routing key and headers, and routes it nowhere else", async () => {
    const [{ launcher }, queue, copied] = [await testBatch("sqlite"), await limited(1), await rabbitQueue()];
    queue.channel.sendToQueue(queue.name, Buffer.from("1"), { messageId: "a", CC: copied.name, headers: { k: "v" } });
    await queue.channel.waitForConfirms();
    const seen: unknown[] = [];
    const reader = queue.reader({ parse: (message) => (seen.push(message), { n: 1 }) });
    await failureOf(launcher.run(loading(reader, {}, failingAt(1))));
    await launcher.run(loading(reader));
    expect(seen.at(-1)).toMatchObject({ id: "a", routingKey: queue.name, headers: { k: "v", CC: [copied.name] } });
    expect(await copied.left()).toBe(1);
  });
});

describeRabbit("a RabbitMQ stream", () => {
  it("is refused, and not taken for empty", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await rabbitQueue({ "x-queue-type": "stream" })];
    await queue.send(numbered([1]));
    expect((await failureOf(launcher.run(loading(queue.reader())))).message).toContain("is a RabbitMQ stream");
  });
});

describeRedis("a Redis stream that is trimmed", () => {
  const setUp = async () => ({ ...(await testBatch("sqlite")), queue: await redisStream() });

  it.each([
    ["were never read", undefined, 20, 80],
    ["were all that it had", undefined, 0, 100],
    ["were pending or unread after a failure", 15, 20, 70],
  ])("fails with the count of entries that %s, until a person accepts that", async (_, failAt, kept, missed) => {
    const { launcher, items, queue } = await setUp();
    await queue.send(numbered(range(1, 100)));
    if (failAt) await failureOf(launcher.run(loading(queue.reader(), {}, failingAt(failAt))));
    const before = await items();
    await queue.redis.xtrim(queue.name, "MAXLEN", kept);

    let message = "";
    for (const _run of [1, 2]) {
      ({ message } = await failureOf(launcher.run(loading(queue.reader(), { retry: { attempts: 3 } }))));
      expect(message).toContain(`has missed ${missed} of the entries`);
    }
    const command = /XGROUP (.*) and run/.exec(message)?.[1] ?? "";
    await queue.redis.call("XGROUP", ...command.replaceAll('"', "").split(" "));
    await launcher.run(loading(queue.reader()));
    expect(await items()).toEqual([...before, ...range(1, 100).slice(100 - kept)]);
  });

  it("fails a step that is reading it", async () => {
    const { launcher, items, queue } = await setUp();
    await queue.send(numbered([1]));
    const running = await launcher.start(loading(queue.reader({ until: "stopped" })));
    await expect.poll(items).toEqual([1]);
    await expect.poll(queue.left).toBe(0);
    await queue.redis
      .multi(range(2, 6).map((n) => ["xadd", queue.name, "MAXLEN", 2, "*", "body", `{"n":${n}}`]))
      .exec();
    expect((await failureOf(running.completion)).message).toContain("has missed 3 of");
  });

  it("is no fault before the group was made, behind the reader, or under a chunk that is in work", async () => {
    const { launcher, items, queue } = await setUp();
    const trim = (kept: number) => queue.redis.xtrim(queue.name, "MAXLEN", kept);
    const reader = redisStreamReader<Item>(queue.url, { stream: queue.name, group: "new" });
    await queue.send(numbered(range(1, 5)));
    await trim(2);
    await launcher.run(loading(reader), { run: 1 });
    await queue.send(numbered([6, 7]));
    await trim(2);
    await launcher.run(
      loading(reader, {}, () => trim(0)),
      { run: 2 },
    );
    expect(await items()).toEqual([4, 5, 6, 7]);
  });
});

describeRedis("a chunk that outlasts claimAfter", () => {
  it("keeps its entries from another consumer", async () => {
    const [{ launcher, items }, queue] = [await testBatch("sqlite"), await redisStream()];
    await queue.send(numbered([1, 2, 3]));
    const reader = (emptyFor) =>
      redisStreamReader<Item>(queue.url, { stream: queue.name, group: "tests", claimAfter: "800ms", emptyFor });
    const calls: number[] = [];
    const rival = () =>
      launcher.run(
        loading(reader("1500ms"), {}, (n) => calls.push(n)),
        { consumer: 2 },
      );
    await launcher.run(
      loading(reader("0s"), {}, (n) => (calls.push(n), n === 1 && rival())),
      { consumer: 1 },
    );
    expect([calls, await items()]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });
});

onEachBroker("a connection that has gone silent", (broker) => {
  async function setUp() {
    const queue = await testQueue(broker);
    const proxy = await brokerProxy(queue.url);
    const url = `${proxy.url}?${broker === "redis" ? "socketTimeout=1000" : "heartbeat=1"}`;
    return { ...(await testBatch("sqlite")), queue, proxy, url };
  }

  it("is replaced by a reader, which repeats and drops nothing", { timeout: 30_000 }, async () => {
    const { launcher, column, logged, queue, proxy, url } = await setUp();
    await queue.send(numbered(range(1, 60)));
    const calls: number[] = [];
    await launcher.run(loading(queue.reader({}, url), {}, (n) => (calls.push(n), n === 15 && proxy.silence())));
    expect([await column(IN_ORDER), calls, await queue.left()]).toEqual([range(1, 60), range(1, 60), 0]);
    expect(JSON.stringify(logged)).toContain("The reader connects again");
  });

  it("is replaced by a writer", { timeout: 30_000 }, async () => {
    const { launcher, queue, proxy, url } = await setUp();
    const send = step("send", { chunkSize: 10 })
      .read(iterableReader(() => range(1, 30)))
      .process((n) => (n === 15 && proxy.silence(), n))
      .write(queue.writer({}, url));
    await launcher.run(job("send", { steps: [send] }));
    expect([...new Set((await queue.sent()).map(({ body }) => Number(body)))]).toEqual(range(1, 30));
  });
});

onEachBroker("a bad message", (broker) => {
  it("is one that has a key twice, unless `duplicateKeys` chooses", async () => {
    const [{ launcher, items }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    await queue.send([{ id: "a", body: '{"n":1,"n":2}' }]);
    expect((await failureOf(launcher.run(loading(queue.reader())))).message).toMatch(
      /"n" is a key twice.*duplicateKeys/,
    );
    await launcher.run(loading(queue.reader({ duplicateKeys: "first" })));
    expect(await items()).toEqual([1]);
  });

  it("is exported byte for byte, and loads when it is sent again", { timeout: 30_000 }, async () => {
    const [{ launcher, explorer, items, url }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const bodies = [
      Buffer.from('{"name":"Müller"}', "latin1"),
      Buffer.of(0, 10, 255, 13),
      Buffer.from("é\0"),
      Buffer.from("{\r\n\uFFFD"),
    ];
    await queue.send(bodies.map((body, at) => ({ id: `m${at}`, body })));
    const { instance } = await launcher.run(loading(queue.reader(), { skip: { limit: 9 } }), { run: 1 });
    expect((await explorer.rejects(instance.id)).items[0]?.raw).toBe('{"name":"Müller"}');

    const { cli, path } = testProject({}, { BATCHWRIGHT_DB: url });
    for (const to of ["lines", "files/"])
      expect(await cli(`rejects 1 --export ${to}`)).toMatchObject({ code: 0, stderr: "" });
    expect(readFileSync(path("lines"))).toEqual(Buffer.concat(bodies.flatMap((body) => [body, Buffer.from("\n")])));
    const exported = (ending: string) =>
      readdirSync(path("files")).flatMap((name) =>
        name.endsWith(ending) ? [readFileSync(path(`files/${name}`))] : [],
      );
    expect(exported(".body")).toEqual(bodies);
    expect(exported(".json").map((text) => JSON.parse(String(text)).id)).toEqual(["m0", "m1", "m2", "m3"]);

    await queue.send(exported(".body").map((body, at) => ({ id: `again${at}`, body })));
    const parse = ({ body }) => ({ n: bodies.findIndex((each) => each.equals(body)) });
    await launcher.run(loading(queue.reader({ parse })), { run: 2 });
    expect(await items()).toEqual([0, 1, 2, 3]);
  });
});

describeRedis("a bad entry that has no body", () => {
  it("keeps its fields, as text or as bytes", async () => {
    const [{ launcher, explorer }, queue] = [await testBatch("sqlite"), await redisStream()];
    await queue.redis.xadd(queue.name, "*", "name", "a\0", "sum", Buffer.of(255));
    const { instance } = await launcher.run(loading(queue.reader(), { skip: { limit: 1 } }));
    const [reject] = (await explorer.rejects(instance.id)).items;
    const headers = { name: "a\0", sum: Buffer.of(255).toJSON() };
    expect([JSON.parse(reject?.raw ?? ""), reject?.spelling?.message?.headers]).toEqual([headers, headers]);
  });
});

const MEGABYTE = 2 ** 20;

onEachBroker("large messages after a run of small ones", (broker) => {
  it("come whole and in order, in batches of a bounded size", { timeout: 60_000 }, async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const bodyOf = (n: number) => Buffer.alloc(n <= 150 ? 1 : MEGABYTE, n);
    await queue.send(range(1, 210).map((n) => ({ id: `${n}`, body: bodyOf(n) })));
    const chunks: number[][] = [];
    const load = step("load", { chunkSize: 100 })
      .read(queue.reader({ parse: ({ id, body }) => (body.equals(bodyOf(Number(id))) ? Number(id) : -1) }))
      .write((items) => chunks.push([...items]));
    await launcher.run(job("load", { steps: [load] }));
    expect(chunks.flat()).toEqual(range(1, 210));
    expect(Math.max(...chunks.map((chunk) => chunk.filter((n) => n > 150).length))).toBe(8);
  });
});

onEachDatabase("an outbox of large messages", (dialect) => {
  it("is sent in pages of a bounded size", { timeout: 60_000 }, async () => {
    const { launcher } = await testBatch(dialect);
    const pages: number[][] = [];
    const send = async (messages) => void pages.push(messages.map(({ ordinal }) => ordinal));
    const writer = outboxWriter(
      { kind: "pages", connect: async () => ({ send, close: async () => undefined }) },
      { format: () => ({ body: "x".repeat(MEGABYTE) }) },
    );
    await launcher.run(
      job("send", {
        steps: [
          step("send")
            .read(iterableReader(() => range(1, 10)))
            .write(writer),
        ],
      }),
    );
    expect(pages).toEqual([range(1, 8), [9, 10]]);
  });
});
