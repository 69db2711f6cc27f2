import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ConfirmChannel } from "amqplib";
import type { Message } from "../domain/message.ts";
import type { StepScope } from "../domain/scope.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import type { QueueFlag } from "../repository/messages.ts";
import { isName } from "./broker-address.ts";
import type { Subscription } from "./message-reader.ts";
import type { RabbitConnection } from "./rabbit-connection.ts";
import { RabbitConsumer, type Delivery } from "./rabbit-consumer.ts";

/** Long, because the broker logs each attempt at a lock that is taken. */
const LOCK_RETRY_MS = 500;

/** Holds a moved message's routing key and headers. Left in place, a `CC` header would route the copy again. */
const ORIGINAL = "x-batchwright-original";

/**
 * Receives a queue's messages. A quorum queue drops a message that has been returned to it too often, and each failure or
 * kill returns a whole prefetch. Its limit cannot be asked for, so a message that has been returned once is moved to a
 * classic queue, which has no limit. That queue is read first, which keeps the order.
 *
 * Where that is refused, one more delivery may be their last. So `atRisk` is set while a step may hold a quorum queue's
 * messages, and a run that finds it left set takes none unless it can move them.
 */
export async function subscribeToQueue(
  rabbit: RabbitConnection,
  queue: string,
  atRisk: QueueFlag,
  { step, log }: StepScope,
): Promise<Subscription<Delivery>> {
  const { channel, attempt, fail } = rabbit;
  const reading = `read queue "${queue}"`;
  /** The name of an exclusive queue, which a step holds as a lock for as long as it may hold messages. */
  const lock = `batchwright-${step.key}`;
  const returnedQueue = returnedQueueOf(queue);
  const main = new RabbitConsumer(channel, queue, fail);
  let returned: RabbitConsumer | undefined;
  /** What was taken for a move that was refused. */
  let unmoved: Delivery[] = [];
  /** How many messages the step has been given and has not acknowledged. */
  let held = 0;
  const wayOn = `let this account configure and read "${returnedQueue}", and write to "amq.default"`;
  let [hasLock, isWaiting, hasReturned, mayMove] = [false, false, false, true];

  /**
   * A predecessor that is frozen or cut off keeps its messages until the broker drops its connection. Without a wait
   * for that, the step would read past them, and could end without them.
   */
  async function acquireLock(): Promise<boolean> {
    const refusal = await rabbit.refusalOf((own) => own.assertQueue(lock, { exclusive: true, durable: false }));
    if (refusal === "forbidden") {
      log.warn(
        `This account may not declare the queue "${lock}", so the step cannot wait for messages that a frozen ` +
          'predecessor holds. Let it configure "^batchwright-".',
      );
    }
    if (refusal !== "locked") return true;
    if (!isWaiting)
      log.info(
        `Waiting for the broker to drop an earlier connection of this step, which may hold messages of "${queue}".`,
      );
    isWaiting = true;
    await sleep(LOCK_RETRY_MS);
    return false;
  }

  async function findReturned(): Promise<boolean> {
    if (!returned && !(await rabbit.refusalOf((own) => own.checkQueue(returnedQueue))))
      returned = new RabbitConsumer(await rabbit.openChannel(), returnedQueue, fail);
    return (hasReturned = returned !== undefined && !(await returned.isEmpty()));
  }

  /** Resolves to the messages that could not be moved. All are moved before any is in work, where a kill may come. */
  async function moveReturned(limit: number): Promise<Delivery[]> {
    while (mayMove && main.arrived.some(wasReturned)) {
      const deliveries = main.arrived.take(Infinity);
      if (await rabbit.refusalOf((own) => copyTo(own, returnedQueue, deliveries))) {
        mayMove = false;
        log.warn(
          `Messages of "${queue}" have been returned to it, and it drops them at its delivery limit. To keep them safe, ${wayOn}.`,
        );
        return deliveries;
      }
      // One by one, because earlier messages may be in a chunk that has yet to commit.
      for (const { native } of deliveries) channel.ack(native);
      hasReturned = true;
      do await main.fill(limit);
      while (main.arrived.length === 0 && !(await main.isEmpty()));
    }
    return [];
  }

  async function receive(limit: number): Promise<Delivery[]> {
    if (!hasLock) {
      if (!(hasLock = await acquireLock())) return [];
      await findReturned();
    }
    for (;;) {
      if (hasReturned && (await findReturned()) && returned) {
        await returned.fill(limit);
        return returned.arrived.take(limit).map(asFirstSent);
      }
      if (unmoved.length > 0) return unmoved.splice(0, limit);
      // Messages that another step moves must not arrive where nobody looks.
      await returned?.pause();
      if (returned?.arrived.length) return returned.arrived.take(limit).map(asFirstSent);
      await main.fill(limit);
      unmoved = await moveReturned(limit);
      if (!hasReturned && unmoved.length === 0) return main.arrived.take(limit);
    }
  }

  /** Whether messages wait that no other consumer is about to take. The broker may be slow to drop one that has gone. */
  async function isLeftWaiting(): Promise<boolean> {
    if ((await channel.checkQueue(queue)).consumerCount > 0) await sleep(LOCK_RETRY_MS);
    const { consumerCount, messageCount } = await channel.checkQueue(queue);
    return consumerCount === 0 && messageCount > 0;
  }

  const type = rabbit.hasStreams ? await attempt(reading, () => typeOf(rabbit, queue)) : "other";
  if (type === "stream") {
    throw new JobDefinitionError(
      `"${queue}" is a RabbitMQ stream, which keeps no account of what has been acknowledged. rabbitReader reads classic ` +
        "and quorum queues. Bind one of those to the stream's exchange, or shovel the stream into one.",
    );
  }
  const cannotKeepSafe = async (): Promise<boolean> =>
    (await rabbit.refusalOf((own) => tryCopying(own, returnedQueue))) !== undefined && isLeftWaiting();
  if ((await atRisk.isSet()) && (await attempt(reading, cannotKeepSafe))) {
    throw new BatchError(
      "MESSAGES_AT_RISK",
      `An earlier run has returned messages to "${queue}", which drops them at its delivery limit. The step takes ` +
        `none until it can keep them safe: ${wayOn}.`,
    );
  }
  let isFlagged = type === "quorum";
  if (isFlagged) await atRisk.set(true);
  return {
    async receive(limit) {
      const deliveries = await attempt(reading, () => receive(limit));
      held += deliveries.length;
      // A broker that does not name a queue's type shows it by counting deliveries.
      if (!mayMove && !isFlagged) await atRisk.set((isFlagged = true));
      return deliveries;
    },
    async acknowledge(deliveries) {
      const last = deliveries.at(-1);
      await attempt(`acknowledge messages of "${queue}"`, () => last?.consumer.acknowledgeUpTo(last));
      held -= deliveries.length;
    },
    isDrained: () =>
      attempt(reading, async () => {
        if (!hasLock || !(await main.isEmpty()) || (await findReturned())) return false;
        const { consumerCount } = await channel.checkQueue(queue);
        if (consumerCount > 1) log.info(`Queue "${queue}" is empty, but for what its other consumers hold.`);
        return true;
      }),
    async close() {
      await rabbit.close();
      const hasReturnedNone = held + unmoved.length + main.arrived.length === 0;
      for (const consumer of [main, returned]) consumer?.arrived.clear();
      if (isFlagged && hasReturnedNone) await atRisk.set(false);
    },
  };
}

