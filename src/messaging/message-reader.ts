import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import type { Message } from "../domain/message.ts";
import { itemToJson } from "../domain/reject.ts";
import { retry } from "../domain/retry.ts";
import type { StepScope } from "../domain/scope.ts";
import { DryRunRefusedError, JobDefinitionError, messageOf, ParseError, type Origin } from "../errors/errors.ts";
import {
  takesMessages,
  Unreadable,
  type Batch,
  type ItemReader,
  type OpenReader,
  type RejectedRecord,
} from "../item/item-reader.ts";
import { Inbox, messageStoreOf } from "../repository/messages.ts";
import { settled } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { parseJsonRecord, type JsonRecordOptions } from "../values/exact-json.ts";
import { checkChoice } from "../values/option-checks.ts";
import { ConnectionLostError, RECONNECTING } from "./broker-address.ts";

export interface MessageReaderOptions<Item> extends Pick<JsonRecordOptions, "duplicateKeys"> {
  /** When the step ends. Default `"empty"`. */
  readonly until?: "empty" | "stopped";
  /** How long the queue must stay empty for the step to end. Default `"0s"`. */
  readonly emptyFor?: Duration;
  /** Makes the item. The default reads the body as JSON. If it throws, the message is unreadable. */
  readonly parse?: (message: Message) => Item;
  /** What tells a message from all others, where that is not its own id. */
  readonly id?: (item: Item, message: Message) => string | number | bigint | undefined;
  /** Accepts messages that have no id. One of those that is delivered again is written again. */
  readonly atLeastOnce?: boolean;
  /** For how long an id is remembered. Default `"7d"`. */
  readonly keepIdsFor?: Duration;
  /** The name under which ids are remembered. The default is the broker's address and the queue's name. */
  readonly source?: string;
}

export const READER_OPTIONS = [
  "until",
  "emptyFor",
  "parse",
  "duplicateKeys",
  "id",
  "atLeastOnce",
  "keepIdsFor",
  "source",
];

/** A queue from which messages come at least once. */
export interface MessageSource<Delivery extends Message> {
  /** The kind of broker. A restart is refused if it has changed. */
  readonly kind: string;
  /** Tells this queue from all others. It is stored and shown, so it must hold no password. */
  readonly location: string;
  subscribe(scope: StepScope): Promise<Subscription<Delivery>>;
}

export interface Subscription<Delivery extends Message> {
  /** At most `limit` messages or about `MAX_BATCH_BYTES` of them, or none if none has come after a short wait. */
  receive(limit: number): Promise<readonly Delivery[]>;
  /** Is given what each call to `receive` gave, in the same order. */
  acknowledge(deliveries: readonly Delivery[]): Promise<void>;
  /** Whether nothing is left to receive. It is asked only when all that was received has been acknowledged. */
  isDrained(): Promise<boolean>;
  /** What has not been acknowledged must be delivered again. */
  close(): Promise<void>;
}

/** A restart remembers ids under the name that the step started with, even if the broker's address has changed. */
interface MessagePosition {
  readonly source: string;
}

/** A chunk's ids are bound to one statement, and twice as many old ones to another. SQLite binds 32,766 values. */
const MAX_BATCH_SIZE = 10_000;

/**
 * Reads any queue exactly once: a message's id commits with its chunk, the message is acknowledged after that, and one
 * whose id has committed is dropped before a processor sees it.
 */
export function messageReader<Item, Delivery extends Message>(
  source: MessageSource<Delivery>,
  options: MessageReaderOptions<Item> = {},
): ItemReader<Item> {
  const { until = "empty", emptyFor = "0s", keepIdsFor = "7d" } = options;
  if (until !== "empty" && until !== "stopped") {
    throw new JobDefinitionError(`until must be "empty" or "stopped", not ${JSON.stringify(until)}.`);
  }
  checkChoice(options.duplicateKeys, "duplicateKeys", ["first", "last"]);
  const idleTimeout = until === "stopped" ? Infinity : milliseconds(emptyFor, "emptyFor");
  const keepFor = milliseconds(keepIdsFor, "keepIdsFor");
  const reader: ItemReader<Item, MessagePosition> = {
    kind: source.kind,
    changesSource: true,
    async open(position = { source: options.source ?? source.location }, scope) {
      // A reader around this one hides it from the check before the launch.
      if (scope.dryRun)
        throw new DryRunRefusedError(`Step "${scope.step.name}" cannot be part of a dry run: ${TAKES}.`);
      const inbox = new Inbox(messageStoreOf(scope), position.source, keepFor);
      return openMessages({ source, inbox, decode: decoderOf(options), position, idleTimeout, scope });
    },
    reread: (record) => ({ records: [decoderOf(options)(messageFrom(record)).record] }),
  };
  takesMessages.set(reader, TAKES);
  return reader;
}

