import type { PoolClient } from "pg";
import { statement } from "../driver.ts";
import { Flight } from "./flight.ts";
import { PreparedStatements } from "./prepared-statements.ts";

/** A client, and what its first round trip showed of the server behind it. */
export interface Session {
  readonly client: PoolClient;
  /** Undefined behind a pooler, where the server's session changes from one transaction to the next. */
  readonly prepared: PreparedStatements | undefined;
  /** Whether the server's default would acknowledge a commit before it is on disk. */
  readonly isLax: boolean;
  /** Whether a transaction that is given no settings is a durable one that reads what is committed. */
  readonly hasOurDefaults: boolean;
}

/** PgBouncer carries the date style from one server session to the next. With no extra digits, floats are rounded. */
const GREETING = statement(`
  select pg_backend_pid() as pid, current_setting('synchronous_commit') = 'off' as lax,
    current_setting('default_transaction_isolation') as isolation, set_config('datestyle', 'ISO', false),
    case when current_setting('extra_float_digits')::int < 1 then set_config('extra_float_digits', '3', false) end`);

export async function greet(client: PoolClient): Promise<Session> {
  // Without a listener, a connection lost between two queries is an uncaught exception. The next query reports it.
  client.off("error", ignore).on("error", ignore);
  const landing = await new Flight(client, undefined).complete([GREETING], 0);
  if ("error" in landing) throw landing.error;
  const [facts] = landing.rows;
  // A pooler hands out a process id of its own making.
  const isDirect = "processID" in client && client.processID === facts?.pid;
  const isLax = facts?.lax === true;
  const hasOurDefaults = isDirect && !isLax && facts?.isolation === "read committed";
  return { client, prepared: isDirect ? new PreparedStatements() : undefined, isLax, hasOurDefaults };
}

export function ignore(): void {}
