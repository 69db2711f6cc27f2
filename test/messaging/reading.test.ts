import { inspect } from "node:util";
import { idempotencyKey, job, sequenceReader, step, type ItemReader } from "batchwright";
import { rabbitReader, redisStreamReader } from "batchwright/messaging";
import { database } from "batchwright/sql";
import { describe, expect, it } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { failingAt, loading, type Item } from "./loading.ts";
import { brokerProxy } from "./broker-proxy.ts";
import {
  AMQP_URL,
  describeRabbit,
  describeRedis,
  numbered,
  onEachBroker,
  rabbitQueue,
  redisStream,
  testQueue,
  uniqueName,
  type Broker,
} from "./brokers.ts";

async function setUp(broker: Broker, dialect: Dialect = "sqlite") {
  return { ...(await testBatch(dialect)), queue: await testQueue(broker) };
}

onEachBroker("a step that reads messages", (broker) => {
  it("ends a chunk of large messages at its size, and fills those of small ones", async () => {
    const { launcher, queue } = await setUp(broker);
    const text = (n: number) => "x".repeat(n <= 40 ? 1_000_000 : 1);
    await queue.send(range(1, 2000).map((n) => ({ id: `m${n}`, body: JSON.stringify({ n, text: text(n) }) })));
    const chunks: number[][] = [];
    const load = step("load", { chunkSize: 100 })
      .read(queue.reader())
      .write((items) => chunks.push(items.map(({ n }) => n)));

    await launcher.run(job("load", { steps: [load] }));

    expect(chunks.flat()).toEqual(range(1, 2000));
    expect(Math.max(...chunks.map((chunk) => chunk.filter((n) => n <= 40).length))).toBeLessThanOrEqual(10);
    expect(Math.max(...chunks.map(({ length }) => length))).toBe(100);
    expect(await queue.left()).toBe(0);
  });

  onEachDatabase("with its inbox", (dialect) => {
    it("drops a message that comes again in its chunk, in the next, or to a later instance", async () => {
      const { launcher, queue, items } = await setUp(broker, dialect);
      const processed: number[] = [];
      const load = loading(queue.reader(), {}, (n) => processed.push(n));
      await queue.send(numbered([1, 1, ...range(2, 12), 9, ...range(13, 25), ...range(1, 25)]));
      expect((await launcher.run(load, { day: 1 })).steps[0]).toMatchObject({ read: 25, written: 25 });
      await queue.send(numbered([24, 25, 26]));
      await launcher.run(load, { day: 2 });
      expect([await items(), processed, await queue.left()]).toEqual([range(1, 26), range(1, 26), 0]);
    });

    it("writes once a message that two consumers have at the same time", async () => {
      const { launcher, queue, items } = await setUp(broker, dialect);
      const other = await testQueue(broker);
      await queue.send(numbered([1, 2]));
      await other.send(numbered([2, 3]));
      let rival: Promise<unknown> | undefined;
      const overtake = () => (rival ??= launcher.run(loading(other.reader({ source: "one" })), { consumer: 2 }));
      await launcher.run(loading(queue.reader({ source: "one" }), {}, overtake), { consumer: 1 });
      expect([await items(), await queue.left(), await other.left()]).toEqual([[1, 2, 3], 0, 0]);
    });

    it("keeps the ids in the business database that it writes to, until they are old", async () => {
      const { launcher, queue, column } = await setUp(broker);
      const business = await testDatabase(dialect);
      await business.query("create table items (n integer)");
      const load = loading(queue.reader({ keepIdsFor: "1h" }), { database: database(business.url) });
      const inbox = "select count(*) from BATCH_MESSAGE_INBOX";
      const runAfter = async (minutes: number, numbers: number[]) => {
        await queue.send(numbered(numbers));
        await launcher.run(load, { minutes });
        await business.query(`update BATCH_MESSAGE_INBOX set received_ms = received_ms - ${minutes * 60_000}`);
        return business.column(inbox);
      };
      expect(await runAfter(50, [1, 2])).toEqual([2]);
      expect(await runAfter(20, [1, 3])).toEqual([3]);
      expect(await runAfter(0, [4])).toEqual([2]);
      expect(await business.column("select n from items order by n")).toEqual([1, 2, 3, 4]);
      expect(await column(inbox)).toEqual([0]);
    });
  });

  it("acknowledges only what has committed, and a restart reads the rest", async () => {
    const { launcher, queue, items } = await setUp(broker);
    await queue.send(numbered(range(1, 35)));
    await failureOf(launcher.run(loading(queue.reader(), {}, failingAt(25))));
    const committed = (await items()).length;
    expect([committed > 0, committed < 25, await queue.left()]).toEqual([true, true, 35 - committed]);
    await launcher.run(loading(queue.reader()));
    expect([await items(), await queue.left()]).toEqual([range(1, 35), 0]);
  });

  it("runs until it is stopped, and commits what comes without waiting for a full chunk", async () => {
    const { launcher, queue, items } = await setUp(broker);
    const running = await launcher.start(loading(queue.reader({ until: "stopped" }), { chunkSize: 1000 }));
    for (const n of [1, 2]) {
      await queue.send(numbered([n]));
      await expect.poll(items).toEqual(range(1, n));
    }
    running.stop();
    expect((await failureOf(running.completion)).execution.status).toBe("STOPPED");
    expect(await queue.left()).toBe(0);
  });

  it("ends only when the queue has been empty for as long as it is told", async () => {
    const { launcher, queue } = await setUp(broker);
    const start = performance.now();
    await launcher.run(loading(queue.reader({ emptyFor: "600ms" })));
    expect(performance.now() - start).toBeGreaterThanOrEqual(600);
  });

  it("fails on a bad message and leaves it, or skips it once as a reject", async () => {
    const { launcher, explorer, queue, items } = await setUp(broker);
    const bad = [
      { id: "torn", body: '{"n":' },
      { id: "latin", body: Buffer.from('"é"', "latin1") },
    ];
    await queue.send([...bad, ...numbered([1]), ...bad]);
    expect((await failureOf(launcher.run(loading(queue.reader())))).message).toContain("Message torn");
    expect(await queue.left()).toBe(5);
    const { instance } = await launcher.run(loading(queue.reader(), { skip: { limit: 2 } }));
    expect((await explorer.rejects(instance.id)).items).toMatchObject([
      { phase: "read", raw: '{"n":', error: expect.stringContaining("not valid JSON") },
      { phase: "read", error: expect.stringContaining("not UTF-8") },
    ]);
    expect([await items(), await queue.left()]).toEqual([[1], 0]);
  });

  it("keeps large numbers exact, and takes ids from the items if it is told to", async () => {
    const { launcher, queue } = await setUp(broker);
    const bodies = ["9007199254740993", "9007199254740992", "9007199254740993"];
    await queue.send(bodies.map((n) => ({ body: `{"n":${n}}` })));
    const found: unknown[] = [];
    const reader = queue.reader<{ n: bigint }>({ id: ({ n }) => n });
    await launcher.run(
      job("load", {
        steps: [
          step("load")
            .read(reader)
            .write((items) => found.push(...items)),
        ],
      }),
    );
    expect(found).toEqual([{ n: 9007199254740993n }, { n: 9007199254740992n }]);
  });

  it.each([Number.NaN, 2 ** 53])("takes %d for no id, since it would stand for many messages", async (id) => {
    const { launcher, queue } = await setUp(broker);
    await queue.send(numbered([1, 2]));
    const { message } = await failureOf(launcher.run(loading(queue.reader({ id: () => id }))));
    expect([message, await queue.left()]).toEqual([expect.stringContaining("an exact number"), 2]);
  });

  it("makes a message's idempotency key from its id, wherever it stands in the queue", async () => {
    const { launcher, queue } = await setUp(broker);
    const other = await testQueue(broker);
    const keys = new Map<string, number>();
    const calling = (reader: ItemReader<Item>) => {
      const call = step("call")
        .read(reader)
        .write((items, scope) => {
          for (const item of items) keys.set(idempotencyKey(scope, item), item.n);
          throw new Error("Not now.");
        });
      return failureOf(launcher.run(job("call", { steps: [call] })));
    };
    await queue.send(numbered([1]));
    await other.send(numbered([2, 1]));
    for (const each of [queue, other]) await calling(each.reader());
    expect([...keys.values()]).toEqual([1, 2]);
  });

  it("goes on after a lost connection, and repeats nothing", async () => {
    const { launcher, queue, items } = await setUp(broker);
    const proxy = await brokerProxy(queue.url);
    await queue.send(numbered(range(1, 60)));
    const cuts = new Set([15, 45]);
    const reader = queue.reader({ until: "stopped" }, proxy.url);
    const running = await launcher.start(loading(reader, {}, (n) => cuts.delete(n) && proxy.cut()));
    await expect.poll(items).toEqual(range(1, 60));
    running.stop();
    expect((await failureOf(running.completion)).execution.status).toBe("STOPPED");
    expect(await queue.left()).toBeLessThan(60);
    await launcher.run(loading(queue.reader()));
    expect([await items(), cuts.size, await queue.left()]).toEqual([range(1, 60), 0, 0]);
  });

  it("can be one of a sequence, and refuses a wrapper that would lose its acknowledgements", async () => {
    const { launcher, queue, items } = await setUp(broker);
    const other = await testQueue(broker);
    await queue.send(numbered([1, 2]));
    await other.send(numbered([3]));
    const careless: ItemReader<Item> = {
      async open(position, scope) {
        const open = await queue.reader().open(position, scope);
        const read = async (limit: number) => ({ records: (await open.read(limit))?.records ?? [] });
        return { read, position: () => open.position(), close: () => open.close?.() };
      },
    };
    expect((await failureOf(launcher.run(loading(careless)))).message).toContain("enlist");
    await launcher.run(loading(sequenceReader([queue.reader(), other.reader()])));
    expect([await items(), await queue.left(), await other.left()]).toEqual([[1, 2, 3], 0, 0]);
  });

  it("shows and stores no password when it is refused", async () => {
    const { launcher, explorer, queue, logged } = await setUp(broker);
    const url = Object.assign(new URL(queue.url), { username: uniqueName(), password: "hunter2%2Fx" });
    const error = await failureOf(launcher.run(loading(queue.reader({}, url.href))));
    expect(error.message).toMatch(/Cannot connect to \w+ at \w+:\/\/[^@]*(ACCESS.REFUSED|WRONGPASS)/);
    const all = [error, logged, await explorer.execution(error.execution.id)];
    expect(inspect(all, { depth: null, showHidden: true })).not.toContain("hunter2");
  });
});

