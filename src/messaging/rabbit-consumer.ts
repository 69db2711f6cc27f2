import type { ConfirmChannel, ConsumeMessage } from "amqplib";
import type { Message } from "../domain/message.ts";
import { MAX_BATCH_BYTES } from "../item/item-reader.ts";
import { Backlog } from "./backlog.ts";

export interface Delivery extends Message {
  readonly consumer: RabbitConsumer;
  /** Without its content. */
  readonly native: ConsumeMessage;
}

/** How long a first message is waited for, and then the rest of a full batch. */
const WAIT_MS = 50;
/** One chunk commits while the next is processed and a third arrives. */
const BATCHES_IN_FLIGHT = 3;
/** The broker limits its prefetch only in messages, so that is small until it is known how large they are. */
const FIRST_BATCH_SIZE = 8;

const NO_CONTENT = Buffer.alloc(0);

/** Receives one queue's messages in batches, on a channel that has no other consumer. */
export class RabbitConsumer {
  readonly arrived = new Backlog<Delivery>();
  readonly #channel: ConfirmChannel;
  readonly #queue: string;
  readonly #fail: (error: unknown) => void;
  #current: { readonly tag: string; readonly batchSize: number } | undefined;
  #consumers = 0;
  #onArrival: (() => void) | undefined;

  constructor(channel: ConfirmChannel, queue: string, fail: (error: unknown) => void) {
    this.#channel = channel;
    this.#queue = queue;
    this.#fail = fail;
  }

  /** Waits briefly for a batch of up to `limit` messages to be in `arrived`. */
  async fill(limit: number): Promise<void> {
    if (!this.#current) await this.#consume(Math.min(limit, FIRST_BATCH_SIZE));
    await this.#waitFor(1);
    const { length, bytes } = this.arrived;
    if (length === 0) return;
    const fitting = Math.min(limit, Math.ceil((length * MAX_BATCH_BYTES) / (bytes + 1)));
    await this.#resize(fitting, limit);
    await this.#waitFor(fitting);
  }

  /** Acknowledges a delivery and all before it. */
  acknowledgeUpTo({ native }: Delivery): void {
    this.#channel.ack(native, true);
  }

  /** Whether no message is in the queue, on its way here, or in `arrived`. */
  async isEmpty(): Promise<boolean> {
    // Messages that had left the queue by the first answer arrive before the second.
    for (let answers = 0; answers < 2; answers++) {
      if (this.arrived.length > 0 || (await this.#channel.checkQueue(this.#queue)).messageCount > 0) return false;
    }
    return this.arrived.length === 0;
  }

  /** Asks for no more messages until the next `fill`. Those that it has stay unacknowledged. */
  async pause(): Promise<void> {
    if (this.#current) await this.#channel.cancel(this.#current.tag);
    this.#current = undefined;
  }

  /** A consumer's prefetch is fixed, so one that is far off is replaced. What it has received stays unacknowledged. */
  async #resize(fitting: number, limit: number): Promise<void> {
    const { tag = "", batchSize = fitting } = this.#current ?? {};
    // A new consumer is sent a whole prefetch more, which must not pile up behind a backlog.
    const grows = fitting >= Math.min(2 * batchSize, limit) && this.arrived.length <= BATCHES_IN_FLIGHT * batchSize;
    if (fitting === batchSize || !(grows || 2 * fitting <= batchSize)) return;
    // In this order, because the broker deletes an auto-delete queue when it has no consumer.
    await this.#consume(fitting);
    await this.#channel.cancel(tag);
  }

  async #consume(batchSize: number): Promise<void> {
    await this.#channel.prefetch(BATCHES_IN_FLIGHT * batchSize);
    // A quorum queue takes back the messages of a lost channel in the order of their consumers' tags.
    const tag = `batchwright-${String(++this.#consumers).padStart(10, "0")}`;
    await this.#channel.consume(this.#queue, (message) => this.#accept(message), { consumerTag: tag });
    this.#current = { tag, batchSize };
  }

  #accept(message: ConsumeMessage | null): void {
    try {
      if (!message) throw new Error("The broker cancelled the consumer, as when a queue is deleted.");
      const { content: body, properties, fields } = message;
      const { messageId: id, headers = {} } = properties;
      const native = { content: NO_CONTENT, properties, fields };
      this.arrived.add({ id, body, headers, routingKey: fields.routingKey, native, consumer: this });
      this.#onArrival?.();
    } catch (error) {
      this.#fail(error);
    }
  }

  async #waitFor(count: number): Promise<void> {
    if (this.arrived.length >= count) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      timer = setTimeout(resolve, WAIT_MS);
      this.#onArrival = () => {
        if (this.arrived.length >= count) resolve();
      };
    });
    clearTimeout(timer);
  }
}
