import type { Pool, PoolClient } from "pg";
import { classify } from "./postgres-errors.ts";
import { greet, type Session } from "./session.ts";

/** Lends the clients of one pool, each with what is known of its session. */
export class ClientSource {
  readonly pool: Pool;
  readonly #location: string;
  readonly #keepsSpare: boolean;
  readonly #sessions = new WeakMap<PoolClient, Session>();
  /** The client that was given back last, for as long as promises keep this turn going. */
  #spare: Session | undefined;
  #isReleaseDue = false;

  /** The application's pool may count on seeing each use, so only one of ours `keepsSpare`. */
  constructor(pool: Pool, location: string, keepsSpare: boolean) {
    this.pool = pool;
    this.#location = location;
    this.#keepsSpare = keepsSpare;
  }

  /** A transaction that follows another at once takes over its client, without the pool's timers and its queue. */
  take(): Session | Promise<Session> {
    const spare = this.#spare;
    if (!spare || this.pool.waitingCount > 0) return this.#checkOut();
    this.#spare = undefined;
    return spare;
  }

  giveBack(session: Session, destroy: boolean): void {
    if (destroy || this.#spare || !this.#keepsSpare) return session.client.release(destroy);
    this.#spare = session;
    if (!this.#isReleaseDue) process.nextTick(this.#releaseSpare);
    this.#isReleaseDue = true;
  }

  readonly #releaseSpare = (): void => {
    const spare = this.#spare;
    this.#spare = undefined;
    this.#isReleaseDue = false;
    spare?.client.release();
  };

  async #checkOut(): Promise<Session> {
    let client: PoolClient | undefined;
    try {
      client = await this.pool.connect();
      const session = this.#sessions.get(client) ?? (await greet(client));
      this.#sessions.set(client, session);
      return session;
    } catch (error) {
      client?.release(true);
      throw classify(error, `Cannot connect to ${this.#location}: `);
    }
  }
}