describeRabbit("rabbitReader", () => {
  it("refuses a message without an id, unless at least once will do", async () => {
    const { launcher, queue, items } = await setUp("rabbitmq");
    await queue.send([{ body: '{"n":1}' }, { body: '{"n":1}' }]);
    expect((await failureOf(launcher.run(loading(queue.reader())))).message).toContain("atLeastOnce: true");
    await launcher.run(loading(queue.reader({ atLeastOnce: true })));
    expect([await items(), await queue.left()]).toEqual([[1, 1], 0]);
  });

  it("does not take for a repeat a message whose id has lost bytes that were no text", async () => {
    const { launcher, queue, items } = await setUp("rabbitmq");
    await queue.send([1, 2].map((n) => ({ id: "\uFFFD", body: `{"n":${n}}` })));
    expect((await failureOf(launcher.run(loading(queue.reader())))).message).toContain("id that is text");
    await launcher.run(loading(queue.reader({ id: ({ n }) => n })));
    expect(await items()).toEqual([1, 2]);
  });

  it("fails on a queue that is not there, or that is deleted under it", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const missing = await failureOf(launcher.run(loading(rabbitReader(AMQP_URL, { queue: uniqueName() })), { n: 1 }));
    expect(missing.message).toContain("NOT_FOUND");
    const queue = await rabbitQueue();
    await queue.send(numbered([1]));
    const running = await launcher.start(loading(queue.reader({ until: "stopped" })));
    await expect.poll(items).toEqual([1]);
    await queue.channel.deleteQueue(queue.name);
    expect((await failureOf(running.completion)).message).toContain("cancelled the consumer");
  });
});

