import { randomBytes } from "node:crypto";
import type { OutgoingMessage, PostedMessage } from "../domain/message.ts";
import { retry } from "../domain/retry.ts";
import type { StepScope } from "../domain/scope.ts";
import { JobDefinitionError, messageOf, ValidationError } from "../errors/errors.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { messageStoreOf, Outbox } from "../repository/messages.ts";
import { closeOnError, settled } from "../runtime/awaitable.ts";
import { jsonText } from "../values/exact-json.ts";
import { wellFormed } from "../values/utf8-builder.ts";
import { isName, MAX_NAME_BYTES, RECONNECTING } from "./broker-address.ts";

export interface OutboxWriterOptions<Item> {
  /** Makes the message. The default sends the item as JSON. */
  readonly format?: (item: Item) => OutgoingMessage;
  /** The message's id. The default is unlike that of any other message. */
  readonly id?: (item: Item) => string;
}

export const WRITER_OPTIONS = ["format", "id"];

/** Where an outbox sends its messages. */
export interface MessageDestination<Item> {
  /** Names the destination, without a password. A restart is refused if it has changed. */
  readonly kind: string;
  routingKey?(item: Item): string;
  /** Throws a ValidationError for a message that the broker would never take, which must not commit. */
  check?(message: PostedMessage): void;
  connect(scope: StepScope): Promise<Sender>;
}

export interface Sender {
  /** Resolves when the broker has taken all of them. `outbox` is the id of the series that their ordinals count in. */
  send(messages: readonly PostedMessage[], outbox: string): Promise<void>;
  close(): Promise<void>;
}

interface OutboxState {
  /** Random, so that ids differ between writers, steps, instances and repositories. */
  readonly outbox: string;
  readonly posted: number;
}

/** RabbitMQ 4's default. A message that committed and was then refused would hold up all those after it. */
const MAX_BODY_BYTES = 16 * 2 ** 20;
const MAX_HEADER_BYTES = 32 * 2 ** 10;

/**
 * Writes messages to a table in the chunk's transaction, and sends them after its commit. A chunk that rolls back sends
 * nothing. What has committed is sent, by the restart if need be, and always under the same id.
 */
export function outboxWriter<Item>(
  destination: MessageDestination<Item>,
  options: OutboxWriterOptions<Item> = {},
): ItemWriter<Item> {
  const writer: ItemWriter<Item, OutboxState | undefined> = {
    kind: destination.kind,
    replayable: true,

    async open(state = { outbox: randomBytes(16).toString("hex"), posted: 0 }, scope) {
      const { format = (item) => ({ body: jsonText(item), contentType: "application/json" }), id } = options;
      let { posted } = state;
      const toMessage = (item: Item, ordinal: number): PostedMessage => {
        const { body, headers, contentType }: Partial<OutgoingMessage> = format(item) ?? {};
        if (typeof body !== "string" && !(body instanceof Uint8Array)) {
          throw new JobDefinitionError("format must return { body }, with a string or bytes as the body.");
        }
        const routingKey = destination.routingKey?.(item);
        const name = id ? id(item) : `${state.outbox}-${ordinal}`;
        const message = { id: name, ordinal, routingKey, headers, contentType, body };
        check(message);
        destination.check?.(message);
        return message;
      };
      // A dry run makes and checks the messages, and neither keeps nor sends them.
      if (scope.dryRun) return { write: (items) => items.forEach((item) => toMessage(item, ++posted)) };
      if (messageStoreOf(scope).database !== scope.target) {
        throw new JobDefinitionError(
          "A writer of messages has its outbox in the step's own transaction, so it cannot be inside atLeastOnce().",
        );
      }
      const relay = new Relay(destination, state.outbox, scope);
      await relay.open();
      return {
        write(items, { tx }) {
          const before = posted;
          const messages = items.map((item, index) => toMessage(item, before + index + 1));
          relay.outbox.post(tx, messages);
          posted += items.length;
          tx.onRollback(() => (posted = before));
        },
        async flush({ tx }) {
          tx.onCommit(() => relay.drain());
          await messageStoreOf(scope).declare(tx, "sends");
          return { outbox: state.outbox, posted };
        },
        close: () => relay.close(),
      };
    },

    // An atomic step commits only after its writer has been closed.
    async publish(state, scope) {
      if (!state) return;
      const relay = new Relay(destination, state.outbox, scope);
      await relay.drain().finally(() => relay.close());
    },
  };
  return writer;
}

function check({ id, body, headers = {}, contentType }: PostedMessage): void {
  const name = `text of 1 to ${MAX_NAME_BYTES} bytes`;
  if (!isName(id)) throw new ValidationError(`A message's id must be ${name}.`);
  if (contentType !== undefined && !isName(contentType)) throw new ValidationError(`A contentType must be ${name}.`);
  if (!Object.entries(headers).every(([key, value]) => isName(key) && typeof value === "string")) {
    throw new ValidationError(`The name of a message's header must be ${name}, and its value must be text.`);
  }
  if (Buffer.byteLength(JSON.stringify(headers)) > MAX_HEADER_BYTES) {
    throw new ValidationError("A message's headers may have 32 KiB at most.");
  }
  for (const text of [id, body, ...Object.values(headers)]) if (typeof text === "string") wellFormed(text);
  if (Buffer.byteLength(body) > MAX_BODY_BYTES) throw new ValidationError("A message's body may have 16 MiB at most.");
}

/** Carries messages from an outbox to the broker. */
class Relay<Item> {
  readonly outbox: Outbox;
  readonly #destination: MessageDestination<Item>;
  readonly #id: string;
  readonly #scope: StepScope;
  #sender: Sender | undefined;
  #isClosed = false;

  constructor(destination: MessageDestination<Item>, id: string, scope: StepScope) {
    this.outbox = new Outbox(messageStoreOf(scope), id);
    this.#destination = destination;
    this.#id = id;
    this.#scope = scope;
  }

  /** Connects at once, so that a wrong address fails the step before it commits, and sends what a crash has left. */
  async open(): Promise<void> {
    this.#sender = await this.#destination.connect(this.#scope);
    await closeOnError(this, () => this.drain());
  }

  async drain(): Promise<void> {
    if (this.#isClosed) return;
    const { signal, log } = this.#scope;
    await this.outbox.drain((messages) =>
      retry(() => this.#send(messages), {
        ...RECONNECTING,
        signal,
        onRetry: ({ error }) => log.warn(`The messages stay in the outbox, and are sent again: ${messageOf(error)}`),
      }),
    );
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#disconnect();
  }

  async #send(messages: readonly PostedMessage[]): Promise<void> {
    try {
      this.#sender ??= await this.#destination.connect(this.#scope);
      this.#scope.signal.throwIfAborted();
      await this.#sender.send(messages, this.#id);
    } catch (error) {
      await settled(this.#disconnect());
      throw error;
    }
  }

  async #disconnect(): Promise<void> {
    const sender = this.#sender;
    this.#sender = undefined;
    await sender?.close();
  }
}
