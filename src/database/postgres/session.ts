import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { Pool, PoolClient } from "pg";
import { settled } from "../../runtime/awaitable.ts";
import { outside } from "../ambient.ts";
import { ACQUIRE_TIMEOUT_MS, frequent, noFreeConnection, statement, type Statement } from "../driver.ts";
import { classify, noteEnding } from "./pg.ts";
import { Pipeline, PreparedStatements } from "./pipeline.ts";

/** A client, and what its first round trip showed of the server behind it. */
export interface Session {
  readonly client: PoolClient;
  /** Undefined behind a pooler, where the server's session changes from one transaction to the next. */
  readonly prepared: PreparedStatements | undefined;
  /** Whether the server's default would acknowledge a commit before it is on disk. */
  readonly isLax: boolean;
  /** Whether a transaction that is given no settings is a durable one that reads what is committed. */
  readonly hasOurDefaults: boolean;
  readonly role: string;
  /** Whether the application has temporary tables here, from which those of user SQL could not be told apart. */
  readonly hasTemporaries: boolean;
  /** Run at the end of a transaction, these put the session back as it was at that first round trip. */
  readonly reset: readonly Statement[];
}

export const DURABLE = frequent("set local synchronous_commit = on");

/** PgBouncer carries the date style from one server session to the next. With no extra digits, floats are rounded. */
const SET_UP = statement(`
  select set_config('datestyle', 'ISO', false),
    case when current_setting('extra_float_digits')::int < 1 then set_config('extra_float_digits', '3', false) end`);

/** The settings that a SET has changed. Custom ones, such as `app.tenant`, are listed nowhere. */
const CHANGED = "pg_settings where source = 'session' and name !~ '^transaction_(isolation|read_only|deferrable)'";

const DESCRIBE = statement(`
  select pg_backend_pid() as pid, current_setting('synchronous_commit') = 'off' as lax,
    current_setting('default_transaction_isolation') as isolation,
    current_setting('session_authorization') as account, current_setting('role') as role,
    (select json_object_agg(name, setting) from ${CHANGED}) as settings,
    exists (select from pg_depend where refclassid = 'pg_namespace'::regclass and refobjid = pg_my_temp_schema()) as temporaries`);

/** Deferred triggers run first, since they may read what the user has set. */
const BEFORE_RESET = ["set constraints all immediate", "close all", "reset session authorization", "discard temp"].map(
  frequent,
);
const RESET_ALL = frequent("reset all");
/** For the application's sessions, where RESET ALL would also clear custom settings that cannot be put back. */
const RESET_LISTED = frequent(`select set_config(name, null, false) from ${CHANGED}`);
const RESTORE = frequent("select set_config(key, value, false) from json_each_text($1)");

/** Gives a client our settings, and learns its own. `isOurs` is false for a client of the application's pool. */
async function openSession(client: PoolClient, isOurs: boolean): Promise<Session> {
  const flaw = flawOf(client);
  if (flaw) throw new Error(`Batchwright cannot work through ${flaw}. Give it the URL, or a plain pg.Pool.`);
  client.off("error", noteEnding).on("error", noteEnding);
  const outcome = await new Pipeline(client, undefined).complete([SET_UP, DESCRIBE], 1);
  if ("error" in outcome) throw outcome.error;
  const [facts = {}] = outcome.rows;
  // A pooler hands out a process id of its own making.
  const isDirect = "processID" in client && client.processID === facts.pid;
  const isLax = facts.lax === true;
  const role = String(facts.role);
  // The role comes last, since it may lack the right to make the other settings.
  const settings = { ...(facts.settings as object | null), session_authorization: facts.account, role };
  const restore = { ...RESTORE, values: [JSON.stringify(settings)] };
  return {
    client,
    prepared: isDirect ? new PreparedStatements() : undefined,
    isLax,
    hasOurDefaults: isDirect && !isLax && facts.isolation === "read committed",
    role,
    hasTemporaries: facts.temporaries === true,
    reset: [...BEFORE_RESET, isOurs || !isDirect ? RESET_ALL : RESET_LISTED, restore, ...(isLax ? [DURABLE] : [])],
  };
}

