import { setTimeout as sleep } from "node:timers/promises";
import type { ChannelModel, ConfirmChannel, ConsumeMessage } from "amqplib";
import type { Message } from "../domain/message.ts";
import type { StepScope } from "../domain/scope.ts";
import { BatchError, JobDefinitionError, ValidationError } from "../errors/errors.ts";
import { MAX_BATCH_BYTES, type ItemReader } from "../item/item-reader.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { closeOnError, settled } from "../runtime/awaitable.ts";
import { withPeers } from "../runtime/own-package.ts";
import type { Log } from "../secrets/log.ts";
import { BrokerAddress, checkOptions, isName, MAX_NAME_BYTES, type ConnectionMonitor } from "./broker-address.ts";
import {
  bodyBytes,
  messageReader,
  READER_OPTIONS,
  type MessageReaderOptions,
  type Subscription,
} from "./message-reader.ts";
import { outboxWriter, WRITER_OPTIONS, type OutboxWriterOptions, type Sender } from "./outbox-writer.ts";

export interface RabbitReaderOptions<Item> extends MessageReaderOptions<Item> {
  /** The queue must exist. */
  readonly queue: string;
}

/** Reads a RabbitMQ queue exactly once. `url` is `amqp://USER:PASSWORD@HOST/VHOST` or `amqps://…`. */
export function rabbitReader<Item = unknown>(url: string, options: RabbitReaderOptions<Item>): ItemReader<Item> {
  checkOptions("rabbitReader", options, { queue: options?.queue }, READER_OPTIONS);
  const address = new BrokerAddress(url, "amqp");
  const { queue } = options;
  return messageReader(
    {
      kind: `rabbitmq queue ${queue}`,
      location: `${address.location} ${queue}`,
      subscribe: async (scope) => subscribeToQueue(await openRabbit(address, scope.log), queue, scope),
    },
    options,
  );
}

interface Delivery extends Message {
  readonly native: ConsumeMessage;
}

/** How long a first message is waited for, and then the rest of a full batch. */
const WAIT_MS = 50;
/** Long, because the broker logs each attempt at a lock that is taken. */
const LOCK_RETRY_MS = 500;
/** One chunk commits while the next is processed and a third arrives. */
const BATCHES_IN_FLIGHT = 3;
/** The broker limits its prefetch only in messages, so that is small until it is known how large they are. */
const FIRST_BATCH_SIZE = 8;

