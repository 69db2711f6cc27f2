import { isUtf8 } from "node:buffer";
import type { Message, PostedMessage } from "../domain/message.ts";
import type { StepScope } from "../domain/scope.ts";
import { BatchError, ValidationError } from "../errors/errors.ts";
import { MAX_BATCH_BYTES, type ItemReader } from "../item/item-reader.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { closeOnError, settled } from "../runtime/awaitable.ts";
import { withPeers } from "../runtime/own-package.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { BrokerAddress, checkOptions, SILENCE_SECONDS } from "./broker-address.ts";
import { messageReader, READER_OPTIONS, type MessageReaderOptions, type Subscription } from "./message-reader.ts";
import { outboxWriter, WRITER_OPTIONS, type OutboxWriterOptions } from "./outbox-writer.ts";
import { JOIN, LEAVE_IF_DONE, MISSED, RENEW, TAKE } from "./redis-scripts.ts";

export interface RedisStreamReaderOptions<Item> extends MessageReaderOptions<Item> {
  readonly stream: string;
  /** The consumer group. If it is not there, it is made at the start of the stream. */
  readonly group: string;
  /** Takes over entries on which another consumer has not renewed its claim for this long. Default `"1m"`. */
  readonly claimAfter?: Duration;
}

/** Reads a Redis stream exactly once, in a consumer group. `url` is `redis://USER:PASSWORD@HOST/DB` or `rediss://…`. */
export function redisStreamReader<Item = unknown>(
  url: string,
  options: RedisStreamReaderOptions<Item>,
): ItemReader<Item> {
  const names = { stream: options?.stream, group: options?.group };
  checkOptions("redisStreamReader", options, names, ["claimAfter", ...READER_OPTIONS]);
  const address = new BrokerAddress(url, "redis");
  const { stream, group } = names;
  const claimAfter = Math.ceil(milliseconds(options.claimAfter ?? "1m", "claimAfter"));
  return messageReader(
    {
      kind: `redis stream ${stream}`,
      location: `${address.location} ${stream} ${group}`,
      subscribe: async (scope) =>
        closeOnError(await connectRedis(address), (redis) => joinGroup(redis, { stream, group, claimAfter }, scope)),
    },
    options,
  );
}

interface Delivery extends Message {
  readonly entryId: string;
}

type Entry = readonly [id: Buffer, fields: readonly Buffer[]];
type Taken = readonly [missed: Buffer | null, entries: Entry[], last: Buffer | null, deleted: Buffer[]];

interface Page {
  readonly deliveries: Delivery[];
  /** Where the search among pending entries goes on, unless it is at its end. */
  readonly last: string | undefined;
}

/** Short, because an acknowledgement waits behind a read that is blocked. */
const BLOCK_MS = 100;
const CLAIM_INTERVAL_MS = 1000;
const MIN_RENEWAL_MS = 20;
const START = "0-0";