/** A pipeline writes to the client's socket itself, and must be the only query under way. */
function flawOf(client: Partial<PoolClient>): string | undefined {
  if ("native" in client) return "pg-native";
  if (!(client.connection?.stream instanceof Duplex))
    return "a client without a socket, as in Neon's serverless driver";
  return "pipeline" in client && client.pipeline ? "a pool with pipeline: true" : undefined;
}

/**
 * The session of each client that we have given back, and how much it had sent by then. If it has sent more since, the
 * application has used it, and may have changed its settings or discarded our prepared statements.
 */
const released = new WeakMap<PoolClient, { readonly session: Session; readonly sent: number }>();

/** Lends the clients of one pool, each with what is known of its session. */
export class ClientSource {
  /** Gives out the clients. Those before it were outgrown, and close theirs as they fall idle. */
  #pool: Pool;
  readonly #pools: Pool[];
  readonly #create: ((size: number) => Pool) | undefined;
  readonly #location: string;
  readonly isOurs: boolean;
  /** The client given back last, kept until the next tick. Not for the application's pool, which may count each use. */
  #spare: Session | undefined;
  #isReleaseDue = false;

  /** `source` is the application's pool, or makes one of our own. */
  constructor(source: Pool | ((size: number) => Pool), size: number, location: string) {
    this.#create = typeof source === "function" ? source : undefined;
    this.#pool = typeof source === "function" ? source(size) : source;
    this.#pools = [this.#pool];
    this.#location = location;
    this.isOurs = this.#create !== undefined;
  }

  /** Replaces a pool of our own that is smaller than `wanted`. Says how many clients it may have, and how many are open. */
  widen(wanted: number): { size: number; open: number } {
    if (this.#create && wanted > this.#pool.options.max) this.#pools.push((this.#pool = this.#create(wanted)));
    return { size: this.#pool.options.max, open: this.#pool.totalCount };
  }

  async close(): Promise<void> {
    if (this.isOurs) await Promise.all(this.#pools.map((pool) => pool.end()));
  }

  /** A transaction that follows another at once takes over its client, without the pool's timers and its queue. */
  take(): Session | Promise<Session> {
    const spare = this.#spare;
    if (!spare || this.#pool.waitingCount > 0) return this.#checkOut();
    this.#spare = undefined;
    return spare;
  }

  giveBack(session: Session, destroy: boolean): void {
    if (destroy || this.#spare || !this.isOurs) return release(session, destroy);
    this.#spare = session;
    if (!this.#isReleaseDue) process.nextTick(this.#releaseSpare);
    this.#isReleaseDue = true;
  }

  readonly #releaseSpare = (): void => {
    const spare = this.#spare;
    this.#spare = undefined;
    this.#isReleaseDue = false;
    if (spare) release(spare, false);
  };

  async #checkOut(): Promise<Session> {
    let client: PoolClient | undefined;
    try {
      client = await outside(() => (this.isOurs ? this.#pool.connect() : connectInTime(this.#pool)));
      return untouchedSession(client) ?? (await openSession(client, this.isOurs));
    } catch (error) {
      client?.release(true);
      throw classify(error, `Cannot connect to ${this.#location}: `);
    }
  }
}

/** By default, an application's pool would wait for a free connection for ever. */
function connectInTime(pool: Pool): Promise<PoolClient> {
  return new Promise((resolve, reject) => {
    const connecting = pool.connect();
    const timer = setTimeout(() => {
      reject(noFreeConnection());
      void settled(connecting.then((client) => client.release()));
    }, ACQUIRE_TIMEOUT_MS).unref();
    void connecting.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

function release(session: Session, destroy: boolean): void {
  const { client } = session;
  released.set(client, { session, sent: sentBy(client) });
  outside(() => client.release(destroy));
}

function untouchedSession(client: PoolClient): Session | undefined {
  const known = released.get(client);
  // A pipeline that fails settles before the server's ReadyForQuery, and until then the application's query waits unsent.
  const isBusy = "readyForQuery" in client && client.readyForQuery === false;
  return known && !isBusy && known.sent === sentBy(client) ? known.session : undefined;
}

function sentBy(client: PoolClient): number {
  // A tunnel may be a Duplex that keeps no count. NaN equals nothing, so its session is then looked at each time.
  return (client.connection.stream as Partial<Socket>).bytesWritten ?? NaN;
}
