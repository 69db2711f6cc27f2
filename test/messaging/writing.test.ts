import { compositeWriter, job, step, ValidationError, type ChunkStepOptions, type ItemWriter } from "batchwright";
import { outboxWriter, rabbitWriter, type Message, type PostedMessage } from "batchwright/messaging";
import { atLeastOnce, database, tableWriter } from "batchwright/sql";
import { expect, it, onTestFinished } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { brokerProxy } from "./broker-proxy.ts";
import { AMQP_URL, describeRabbit, onEachBroker, rabbitQueue, testQueue, uniqueName, type Plain } from "./brokers.ts";

/** Sends 1 to 25 in chunks of 10, and then shows each call's items to `visit`. */
function sending(
  writer: ItemWriter<number>,
  options: ChunkStepOptions = {},
  visit = (_items: readonly number[]): unknown => 0,
) {
  const send = step("send", { chunkSize: 10, ...options })
    .read(numbers(25))
    .write(compositeWriter([writer, visit]));
  return job("send", { steps: [send] });
}

function refusing(n: number, error = new Error("Not now.")) {
  return (items: readonly number[]) => {
    if (items.includes(n)) throw error;
  };
}

const bodies = (messages: readonly Plain[]) => messages.map(({ body }) => Number(body));

onEachBroker("a writer of messages", (broker) => {
  onEachDatabase("with its outbox", (dialect) => {
    it.each(["the repository", "a business database"])("in %s sends only what commits, once", async (where) => {
      const { launcher } = await testBatch(where === "the repository" ? dialect : "sqlite");
      const queue = await testQueue(broker);
      const options = where === "the repository" ? {} : { database: database((await testDatabase(dialect)).url) };
      await failureOf(launcher.run(sending(queue.writer(), options, refusing(15))));
      expect(bodies(await queue.sent())).toEqual(range(1, 10));
      const skipping = { ...options, skip: { limit: 1 } };
      await launcher.run(sending(queue.writer(), skipping, refusing(15, new ValidationError("Never."))));
      const sent = await queue.sent();
      expect(bodies(sent)).toEqual(range(1, 25).filter((n) => n !== 15));
      expect(new Set(sent.map(({ id }) => id)).size).toBe(24);
    });
  });

  it("is refused inside atLeastOnce, whose transaction is not where its outbox is read", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const elsewhere = tableWriter("items", { database: database((await testBatch("sqlite")).url) });
    const send = step("send")
      .read(numbers(3))
      .process((n) => ({ n }))
      .write(compositeWriter([elsewhere, atLeastOnce(queue.writer())]));
    expect((await failureOf(launcher.run(job("send", { steps: [send] })))).message).toContain("inside atLeastOnce()");
  });

  it("rejects text that was cut inside an emoji, and does not send another character", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const writer = queue.writer<number>({ format: (n) => ({ body: n === 3 ? "🙂".slice(0, 1) : String(n) }) });
    await launcher.run(sending(writer, { skip: { limit: 1 } }));
    expect(bodies(await queue.sent())).toEqual(range(1, 25).filter((n) => n !== 3));
  });

  it("sends all of an atomic step or nothing, and leaves the outbox empty", async () => {
    const [{ launcher, column }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    await failureOf(launcher.run(sending(queue.writer(), { atomic: true }, refusing(25))));
    expect(await queue.sent()).toEqual([]);
    await launcher.run(sending(queue.writer(), { atomic: true }));
    expect([bodies(await queue.sent()), await column("select ordinal from BATCH_MESSAGE_OUTBOX")]).toEqual([
      range(1, 25),
      [],
    ]);
  });

  it("connects again after a lost connection", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const proxy = await brokerProxy(queue.url);
    await launcher.run(sending(queue.writer({}, proxy.url), {}, (items) => items.includes(15) && proxy.cut()));
    expect(bodies(await queue.sent())).toEqual(range(1, 25));
  });

  it("has the restart send what committed while the broker was away", async () => {
    const [{ launcher, column }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const proxy = await brokerProxy(queue.url);
    const writer = queue.writer<number>({}, proxy.url);
    const running = await launcher.start(sending(writer, {}, (items) => items.includes(15) && proxy.down()));
    await expect.poll(() => column("select ordinal from BATCH_MESSAGE_OUTBOX order by 1")).toEqual(range(11, 20));
    running.fail(new Error("Given up."));
    await failureOf(running.completion);
    expect(bodies(await queue.sent())).toEqual(range(1, 10));
    proxy.up();
    await launcher.run(sending(writer));
    expect(bodies(await queue.sent())).toEqual(range(1, 25));
  });

  it("repeats, on RabbitMQ alone and under the same ids, what was sent just before a failure", async () => {
    const [{ launcher, query }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    await query("create trigger stuck before delete on BATCH_MESSAGE_OUTBOX begin select raise(abort, 'stuck'); end");
    await failureOf(launcher.run(sending(queue.writer())));
    await query("drop trigger stuck");
    await launcher.run(sending(queue.writer()));
    const sent = await queue.sent();
    expect(bodies(sent)).toEqual([...(broker === "rabbitmq" ? range(1, 10) : []), ...range(1, 25)]);
    expect(new Set(sent.map(({ id }) => id)).size).toBe(25);
  });

  it("carries ids, headers and bytes, and rejects before the commit what no broker would take", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await testQueue(broker)];
    const writer = queue.writer<number>({
      id: (n) => (n > 2 ? "x".repeat(256) : `order-${n}`),
      format: (n) => ({ body: n === 1 ? Uint8Array.of(0, 255) : "東京\0", headers: { n: `№${n}` } }),
    });
    const { steps } = await launcher.run(sending(writer, { skip: { limit: 23 } }));
    expect(steps[0]).toMatchObject({ written: 2, skipped: { write: 23 } });
    const found: Message[] = [];
    const read = step("read")
      .read(queue.reader({ parse: (message) => message }))
      .write((all) => found.push(...all));
    await launcher.run(job("read", { steps: [read] }));
    expect(found).toMatchObject([
      { id: "order-1", body: Buffer.of(0, 255), headers: { n: "№1" } },
      { id: "order-2", body: Buffer.from("東京\0"), headers: { n: "№2" } },
    ]);
  });
});