async function joinGroup(
  redis: RedisConnection,
  { stream, group, claimAfter }: { readonly stream: string; readonly group: string; readonly claimAfter: number },
  { step, log }: StepScope,
): Promise<Subscription<Delivery>> {
  // The name is the same after a restart, which therefore finds what was received and not acknowledged.
  const consumer = `batchwright-${step.key}`;
  /** How far this consumer's own pending entries have been read again, until that is done. */
  let pendingAfter: string | undefined = START;
  let [claimFrom, claimDue] = [START, 0];

  const call = <Reply>(command: string, ...args: (string | number)[]): Promise<Reply> =>
    redis.call<Reply>(`read stream "${stream}"`, command, args);
  const run = <Reply>(script: string, ...args: (string | number)[]): Promise<Reply> =>
    call<Reply>("EVAL", script, 1, stream, group, consumer, ...args);

  async function take(which: "own" | "left" | "new", limit: number, after = START): Promise<Page> {
    const [missed, entries, last, deleted] = await run<Taken>(TAKE, which, after, limit, MAX_BATCH_BYTES, claimAfter);
    if (missed) throw missedEntries(stream, group, String(missed));
    if (deleted.length > 0)
      log.warn(
        `Entries of "${stream}" were deleted before they were acknowledged: ${deleted.length}, from ${String(deleted[0])}.`,
      );
    return { deliveries: entries.map(([id, fields]) => toDelivery(String(id), fields)), last: last?.toString() };
  }

  /** This consumer's own pending entries come first, then those that others have left, and then new ones. */
  async function receive(limit: number): Promise<Delivery[]> {
    while (pendingAfter !== undefined) {
      const { deliveries, last } = await take("own", limit, pendingAfter);
      pendingAfter = last;
      if (deliveries.length > 0) return deliveries;
    }
    while (performance.now() >= claimDue) {
      const { deliveries, last } = await take("left", limit, claimFrom);
      claimFrom = last ?? START;
      if (last === undefined) claimDue = performance.now() + CLAIM_INTERVAL_MS;
      if (deliveries.length > 0) return deliveries;
    }
    const { deliveries } = await take("new", limit);
    if (deliveries.length > 0) return deliveries;
    // A script cannot block, so this does the waiting.
    await call("XREAD", "COUNT", 1, "BLOCK", BLOCK_MS, "STREAMS", stream, "$");
    return (await take("new", limit)).deliveries;
  }

  if (!(await call<number>("EXISTS", stream))) log.warn(`There was no stream "${stream}", so it is made now.`);
  const missed = (await run<Buffer[]>(JOIN)).map(String).find((name) => name.startsWith(MISSED));
  if (missed) throw missedEntries(stream, group, missed);
  // A claim is then never older than half of `claimAfter`. A connection that fails here fails the next read too.
  const renewAfter = Math.max(Math.floor(claimAfter / 4), MIN_RENEWAL_MS);
  const renewal = setInterval(() => void settled(run(RENEW, renewAfter)), renewAfter).unref();
  return {
    receive,
    acknowledge: (deliveries) =>
      redis.call(`acknowledge entries of "${stream}"`, "XACK", [
        stream,
        group,
        ...deliveries.map(({ entryId }) => entryId),
      ]),
    async isDrained() {
      if (await run<number>(LEAVE_IF_DONE)) return true;
      // A predecessor that was still reading has been given some under this name.
      pendingAfter = START;
      return false;
    },
    async close() {
      clearInterval(renewal);
      redis.close();
    },
  };
}

function missedEntries(stream: string, group: string, mark: string): BatchError {
  const count = mark.slice(MISSED.length).replaceAll("-", " ");
  return new BatchError(
    "MESSAGES_MISSED",
    `Group "${group}" has missed ${count} of the entries of stream "${stream}": they were trimmed before it had read and ` +
      "acknowledged them. Have them sent again if you can, and trim less. To go on without them, give Redis the command " +
      `XGROUP DELCONSUMER ${JSON.stringify(stream)} ${JSON.stringify(group)} ${mark} and run the job again.`,
  );
}

function toDelivery(entryId: string, fields: readonly Buffer[]): Delivery {
  const headers: [string, string | Buffer][] = [];
  let [id, body]: [string, Buffer] = [entryId, Buffer.alloc(0)];
  for (let at = 0; at < fields.length; at += 2) {
    const [name, value] = [String(fields[at]), fields[at + 1] as Buffer];
    if (name === BODY_FIELD) body = value;
    else if (name === ID_FIELD) id = value.toString(isUtf8(value) ? "utf8" : "hex") || entryId;
    else headers.push([name, isUtf8(value) ? value.toString() : value]);
  }
  return { id, body, headers: Object.fromEntries(headers), entryId };
}

export interface RedisStreamWriterOptions<Item> extends OutboxWriterOptions<Item> {
  readonly stream: string;
}

const MARK_SECONDS = 7 * 24 * 3600;
/** Lua hands a few thousand values to one call. */
const MAX_HEADERS = 1000;

