import { createHash } from "node:crypto";
import { Socket } from "node:net";
import type * as BullMq from "bullmq";
import { settlesWithin } from "../engine/abort.ts";
import { codeOf, JobDefinitionError, messageOf } from "../errors/errors.ts";
import { BrokerAddress, BrokerError } from "../messaging/broker-address.ts";
import type { Store } from "../repository/job-repository.ts";
import { settled } from "../runtime/awaitable.ts";
import { withPeers } from "../runtime/own-package.ts";
import type { Log } from "../secrets/log.ts";
import { redact } from "../secrets/redact.ts";
import { INLINE_PARCELS, redisParcels, type Parcels } from "./parcels.ts";

export interface QueueOptions {
  /** `redis://…` or `postgres://…`. The default is `BATCHWRIGHT_QUEUE`, and then the repository's own PostgreSQL. */
  readonly queue?: string | undefined;
  /** Names a group of workers, for work that only some can do. Default `"default"`. */
  readonly pool?: string | undefined;
}

/** Each kind has its own queue and slots, so that launches which wait for their partitions cannot starve them. */
export type WorkKind = "launches" | "partitions" | "chunks";

export type Queue<Message, Answer = void> = BullMq.Queue<BullMq.Job<Message, Answer>>;

/** The library types each backend apart. Only what both have is used here. */
type Backend = BullMq.BackendFactory<BullMq.RedisQueueBackend>;

/** Work is given up after this many workers in a row died with it, so that a poison record cannot kill them all. */
export const MAX_LOSSES = 5;

const POSTGRES_SCHEMA = "batchwright_queue";
const CONNECT_MS = 15_000;
/** A connection that owes an answer for so long is ended, and another takes its place. */
const SILENCE_MS = 10_000;
/** What pg then says. The error has no code. */
const PG_SILENCE = "Query read timeout";
const CLOSE_MS = 2000;
const WARN_EVERY_MS = 30_000;

/** The BullMQ queues of one repository and pool, on either backend. */
export class Queues {
  /** Without a password. */
  readonly location: string;
  readonly pool: string;
  readonly #url: string;
  readonly #address: BrokerAddress | undefined;
  readonly #prefix: string;
  readonly #log: Log;
  readonly #opened: (BullMq.Queue | BullMq.Worker)[] = [];
  #warnedAt = -Infinity;

  constructor(store: Store, { queue = process.env.BATCHWRIGHT_QUEUE, pool = "default" }: QueueOptions, log: Log) {
    this.#url = queue || store.source()[0];
    if (!/^(redis|rediss|postgres|postgresql):\/\//.test(this.#url)) {
      const flaw = queue ? "This queue's URL is neither" : "This repository is not in PostgreSQL";
      throw new JobDefinitionError(
        `Workers need a queue in Redis or PostgreSQL. ${flaw}: set BATCHWRIGHT_QUEUE to redis://… or postgres://….`,
      );
    }
    if (!/^[\w.-]{1,100}$/.test(pool)) {
      throw new JobDefinitionError(`A pool's name is up to 100 letters, digits, dots and dashes, not "${pool}".`);
    }
    this.#address = this.#url.startsWith("redis") ? new BrokerAddress(this.#url, "redis") : undefined;
    this.location = this.#address?.location ?? redact(this.#url);
    this.pool = pool;
    // The repository's id is in the name, so that the workers of another repository never see these messages.
    this.#prefix = `batchwright-${createHash("sha256").update(`${store.id} ${pool}`).digest("hex").slice(0, 16)}-`;
    this.#log = log;
  }