describeRedis("redisStreamReader", () => {
  it("reads any fields under the entries' own ids, in a group that it makes", async () => {
    const [{ launcher, items }, { redis, name, url }] = [await testBatch("sqlite"), await redisStream()];
    for (const n of [1, 1]) await redis.xadd(name, "*", "n", n);
    const parse = ({ headers }) => ({ n: Number(headers.n) });
    await launcher.run(loading(redisStreamReader(url, { stream: name, group: "new", parse })));
    expect([await items(), await redis.xinfo("CONSUMERS", name, "new")]).toEqual([[1, 1], []]);
  });

  it("tells apart ids that are bytes and no text", async () => {
    const [{ launcher, items }, queue] = [await testBatch("sqlite"), await redisStream()];
    for (const n of [128, 129])
      await queue.redis.xadd(queue.name, "*", "messageId", Buffer.of(n), "body", `{"n":${n}}`);
    await launcher.run(loading(queue.reader()));
    expect(await items()).toEqual([128, 129]);
  });

  it("takes over what another consumer has left, once that is old enough", async () => {
    const [{ launcher, items }, queue] = [await testBatch("sqlite"), await redisStream()];
    await queue.send(numbered([1, 2, 3]));
    await queue.redis.xreadgroup("GROUP", "tests", "gone", "COUNT", 2, "STREAMS", queue.name, ">");
    const reader = (claimAfter) =>
      redisStreamReader<Item>(queue.url, { stream: queue.name, group: "tests", claimAfter });
    await launcher.run(loading(reader("1h")), { run: 1 });
    expect(await items()).toEqual([3]);
    await launcher.run(loading(reader("1ms")), { run: 2 });
    expect([await items(), await queue.left()]).toEqual([[1, 2, 3], 0]);
  });

  it("warns of entries that were deleted while they were pending", async () => {
    const [{ launcher, items, logged }, queue] = [await testBatch("sqlite"), await redisStream()];
    await queue.send(numbered([1, 2, 3]));
    await failureOf(launcher.run(loading(queue.reader(), {}, failingAt(1))));
    for (const [id] of (await queue.redis.xrange(queue.name, "-", "+")).slice(1))
      await queue.redis.xdel(queue.name, id);
    await launcher.run(loading(queue.reader()));
    expect([await items(), await queue.left()]).toEqual([[1], 0]);
    expect(logged).toContainEqual(
      expect.objectContaining({ level: "warn", message: expect.stringContaining("deleted") }),
    );
  });
});

describe("a reader's definition", () => {
  it.each(["amqp://app:hunter2/x@127.0.0.1", "amqp://app:123#hunter2@127.0.0.1", "redis://:hunter2@127.0.0.1", ""])(
    "refuses the URL %j without showing it",
    (url) => expect(() => rabbitReader(url, { queue: "q" })).toThrow(/^(?!.*hunter2).*must have the form amqp:/),
  );

  it("refuses options that are missing or misspelt", () => {
    const define = (options) => () => redisStreamReader("redis://127.0.0.1", options);
    expect(define({ stream: "s" })).toThrow("needs group");
    expect(define({ stream: "s", group: "g", untill: "stopped" })).toThrow('no option "untill"');
    expect(define({ stream: "s", group: "g", until: "stop" })).toThrow('"empty" or "stopped"');
  });
});