const TAKES = "it reads a queue, and a broker counts even a delivery that is never acknowledged";

interface Decoded<Item> {
  readonly id: string | undefined;
  readonly record: Item | Unreadable;
  readonly message: Message;
}

function decoderOf<Item>(options: MessageReaderOptions<Item>): (message: Message) => Decoded<Item> {
  const decoder = new TextDecoder();
  const json = { duplicateKeys: options.duplicateKeys };
  const asJson = ({ body }: Message): Item => {
    if (body.length === 0) throw new Error("It has no body. To read other fields, give the reader a parse function.");
    if (!isUtf8(body)) throw new Error("It is not UTF-8. To read other formats, give the reader a parse function.");
    // Only the caller knows what the queue holds, so its type argument is trusted.
    return parseJsonRecord(decoder.decode(body), json) as Item;
  };
  const { parse = asJson, id: identify, atLeastOnce } = options;
  return (message) => {
    // Bytes that were no UTF-8 have all become the same character, so such an id may be another message's too.
    const id = message.id?.includes("\uFFFD") ? undefined : message.id || undefined;
    try {
      const record = parse(message);
      const given = identify ? identify(record, message) : id;
      if (!isExact(given ?? "")) throw new Error("Its id must be a string, a bigint or an exact number.");
      if (String(given ?? "") !== "") return { id: String(given), record, message };
      if (!atLeastOnce) throw new Error(NO_ID);
      return { id: undefined, record, message };
    } catch (cause) {
      const error = new ParseError(`Message ${id ?? "without an id"}: ${messageOf(cause)}`, { cause });
      // The prefix keeps the broker's id from colliding with one that the `id` option gave another message.
      return { id: id && identify ? `unreadable ${id}` : id, record: new Unreadable(error), message };
    }
  };
}

/** NaN, or a number that has been rounded, would stand for many messages, and all but the first would be dropped. */
function isExact(id: unknown): boolean {
  if (typeof id === "number") return Math.abs(id) <= Number.MAX_SAFE_INTEGER;
  return typeof id === "string" || typeof id === "bigint";
}

const NO_ID =
  "A second delivery could not be told from a new message. " +
  "Have the sender set a message id that is text, or give the reader an id function or atLeastOnce: true.";

interface Dependencies<Item, Delivery extends Message> {
  readonly source: MessageSource<Delivery>;
  readonly inbox: Inbox;
  readonly decode: (message: Message) => Decoded<Item>;
  readonly position: MessagePosition;
  /** For how many milliseconds an empty queue is waited for. */
  readonly idleTimeout: number;
  readonly scope: StepScope;
}

