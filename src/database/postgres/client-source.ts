import type { Socket } from "node:net";
import type { Pool, PoolClient } from "pg";
import { classify } from "./postgres-errors.ts";
import { openSession, type Session } from "./session.ts";

/**
 * The session of each client that we have given back, and how much it had sent by then. If it has sent more since, the
 * application has used it, and may have changed its settings or discarded our prepared statements.
 */
const released = new WeakMap<PoolClient, { readonly session: Session; readonly sent: number }>();

/** Lends the clients of one pool, each with what is known of its session. */
export class ClientSource {
  readonly pool: Pool;
  readonly #location: string;
  readonly #isOurs: boolean;
  /** The client given back last, kept until the next tick. Not for the application's pool, which may count each use. */
  #spare: Session | undefined;
  #isReleaseDue = false;

  constructor(pool: Pool, location: string, isOurs: boolean) {
    this.pool = pool;
    this.#location = location;
    this.#isOurs = isOurs;
  }

  /** A transaction that follows another at once takes over its client, without the pool's timers and its queue. */
  take(): Session | Promise<Session> {
    const spare = this.#spare;
    if (!spare || this.pool.waitingCount > 0) return this.#checkOut();
    this.#spare = undefined;
    return spare;
  }

  giveBack(session: Session, destroy: boolean): void {
    if (destroy || this.#spare || !this.#isOurs) return release(session, destroy);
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
      client = await this.pool.connect();
      return untouchedSession(client) ?? (await openSession(client, this.#isOurs));
    } catch (error) {
      client?.release(true);
      throw classify(error, `Cannot connect to ${this.#location}: `);
    }
  }
}

function release(session: Session, destroy: boolean): void {
  const { client } = session;
  released.set(client, { session, sent: sentBy(client) });
  client.release(destroy);
}

function untouchedSession(client: PoolClient): Session | undefined {
  const known = released.get(client);
  // A pipeline that fails settles before the server's ReadyForQuery, and until then the application's query waits unsent.
  const isBusy = "readyForQuery" in client && client.readyForQuery === false;
  return known && !isBusy && known.sent === sentBy(client) ? known.session : undefined;
}

function sentBy(client: PoolClient): number {
  // pg's types call its socket a Duplex.
  return (client.connection.stream as Socket).bytesWritten;
}