describeRabbit("rabbitWriter", () => {
  it("keeps a message that no queue takes, and sends it once one is bound", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await rabbitQueue()];
    const exchange = uniqueName();
    await queue.channel.assertExchange(exchange, "direct", { durable: false });
    onTestFinished(async () => {
      await queue.channel.deleteExchange(exchange);
    });
    await queue.channel.bindQueue(queue.name, exchange, "low");
    const send = sending(rabbitWriter(AMQP_URL, { exchange, routingKey: (n) => (n > 20 ? "high" : "low") }));
    expect((await failureOf(launcher.run(send))).message).toContain('routing key "high"');
    await queue.channel.bindQueue(queue.name, exchange, "high");
    await launcher.run(send);
    expect(bodies(await queue.sent())).toEqual(range(1, 25));
  });

  it("rejects a CC header, which the broker would refuse for ever at the head of the outbox", async () => {
    const [{ launcher }, queue] = [await testBatch("sqlite"), await rabbitQueue()];
    const format = (n: number) => ({ body: String(n), headers: n === 3 ? { CC: "audit" } : undefined });
    await launcher.run(sending(queue.writer({ format }), { skip: { limit: 1 } }));
    expect(bodies(await queue.sent())).toEqual(range(1, 25).filter((n) => n !== 3));
  });

  it("fails before it commits anything if the queue is not there", async () => {
    const { launcher, items } = await testBatch("sqlite");
    const writer = compositeWriter([insertItems, rabbitWriter(AMQP_URL, { queue: uniqueName() })]);
    expect((await failureOf(launcher.run(sending(writer)))).message).toContain("NOT_FOUND");
    expect(await items()).toEqual([]);
  });
});

it("outboxWriter sends to any destination, and again under the same ids if it was not told that they arrived", async () => {
  const { launcher } = await testBatch("sqlite");
  const calls: PostedMessage[][] = [];
  const send = async (messages: readonly PostedMessage[]) => {
    if (calls.push([...messages]) === 2) throw new Error("The reply was lost.");
  };
  await launcher.run(sending(outboxWriter({ kind: "list", connect: async () => ({ send, close: async () => {} }) })));
  expect(calls.map((messages) => messages.length)).toEqual([10, 10, 10, 5]);
  expect(calls[2]).toEqual(calls[1]);
});