function returnedQueueOf(queue: string): string {
  const name = `batchwright-returned-${queue}`;
  return isName(name) ? name : `batchwright-returned-${hash("sha256", queue, "hex")}`;
}

function wasReturned({ native, headers }: Omit<Delivery, "body">): boolean {
  return native.fields.redelivered && Number(headers["x-delivery-count"]) > 0;
}

/** Resolves when the broker has the copies on disk. */
async function copyTo(channel: ConfirmChannel, queue: string, deliveries: readonly Delivery[]): Promise<void> {
  await channel.assertQueue(queue, { durable: true, arguments: { "x-queue-type": "classic" } });
  let isRouted = true;
  channel.on("return", () => (isRouted = false));
  for (const { body, headers, routingKey, native } of deliveries) {
    // The broker refuses another account's user id, and a message that has been delivered in time must not expire.
    const { userId: _user, expiration: _expiration, ...properties } = native.properties;
    const original = { [ORIGINAL]: { headers, routingKey } };
    channel.sendToQueue(queue, body, { ...properties, headers: original, persistent: true, mandatory: true });
  }
  await channel.waitForConfirms();
  if (!isRouted) throw new Error(`The queue "${queue}" has been deleted.`);
}

/** Needs the permissions that a copy does. No queue has an empty name, so the message goes nowhere. */
async function tryCopying(channel: ConfirmChannel, queue: string): Promise<void> {
  await copyTo(channel, queue, []);
  channel.publish("", "", Buffer.alloc(0));
  await channel.waitForConfirms();
}

function asFirstSent(delivery: Delivery): Delivery {
  return { ...delivery, ...(delivery.headers[ORIGINAL] as Partial<Message> | undefined) };
}

/** AMQP does not tell a queue's type, but only a stream accepts an offset, and the refusal names any other type. */
async function typeOf(rabbit: RabbitConnection, queue: string): Promise<"stream" | "quorum" | "other"> {
  let isQuorum = false;
  const refusal = await rabbit.refusalOf(async (channel) => {
    channel.on("error", (error: Error) => (isQuorum = error.message.includes("of queue type rabbit_quorum_queue")));
    await channel.prefetch(1);
    await channel.consume(queue, () => undefined, { arguments: { "x-stream-offset": "next" } });
  });
  if (refusal === undefined) return "stream";
  return isQuorum ? "quorum" : "other";
}
