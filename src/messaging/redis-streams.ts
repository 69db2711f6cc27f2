import { isUtf8 } from "node:buffer";
import type { Message, PostedMessage } from "../domain/message.ts";
import type { StepScope } from "../domain/scope.ts";
import { ValidationError } from "../errors/errors.ts";
import { MAX_BATCH_BYTES, nextCount, type ItemReader } from "../item/item-reader.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { closeOnError } from "../runtime/awaitable.ts";
import { withPeers } from "../runtime/own-package.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { memorySize } from "../values/memory-size.ts";
import { BrokerAddress, checkOptions } from "./broker-address.ts";
import { messageReader, READER_OPTIONS, type MessageReaderOptions, type Subscription } from "./message-reader.ts";
import { outboxWriter, WRITER_OPTIONS, type OutboxWriterOptions } from "./outbox-writer.ts";

export interface RedisStreamReaderOptions<Item> extends MessageReaderOptions<Item> {
  readonly stream: string;
  /** The consumer group. If it is not there, it is made at the start of the stream. */
  readonly group: string;
  /** Takes over entries that another consumer of the group has left unacknowledged for this long. Default `"1m"`. */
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

/** An entry that has been deleted since it was first delivered has no fields. */
type Entry = readonly [id: Buffer, fields: readonly Buffer[] | null];

/** Short, because an acknowledgement waits behind a read that is blocked. */
const BLOCK_MS = 100;
const CLAIM_INTERVAL_MS = 1000;
const START = "0-0";

/** To delete a consumer drops its pending entries, so the check and the deletion must be one step. */
const LEAVE_IF_DONE = `
  if #redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1, ARGV[2]) > 0 then return 0 end
  redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], ARGV[2])
  return 1`;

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
  /** Redis limits a reply only in entries, so few are asked for until it is known how large they are. */
  let fitting = 8;

  const call = <Reply>(command: string, ...args: (string | number)[]): Promise<Reply> =>
    redis.call<Reply>(`read stream "${stream}"`, command, args);
  const acknowledge = (ids: readonly string[]): Promise<void> =>
    redis.call(`acknowledge entries of "${stream}"`, "XACK", [stream, group, ...ids]);
  const noteDeleted = (ids: readonly unknown[]): void =>
    log.warn(
      `Entries of "${stream}" were deleted before they were acknowledged: ${ids.length}, from ${String(ids[0])}.`,
    );

  async function read(limit: number, after: string): Promise<readonly Entry[]> {
    const request = ["GROUP", group, consumer, "COUNT", limit, "BLOCK", BLOCK_MS, "STREAMS", stream, after];
    return (await call<[[Buffer, Entry[]]] | null>("XREADGROUP", ...request))?.[0][1] ?? [];
  }

  /** This consumer's own pending entries come first, then those that others have left, and then new ones. */
  async function nextEntries(limit: number): Promise<readonly Entry[]> {
    if (pendingAfter !== undefined) {
      const entries = await read(limit, pendingAfter);
      pendingAfter = entries.at(-1)?.[0].toString();
      if (entries.length > 0) return entries;
    }
    while (performance.now() >= claimDue) {
      const request = [stream, group, consumer, claimAfter, claimFrom, "COUNT", limit];
      const [next, found, deleted = []] = await call<[Buffer, (Entry | null)[], Buffer[]?]>("XAUTOCLAIM", ...request);
      claimFrom = String(next);
      if (claimFrom === START) claimDue = performance.now() + CLAIM_INTERVAL_MS;
      if (deleted.length > 0) noteDeleted(deleted);
      const entries = found.filter((entry) => entry !== null);
      if (entries.length > 0) return entries;
    }
    return read(limit, ">");
  }

  async function receiveSome(limit: number): Promise<Delivery[]> {
    for (;;) {
      const entries = await nextEntries(limit);
      const deliveries = entries.flatMap(([id, fields]) => (fields ? toDelivery(String(id), fields) : []));
      if (deliveries.length === entries.length) return deliveries;
      const deleted = entries.flatMap(([id, fields]) => (fields ? [] : String(id)));
      noteDeleted(deleted);
      await acknowledge(deleted);
      if (deliveries.length > 0) return deliveries;
    }
  }

  if (!(await call<number>("EXISTS", stream))) log.warn(`There was no stream "${stream}", so it is made now.`);
  await call("XGROUP", "CREATE", stream, group, START, "MKSTREAM").catch((error: unknown) => {
    if (!String(error).includes("BUSYGROUP")) throw error;
  });
  return {
    async receive(limit) {
      let [deliveries, bytes] = [[] as Delivery[], 0];
      for (;;) {
        const count = Math.min(limit - deliveries.length, fitting);
        const more = await receiveSome(count);
        const size = memorySize(more);
        if (more.length > 0) fitting = Math.min(nextCount(fitting, size / more.length, MAX_BATCH_BYTES / 4), limit);
        [deliveries, bytes] = [deliveries.concat(more), bytes + size];
        if (more.length < count || deliveries.length === limit || bytes >= MAX_BATCH_BYTES) return deliveries;
      }
    },
    acknowledge: (deliveries) => acknowledge(deliveries.map(({ entryId }) => entryId)),
    async isDrained() {
      if (await call<number>("EVAL", LEAVE_IF_DONE, 1, stream, group, consumer)) return true;
      // A predecessor that was still waiting for entries has been given some under this name.
      pendingAfter = START;
      return false;
    },
    close: async () => redis.close(),
  };
}

function toDelivery(entryId: string, fields: readonly Buffer[]): Delivery {
  const headers: [string, string][] = [];
  let [id, body]: [string, Buffer] = [entryId, Buffer.alloc(0)];
  for (let at = 0; at < fields.length; at += 2) {
    const [name, value] = [String(fields[at]), fields[at + 1] as Buffer];
    if (name === BODY_FIELD) body = value;
    else if (name === ID_FIELD) id = value.toString(isUtf8(value) ? "utf8" : "hex") || entryId;
    else headers.push([name, value.toString()]);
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

const COMMAND_TIMEOUT_MS = 60_000;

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
  const { Redis } = await withPeers("Redis", "ioredis", () => import("ioredis"));
  const { attempt, fail } = address.monitor();
  const redis = new Redis(address.url, {
    protocol: 2,
    lazyConnect: true,
    retryStrategy: null,
    enableOfflineQueue: false,
    commandTimeout: COMMAND_TIMEOUT_MS,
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