async function openMessages<Item, Delivery extends Message>(
  dependencies: Dependencies<Item, Delivery>,
): Promise<OpenReader<Item, MessagePosition>> {
  const { source, inbox, decode, position, idleTimeout, scope } = dependencies;
  const { log, signal } = scope;
  let subscription = await source.subscribe(scope);
  const isPartition = scope.step.partition !== undefined;
  /** The keys that have been handed over and have not yet committed. */
  const inFlight = new Set<string>();
  /** Resolves when all that was handed over has committed and been acknowledged. */
  let caughtUp: Promise<void> | undefined;
  let [isEnlisted, isClosed] = [true, false];

  async function read(limit: number): Promise<Batch<Item> | null> {
    if (!isEnlisted) {
      throw new JobDefinitionError(
        "Messages commit in the batches that they arrive in, so they cannot be grouped or merged as they are " +
          "read. Write them to a table or a file first. A reader that wraps this one must hand on each batch's enlist.",
      );
    }
    for (let losses = 1; ; losses++) {
      try {
        return await nextBatch(limit, () => (losses = 1));
      } catch (error) {
        if (!(error instanceof ConnectionLostError) || isClosed || losses >= RECONNECTING.attempts) throw error;
        log.warn(`The reader connects again: ${error.message}`);
        await reconnect();
      }
    }
  }

  async function reconnect(): Promise<void> {
    // A delivery can be acknowledged only on the connection that it came by.
    await caughtUp;
    await settled(subscription.close());
    subscription = await retry(() => source.subscribe(scope), { ...RECONNECTING, signal });
    if (isClosed) await subscription.close();
  }

  async function nextBatch(limit: number, onAnswer: () => void): Promise<Batch<Item> | null> {
    for (let quietSince = performance.now(); !isClosed;) {
      const deliveries = await subscription.receive(Math.min(limit, MAX_BATCH_SIZE));
      onAnswer();
      if (deliveries.length > 0) {
        const fresh = await deduplicate(deliveries);
        if (fresh.length > 0) return batchOf(fresh, deliveries);
        // These may be repeats of messages whose chunk has yet to commit.
        await caughtUp;
        await subscription.acknowledge(deliveries);
        quietSince = performance.now();
      } else if (performance.now() - quietSince >= idleTimeout) {
        await caughtUp;
        if (await subscription.isDrained()) break;
      }
    }
    return null;
  }

  async function deduplicate(
    deliveries: readonly Delivery[],
  ): Promise<(Decoded<Item> & { key: string | undefined })[]> {
    // Memory is asked before the table. The other way round, a commit between the two would hide an id from both.
    const unseen = deliveries.flatMap((delivery) => {
      const { id, record, message } = decode(delivery);
      const key = id === undefined ? undefined : inbox.keyOf(id);
      if (key !== undefined && inFlight.has(key)) return [];
      if (key !== undefined) inFlight.add(key);
      return { id, record, message, key };
    });
    for (const key of await inbox.known(keysOf(unseen))) inFlight.delete(key);
    const fresh = unseen.filter(({ key }) => key === undefined || inFlight.has(key));
    const dropped = deliveries.length - fresh.length;
    if (dropped > 0) log.info(`Messages that came again were dropped: ${dropped}.`);
    return fresh;
  }

  function batchOf(
    fresh: readonly (Decoded<Item> & { key: string | undefined })[],
    all: readonly Delivery[],
  ): Batch<Item> {
    const keys = keysOf(fresh);
    let catchUp: () => void;
    caughtUp = new Promise((resolve) => (catchUp = resolve));
    const acknowledge = async (): Promise<void> => {
      for (const key of keys) inFlight.delete(key);
      // The chunk has committed either way, and what the broker delivers again is dropped.
      await subscription.acknowledge(all).catch((error: unknown) => log.warn(messageOf(error)));
      catchUp();
    };
    const enlist: Batch<Item>["enlist"] = async ({ tx }) => {
      await inbox.record(tx, keys);
      tx.onCommit(acknowledge);
    };
    isEnlisted = false;
    // A message's place in the queue changes between runs, so one without an id gets a name that no other will have.
    const nameless = randomUUID();
    return {
      records: fresh.map(({ record }) => record),
      bytes: bodyBytes(fresh.map(({ message }) => message)),
      origin(at) {
        const { id = nameless + at, message } = fresh[at] ?? {};
        return {
          source: position.source,
          id,
          // Partitions may share a queue, or each have one with ids of its own.
          ...(isPartition && { key: `${position.source}/${id}`, shared: true }),
          ...(message && asKept(message)),
        };
      },
      // A getter, to detect a wrapping reader that drops `enlist`: its messages would be written and never acknowledged.
      get enlist() {
        isEnlisted = true;
        return enlist;
      },
    };
  }

  const close = (): Promise<void> => {
    isClosed = true;
    return subscription.close();
  };
  return { read, position: () => position, close };
}

/** All that it takes to send a message again. No table keeps a NUL, or bytes that are no UTF-8, as text. */
function asKept({ id, body, headers, routingKey }: Message): Pick<Origin, "raw" | "spelling"> {
  const isText = isUtf8(body) && !body.includes(0);
  const text = isText ? body.toString() : body.toString("latin1").replaceAll("\0", "\u2400");
  // A Redis entry may have all its data in other fields.
  const isBare = body.length === 0 && Object.keys(headers).length > 0;
  const base64 = isText && !isBare ? undefined : body.toString("base64");
  return { raw: isBare ? itemToJson(headers) : text, spelling: { message: { id, headers, routingKey, base64 } } };
}

/** The reverse of {@link asKept}. */
function messageFrom({ raw, spelling }: RejectedRecord): Message {
  const { base64, headers = {}, ...rest } = spelling?.message ?? {};
  const body = base64 === undefined ? Buffer.from(raw) : Buffer.from(base64, "base64");
  return { ...rest, body, headers: base64 === "" ? (JSON.parse(raw) as Message["headers"]) : headers } as Message;
}

function bodyBytes(messages: readonly { readonly body: Buffer }[]): number {
  return messages.reduce((sum, { body }) => sum + body.length, 0);
}

function keysOf(messages: readonly { readonly key: string | undefined }[]): string[] {
  return messages.flatMap(({ key }) => key ?? []);
}
