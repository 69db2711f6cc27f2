import { BatchError, JobDefinitionError, ValidationError } from "../errors/errors.ts";
import type { ItemReader } from "../item/item-reader.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { messageStoreOf, QueueFlag } from "../repository/messages.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import { BrokerAddress, checkOptions, isName, MAX_NAME_BYTES } from "./broker-address.ts";
import { messageReader, READER_OPTIONS, type MessageReaderOptions } from "./message-reader.ts";
import { outboxWriter, WRITER_OPTIONS, type OutboxWriterOptions, type Sender } from "./outbox-writer.ts";
import { openRabbit, type RabbitConnection } from "./rabbit-connection.ts";
import { subscribeToQueue } from "./rabbit-subscription.ts";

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
      async subscribe(scope) {
        const atRisk = new QueueFlag(messageStoreOf(scope), `returned to ${address.location} ${queue}`);
        const rabbit = await openRabbit(address, scope.log);
        return closeOnError(rabbit, () => subscribeToQueue(rabbit, queue, atRisk, scope));
      },
    },
    options,
  );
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

function sender(rabbit: RabbitConnection, name: string, exchange: string, mandatory: boolean): Sender {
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