function subscribeToQueue(rabbit: RabbitChannel, queue: string, { step, log }: StepScope): Subscription<Delivery> {
  const { channel, attempt } = rabbit;
  const reading = `read queue "${queue}"`;
  /** The name of an exclusive queue, which a step holds as a lock for as long as it may hold messages. */
  const lock = `batchwright-${step.key}`;
  const arrived: Delivery[] = [];
  let isWaiting = false;
  let consumer: { readonly tag: string; readonly batchSize: number } | undefined;
  let onArrival: (() => void) | undefined;

  /**
   * A predecessor that is frozen or cut off keeps its messages until the broker drops its connection. Without a wait
   * for that, the step would read past them, and could end without them.
   */
  async function acquireLock(): Promise<boolean> {
    const reservation = await rabbit.reserve(lock);
    if (reservation === "forbidden") {
      log.warn(
        `This account may not declare the queue "${lock}", so the step cannot wait for messages that a frozen ` +
          'predecessor holds. Let it configure "^batchwright-".',
      );
    }
    if (reservation !== "taken") return true;
    if (!isWaiting)
      log.info(
        `Waiting for the broker to drop an earlier connection of this step, which may hold messages of "${queue}".`,
      );
    isWaiting = true;
    await sleep(LOCK_RETRY_MS);
    return false;
  }

  /** A consumer's prefetch is fixed, so one that is far off is replaced. What it has received stays unacknowledged. */
  async function resize(fitting: number, limit: number): Promise<void> {
    const { tag = "", batchSize = fitting } = consumer ?? {};
    // A new consumer is sent a whole prefetch more, which must not pile up behind a backlog.
    const grows = fitting >= Math.min(2 * batchSize, limit) && arrived.length <= BATCHES_IN_FLIGHT * batchSize;
    if (fitting === batchSize || !(grows || 2 * fitting <= batchSize)) return;
    // In this order, because the broker deletes an auto-delete queue when it has no consumer.
    await consume(fitting);
    await channel.cancel(tag);
  }

  async function consume(batchSize: number): Promise<void> {
    await channel.prefetch(BATCHES_IN_FLIGHT * batchSize);
    const { consumerTag: tag } = await channel.consume(queue, (native) => {
      if (!native) return rabbit.fail(new Error("The broker cancelled the consumer, as when a queue is deleted."));
      const { content, properties, fields } = native;
      const { messageId: id, headers = {} } = properties;
      arrived.push({ id, body: content, headers, routingKey: fields.routingKey, native });
      onArrival?.();
    });
    consumer = { tag, batchSize };
  }

  async function waitFor(count: number): Promise<void> {
    if (arrived.length >= count) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      timer = setTimeout(resolve, WAIT_MS);
      onArrival = () => {
        if (arrived.length >= count) resolve();
      };
    });
    clearTimeout(timer);
  }

  return {
    receive: (limit) =>
      attempt(reading, async () => {
        if (!consumer) {
          if (!(await acquireLock())) return [];
          await consume(Math.min(limit, FIRST_BATCH_SIZE));
        }
        await waitFor(1);
        if (arrived.length === 0) return [];
        const fitting = Math.min(limit, Math.ceil((arrived.length * MAX_BATCH_BYTES) / (bodyBytes(arrived) + 1)));
        await resize(fitting, limit);
        await waitFor(fitting);
        let [count, bytes] = [0, 0];
        for (let next; count < limit && bytes < MAX_BATCH_BYTES && (next = arrived[count]); count++)
          bytes += next.body.length;
        return arrived.splice(0, count);
      }),
    acknowledge(deliveries) {
      const last = deliveries.at(-1);
      return attempt(`acknowledge messages of "${queue}"`, () => last && channel.ack(last.native, true));
    },
    isDrained: () =>
      attempt(reading, async () => {
        if (!consumer || (await channel.checkQueue(queue)).messageCount > 0) return false;
        // Messages that had left the queue by the first answer arrive before the second.
        const { messageCount, consumerCount } = await channel.checkQueue(queue);
        if (messageCount > 0 || arrived.length > 0) return false;
        if (consumerCount > 1) log.info(`Queue "${queue}" is empty, but for what its other consumers hold.`);
        return true;
      }),
    close: () => rabbit.close(),
  };
}

interface ToQueue {
  /** The queue must exist. */
  readonly queue: string;
}

interface ToExchange<Item> {
  /** The exchange must exist. */
  readonly exchange: string;
  /** Default `""`. */
  readonly routingKey?: string | ((item: Item) => string);
  /** False lets the broker drop a message that no queue is bound for. By default that fails the step. */
  readonly mandatory?: boolean;
}

export type RabbitWriterOptions<Item> = OutboxWriterOptions<Item> & (ToQueue | ToExchange<Item>);

/** Sends persistent messages to RabbitMQ through the outbox. After a crash some may come twice, with the same id. */
export function rabbitWriter<Item>(url: string, options: RabbitWriterOptions<Item>): ItemWriter<Item> {
  if (!options) throw new JobDefinitionError("rabbitWriter needs a queue or an exchange.");
  const toExchange = "exchange" in options;
  const names = toExchange ? { exchange: options.exchange } : { queue: options.queue };
  checkOptions("rabbitWriter", options, names, [...(toExchange ? ["routingKey", "mandatory"] : []), ...WRITER_OPTIONS]);
  const address = new BrokerAddress(url, "amqp");
  const route: ToExchange<Item> = toExchange ? options : { exchange: "", routingKey: options.queue };
  const { exchange, routingKey = "", mandatory = true } = route;
  const name = toExchange ? `exchange "${exchange}"` : `queue "${options.queue}"`;
  return outboxWriter(
    {
      kind: `rabbitmq ${name}`,
      routingKey: typeof routingKey === "function" ? routingKey : () => routingKey,
      check(message) {
        const routing = Object.keys(message.headers ?? {}).find((header) => header === "CC" || header === "BCC");
        if (routing) throw new ValidationError(`A header cannot be named "${routing}": RabbitMQ routes by that one.`);
        if (message.routingKey === "" || isName(message.routingKey)) return;
        throw new ValidationError(`A routing key must be text of at most ${MAX_NAME_BYTES} bytes.`);
      },
      async connect({ log }) {
        const rabbit = await openRabbit(address, log);
        const { channel, attempt } = rabbit;
        const find = (): Promise<unknown> =>
          toExchange ? channel.checkExchange(exchange) : channel.checkQueue(options.queue);
        await closeOnError(rabbit, () => attempt(`send to ${name}`, find));
        return sender(rabbit, name, exchange, mandatory);
      },
    },
    options,
  );
}