  /** Opens a queue to send to. On PostgreSQL, the first use creates the library's tables. */
  queue<Message, Answer = void>(kind: WorkKind): Promise<Queue<Message, Answer>> {
    // Migration is the second try, because it needs the right to create a schema even if it changes nothing.
    return this.#queue<Message, Answer>(kind, false).catch((error: unknown) => {
      if (this.#address) throw error;
      return this.#queue<Message, Answer>(kind, true);
    });
  }

  async #queue<Message, Answer>(kind: WorkKind, migrate: boolean): Promise<Queue<Message, Answer>> {
    const { bullmq, connection, backend } = await this.#library(migrate);
    const defaultJobOptions = { removeOnComplete: true, removeOnFail: true };
    // Nobody reads the events, and each holds a copy of its message's answer.
    const options = { connection, defaultJobOptions, streams: { events: { maxLen: 10 } } };
    return (await this.#ready(new bullmq.Queue(this.#prefix + kind, options, backend))) as Queue<Message, Answer>;
  }

  /** Hands each message of a queue to `handle`, `slots` at a time. Call {@link queue} first. */
  async serve<Message, Answer>(
    kind: WorkKind,
    { slots, lease }: { slots: number; lease: number },
    handle: (message: Message) => Promise<Answer>,
  ): Promise<void> {
    const { bullmq, connection, backend } = await this.#library(false);
    const sockets = new Set<Socket>();
    const stream = (): Socket => {
      const socket: Socket = new Socket().once("close", () => sockets.delete(socket));
      sockets.add(socket);
      return socket;
    };
    const options = {
      connection: this.#address ? connection : { ...connection, stream },
      concurrency: slots,
      maxStalledCount: MAX_LOSSES - 1,
      drainDelay: 2,
      lockDuration: lease,
      stalledInterval: lease,
    };
    const worker = new bullmq.Worker(this.#prefix + kind, ({ data }) => handle(data as Message), options, backend);
    // The library keeps a connection whose LISTEN got no answer, and takes no message until it has one.
    worker.on("error", ({ message }) => {
      if (message === PG_SILENCE) for (const socket of sockets) socket.destroy();
    });
    await this.#ready(worker);
  }

  /** How the messages of `queue` carry users' data. */
  parcels<Message, Answer>(queue: Queue<Message, Answer>): Parcels {
    return this.#address ? redisParcels(queue.getBackend(), queue.toKey("parcel")) : INLINE_PARCELS;
  }

  /** Takes no more messages. */
  async pause(): Promise<void> {
    for (const each of this.#opened) if ("processJob" in each) await each.pause(true);
  }

  /** Resolves to undefined if the queue fails or does not answer in time. Callers try again, and so survive an outage. */
  async attempt<T>(call: Promise<T>): Promise<T | undefined> {
    const answer = call.catch((error: unknown) => {
      this.#warn(error);
      return undefined;
    });
    return (await settlesWithin(answer, CONNECT_MS)) ? answer : undefined;
  }

  /** Logs a fault of the queue, at most once in {@link WARN_EVERY_MS}. */
  #warn(error: unknown): void {
    if (performance.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = performance.now();
    this.#log.warn(this.#failure("use the queue", error).message);
  }

  /** A queue that is away must not keep the process from ending. */
  async close(): Promise<void> {
    const closing = this.#opened.splice(0).map(async (each) => {
      if (!(await settlesWithin(each.close(), CLOSE_MS))) void settled(each.disconnect());
    });
    await Promise.all(closing);
  }

  async #ready<Opened extends BullMq.Queue | BullMq.Worker>(opened: Opened): Promise<Opened> {
    let problem: unknown = "It gave no answer.";
    let isReady = false;
    (opened as NodeJS.EventEmitter).on("error", (error) => (isReady ? this.#warn(error) : (problem = error)));
    const connecting = opened.waitUntilReady().then(
      () => (isReady = true),
      (error: unknown) => (problem = error),
    );
    await settlesWithin(connecting, CONNECT_MS);
    if (isReady) {
      this.#opened.push(opened);
      return opened;
    }
    void settled(opened.disconnect());
    throw this.#failure("reach the queue", problem);
  }

  #failure(what: string, error: unknown): Error {
    if (this.#address) return this.#address.failure(what, error);
    const isMalformed = codeOf(error) === "ERR_INVALID_URL";
    const why = isMalformed ? "Its URL is invalid. Percent-encode any / ? # or @ in the password." : messageOf(error);
    return new BrokerError(`Cannot ${what} at ${this.location}: ${redact(why)}`);
  }

  async #library(migrate: boolean): Promise<{ bullmq: typeof BullMq; connection: object; backend: Backend }> {
    const [bullmq] = await withPeers("Remote workers", this.#address ? "bullmq ioredis" : "bullmq pg", () =>
      Promise.all([import("bullmq"), this.#address && import("ioredis")]),
    );
    const connection = this.#address
      ? { url: this.#url, socketTimeout: SILENCE_MS }
      : { ...postgresConnection(this.#url), migrate };
    const backend = this.#address ? bullmq.createRedisBackend : (bullmq.createPostgresBackend as never);
    return { bullmq, connection, backend };
  }
}

function postgresConnection(text: string): BullMq.PostgresPoolConfig {
  // It is split by hand, because `new URL` refuses a URL that has a user and a Unix socket in place of a host.
  const [base = "", ...query] = text.split("?");
  const settings = new URLSearchParams(query.join("?"));
  // Left in the URL, `options` would replace the search path that BullMQ sets.
  const options = settings.get("options") ?? undefined;
  settings.delete("options");
  const connectionString = `${base}?${settings.toString()}`;
  return {
    connectionString,
    options,
    schema: POSTGRES_SCHEMA,
    max: 1,
    connectionTimeoutMillis: CONNECT_MS,
    query_timeout: SILENCE_MS,
  };
}
