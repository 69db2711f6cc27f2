import { randomBytes } from "node:crypto";
import { connect } from "amqplib";
import type { ItemReader, ItemWriter } from "batchwright";
import {
  rabbitReader,
  rabbitWriter,
  redisStreamReader,
  redisStreamWriter,
  type MessageReaderOptions,
  type OutboxWriterOptions,
} from "batchwright/messaging";
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { describeWith } from "../support/servers.ts";

export type Broker = "rabbitmq" | "redis";

export const AMQP_URL = process.env.BATCHWRIGHT_TEST_AMQP ?? "";
export const REDIS_URL = process.env.BATCHWRIGHT_TEST_REDIS ?? "";

export const describeRabbit = describeWith(AMQP_URL);
export const describeRedis = describeWith(REDIS_URL);

/** Declares the same suite once for each broker. */
export function onEachBroker(name: string, suite: (broker: Broker) => void) {
  describeRabbit(`${name} on RabbitMQ`, () => suite("rabbitmq"));
  describeRedis(`${name} on Redis`, () => suite("redis"));
}

export interface Plain {
  readonly id?: string | undefined;
  readonly body: string | Buffer;
}

/** For each number, a message with that id and the body `{ n }`. */
export function numbered(numbers: readonly number[]): Plain[] {
  return numbers.map((n) => ({ id: `m${n}`, body: JSON.stringify({ n }) }));
}

export interface TestQueue {
  readonly url: string;
  readonly name: string;
  readonly send: (messages: readonly Plain[]) => Promise<unknown>;
  /** How many messages have not been acknowledged. It is right only while no step reads the queue. */
  readonly left: () => Promise<number>;
  /** All that has been sent to a queue that no step reads. */
  readonly sent: () => Promise<Plain[]>;
  readonly reader: <Item = { n: number }>(options?: MessageReaderOptions<Item>, url?: string) => ItemReader<Item>;
  readonly writer: <Item>(options?: OutboxWriterOptions<Item>, url?: string) => ItemWriter<Item>;
}

export function uniqueName() {
  return `batchwright-test-${randomBytes(6).toString("hex")}`;
}

/** An empty queue that is removed after the test. */
export function testQueue(broker: Broker): Promise<TestQueue> {
  return broker === "rabbitmq" ? rabbitQueue() : redisStream();
}

export async function rabbitQueue(settings: Record<string, unknown> = {}) {
  const name = uniqueName();
  const connection = await connect(AMQP_URL, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(name, { durable: true, arguments: settings });
  onTestFinished(async () => {
    for (const each of [name, `batchwright-returned-${name}`]) await channel.deleteQueue(each);
    await connection.close();
  });
  const seen: Plain[] = [];
  const left = async () => {
    // What a consumer holds is counted only once the broker has noticed that it is gone.
    for (;;)
      if ((await channel.checkQueue(name)).consumerCount === 0) return (await channel.checkQueue(name)).messageCount;
  };
  const queue: TestQueue = {
    url: AMQP_URL,
    name,
    left,
    send(messages) {
      for (const { id, body } of messages) channel.sendToQueue(name, Buffer.from(body), { messageId: id });
      return channel.waitForConfirms();
    },
    async sent() {
      for (let message; (message = await channel.get(name, { noAck: true }));) {
        seen.push({ id: message.properties.messageId, body: message.content.toString() });
      }
      return [...seen];
    },
    reader: (options, url = AMQP_URL) => rabbitReader(url, { queue: name, ...options }),
    writer: (options, url = AMQP_URL) => rabbitWriter(url, { queue: name, ...options }),
  };
  return { ...queue, channel };
}

export async function redisStream() {
  const name = uniqueName();
  const redis = new Redis(REDIS_URL, { protocol: 2 });
  await redis.xgroup("CREATE", name, "tests", "0", "MKSTREAM");
  onTestFinished(async () => {
    await redis.del(await redis.keys(`${name}*`));
    redis.disconnect();
  });
  const queue: TestQueue = {
    url: REDIS_URL,
    name,
    send: (messages) =>
      Promise.all(
        messages.map(({ id, body }) => redis.xadd(name, "*", ...(id ? ["messageId", id] : []), "body", body)),
      ),
    async left() {
      const [group = []] = (await redis.xinfo("GROUPS", name)) as string[][];
      const field = (key: string) => group[group.indexOf(key) + 1];
      return Number(field("pending")) + (await redis.xrange(name, `(${field("last-delivered-id")}`, "+")).length;
    },
    sent: async () => (await redis.xrange(name, "-", "+")).map(([, [, id, , body = ""]]) => ({ id, body })),
    reader: (options, url = REDIS_URL) => redisStreamReader(url, { stream: name, group: "tests", ...options }),
    writer: (options, url = REDIS_URL) => redisStreamWriter(url, { stream: name, ...options }),
  };
  return { ...queue, redis };
}