function sender(rabbit: RabbitChannel, name: string, exchange: string, mandatory: boolean): Sender {
  const { channel } = rabbit;
  // The broker confirms a message that it could not route, but returns it first.
  let unrouted: string | undefined;
  channel.on("return", ({ fields }) => (unrouted ??= fields.routingKey));
  return {
    async send(messages) {
      await rabbit.attempt(`send to ${name}`, () => {
        for (const { id, routingKey = "", body, headers, contentType } of messages) {
          const properties = { messageId: id, persistent: true, mandatory, headers, contentType };
          channel.publish(exchange, routingKey, Buffer.from(body), properties);
        }
        return channel.waitForConfirms();
      });
      if (unrouted === undefined) return;
      // It is no BrokerError, since to try again at once would only repeat the messages that were routed.
      throw new BatchError(
        "MESSAGE_UNROUTED",
        `RabbitMQ has no queue for a message to ${name} with routing key "${unrouted}". ` +
          "The message stays in the outbox. Bind a queue for it, and run the job again.",
      );
    },
    close: () => rabbit.close(),
  };
}

const CONNECT_TIMEOUT_MS = 10_000;

type Reservation = "ours" | "taken" | "forbidden";

/** By AMQP's reply codes ACCESS_REFUSED and RESOURCE_LOCKED. */
const REFUSALS: Readonly<Record<number, Reservation>> = { 403: "forbidden", 405: "taken" };

/** A connection to RabbitMQ with one channel. */
interface RabbitChannel extends ConnectionMonitor {
  readonly channel: ConfirmChannel;
  /** Makes an exclusive queue, which is this connection's until the broker sees that end. Nothing is ever sent to it. */
  reserve(name: string): Promise<Reservation>;
  close(): Promise<void>;
}

async function openRabbit(address: BrokerAddress, log: Log): Promise<RabbitChannel> {
  const { connect } = await withPeers("RabbitMQ", "amqplib", () => import("amqplib"));
  const { attempt, fail } = address.monitor();
  const settings = { noDelay: true, timeout: CONNECT_TIMEOUT_MS, clientProperties: { connection_name: "batchwright" } };
  const connection = await attempt("connect to RabbitMQ", () => connect(address.url, settings));
  connection.on("error", fail).on("close", (error) => fail(error ?? new Error("The connection was closed.")));
  connection.on("blocked", (reason) => log.warn(`RabbitMQ at ${address.location} takes no messages now: ${reason}.`));
  const channel = await closeOnError(connection, () =>
    attempt("open a channel", () => connection.createConfirmChannel()),
  );
  channel.on("error", fail);
  // The connection's close can overtake the channel's last acknowledgements, so the channel is closed first.
  const close = (): Promise<void> => settled(channel.close()).then(() => settled(connection.close()));
  return { channel, attempt, fail, reserve: (name) => reserve(connection, name), close };
}

async function reserve(connection: ChannelModel, name: string): Promise<Reservation> {
  // A refusal closes its channel, and is reported to the call as well.
  const channel = (await connection.createChannel()).on("error", () => undefined);
  try {
    await channel.assertQueue(name, { exclusive: true, durable: false });
    await channel.close();
    return "ours";
  } catch (error) {
    const refusal = REFUSALS[(error as { code: number }).code];
    if (refusal) return refusal;
    throw error;
  }
}