/**
 * Adds the entries that are past the outbox's mark, and moves the mark, as one step. So what is sent again after a
 * crash is not added again. For each entry, ARGV holds its ordinal, the number of its names and values, and those.
 */
const ADD_ONCE = `
  local mark, at = tonumber(redis.call('GET', KEYS[2]) or 0), 1
  while at <= #ARGV do
    local last = at + 1 + tonumber(ARGV[at + 1])
    if tonumber(ARGV[at]) > mark then
      redis.call('XADD', KEYS[1], '*', unpack(ARGV, at + 2, last))
      redis.call('SET', KEYS[2], ARGV[at], 'EX', ${MARK_SECONDS})
    end
    at = last + 1
  end`;

/** Adds entries to a Redis stream through the outbox, each once. `url` is `redis://USER:PASSWORD@HOST/DB`. */
export function redisStreamWriter<Item>(url: string, options: RedisStreamWriterOptions<Item>): ItemWriter<Item> {
  checkOptions("redisStreamWriter", options, { stream: options?.stream }, WRITER_OPTIONS);
  const address = new BrokerAddress(url, "redis");
  const { stream } = options;
  return outboxWriter(
    {
      kind: `redis stream ${stream}`,
      check({ headers = {} }) {
        const names = Object.keys(headers);
        if (names.length > MAX_HEADERS) throw new ValidationError(`An entry may have ${MAX_HEADERS} headers at most.`);
        const taken = names.find((name) => name === ID_FIELD || name === BODY_FIELD);
        if (taken) throw new ValidationError(`A header cannot be named "${taken}": the entry has that field already.`);
      },
      async connect() {
        const redis = await connectRedis(address);
        return {
          async send(messages, outbox) {
            const keys = [stream, `${stream}:sent:${outbox}`];
            await redis.call(`add to stream "${stream}"`, "EVAL", [ADD_ONCE, 2, ...keys, ...messages.flatMap(toArgs)]);
          },
          close: async () => redis.close(),
        };
      },
    },
    options,
  );
}

function toArgs({ ordinal, id, body, headers = {} }: PostedMessage): (string | number | Buffer)[] {
  const content = typeof body === "string" ? body : Buffer.from(body);
  const fields = [ID_FIELD, id, BODY_FIELD, content, ...Object.entries(headers).flat()];
  return [ordinal, fields.length, ...fields];
}

/** The fields of an entry that hold what RabbitMQ keeps apart from the headers. */
const ID_FIELD = "messageId";
const BODY_FIELD = "body";

interface RedisConnection {
  /** Runs a command, whose failure is told as "Cannot `what`". Strings in the reply are bytes. */
  readonly call: <Reply>(what: string, command: string, args: readonly (string | number | Buffer)[]) => Promise<Reply>;
  close(): void;
}

/** A connection that stays lost once it is lost. The library's own reconnection would send commands a second time. */
async function connectRedis(address: BrokerAddress): Promise<RedisConnection> {
  const { Redis, ReplyError } = await withPeers("Redis", "ioredis", () => import("ioredis"));
  const { attempt, fail } = address.monitor((error) => !(error instanceof ReplyError));
  const redis = new Redis(address.url, {
    protocol: 2,
    lazyConnect: true,
    retryStrategy: null,
    enableOfflineQueue: false,
    socketTimeout: SILENCE_SECONDS * 1000,
    keepAlive: 10_000,
  }).on("error", fail);
  const close = (): void => {
    if (redis.status !== "end") redis.disconnect();
  };
  // A database that cannot be selected is reported only as an event, and the connection would go on in database 0.
  await redis.connect().catch(fail);
  await closeOnError({ close }, () => attempt("connect to Redis", () => undefined));
  const call: RedisConnection["call"] = (what, command, args) =>
    attempt(what, () => {
      if (redis.status !== "ready") throw new Error("The connection was closed.");
      // The caller knows the shape of its command's reply.
      return redis.callBuffer(command, [...args]) as Promise<never>;
    });
  return { call, close };
}
