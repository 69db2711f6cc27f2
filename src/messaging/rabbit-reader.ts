import type { ConsumeMessage } from "amqplib";
import type { Log } from "../domain/log.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { BrokerAddress } from "./broker-address.ts";
import { messageReader, READER_OPTIONS, type MessageReaderOptions, type Subscription } from "./message-reader.ts";
import type { Message } from "./message.ts";
import { checkOptions } from "./option-checks.ts";
import { openRabbit, type RabbitChannel } from "./rabbit-channel.ts";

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
      subscribe: ({ log }) => openRabbit(address, log, async (rabbit) => new QueueSubscription(rabbit, queue, log)),
    },
    options,
  );
}

interface Delivery extends Message {
  readonly native: ConsumeMessage;
}

/** How long a first message is waited for, and then the rest of a full batch. */
const WAIT_MS = 50;
/** One chunk commits while the next is processed and a third arrives. */
const BATCHES_IN_FLIGHT = 3;

class QueueSubscription implements Subscription<Delivery> {
  readonly #rabbit: RabbitChannel;
  readonly #queue: string;
  readonly #log: Log;
  readonly #reading: string;
  readonly #arrived: Delivery[] = [];
  #isConsuming = false;
  #onArrival: (() => void) | undefined;

  constructor(rabbit: RabbitChannel, queue: string, log: Log) {
    this.#rabbit = rabbit;
    this.#queue = queue;
    this.#log = log;
    this.#reading = `read queue "${queue}"`;
  }

  receive(limit: number): Promise<Delivery[]> {
    return this.#rabbit.attempt(this.#reading, async () => {
      if (!this.#isConsuming) await this.#consume(limit);
      await this.#waitFor(1);
      if (this.#arrived.length > 0) await this.#waitFor(limit);
      return this.#arrived.splice(0, limit);
    });
  }

  acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    const last = deliveries.at(-1);
    const { channel } = this.#rabbit;
    return this.#rabbit.attempt(
      `acknowledge messages of "${this.#queue}"`,
      () => last && channel.ack(last.native, true),
    );
  }

  isDrained(): Promise<boolean> {
    const { channel } = this.#rabbit;
    return this.#rabbit.attempt(this.#reading, async () => {
      if ((await channel.checkQueue(this.#queue)).messageCount > 0) return false;
      // Messages that had left the queue by the first answer arrive before the second.
      const { messageCount, consumerCount } = await channel.checkQueue(this.#queue);
      if (messageCount > 0 || this.#arrived.length > 0) return false;
      if (consumerCount > 1) this.#log.info(`Queue "${this.#queue}" is empty, but for what its other consumers hold.`);
      return true;
    });
  }

  close(): Promise<void> {
    return this.#rabbit.close();
  }

  async #consume(limit: number): Promise<void> {
    const { channel } = this.#rabbit;
    this.#isConsuming = true;
    await channel.prefetch(BATCHES_IN_FLIGHT * limit);
    await channel.consume(this.#queue, (native) => {
      if (!native)
        return this.#rabbit.fail(new Error("The broker cancelled the consumer, as when a queue is deleted."));
      const { content, properties, fields } = native;
      const { messageId: id, headers = {} } = properties;
      this.#arrived.push({ id, body: content, headers, routingKey: fields.routingKey, native });
      this.#onArrival?.();
    });
  }

  async #waitFor(count: number): Promise<void> {
    if (this.#arrived.length >= count) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      timer = setTimeout(resolve, WAIT_MS);
      this.#onArrival = () => {
        if (this.#arrived.length >= count) resolve();
      };
    });
    clearTimeout(timer);
  }
}
