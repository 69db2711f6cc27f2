import { EventEmitter } from "node:events";
import type { Pool, PoolClient, QueryConfig, QueryResult } from "pg";
import type { Row } from "../../domain/sql.ts";
import { codeOf } from "../../errors/errors.ts";
import { callBack, splitCallback } from "../callbacks.ts";
import type { Guard } from "../driver.ts";
import { queryOf, queryUnder } from "../postgres/guarded-client.ts";
import { noteEnding } from "../postgres/pg.ts";
import { parseScript } from "../postgres/postgres-script.ts";
import { UNWRAPPED } from "../wrapped-pools.ts";
import { facade, passOn, textOf } from "./facade.ts";
import type { Library, Request } from "./library.ts";
import { localSettingsIn } from "./local-settings.ts";
import { checkPrisma } from "./prisma-check.ts";
import { connector, isApplication, RoutedConnection } from "./routed-connection.ts";
import { SessionCheck } from "./same-session.ts";

const READ_ONLY_TRANSACTION = "25006";

const SESSION_QUERY = `
  select extract(epoch from pg_postmaster_start_time())::text as server, current_database()::text as database,
    current_schemas(false)::text as "search path", current_user::text as account,
    concat_ws(' ', extract(epoch from timestamptz '2026-01-01'), extract(epoch from timestamptz '2026-07-01')) as "time zone"`;

const AS_TEXT = { getTypeParser: () => String };

/** What pg calls on a cursor or a stream that cannot be sent. */
interface Submittable {
  handleError(error: unknown): void;
}

/** Reads a setting in the guard's transaction, and gives what puts it back. A failure of either fails that transaction. */
function saveSetting(guard: Guard, name: string): () => void {
  let value: unknown;
  const send = (text: string, ...values: unknown[]): void =>
    void queryUnder(guard, { text, values, types: AS_TEXT }, ([result]) => (value = result?.rows[0].value));
  send("select current_setting($1, true) as value", name);
  return () => send("select set_config($1, $2, true) as value", name, value);
}

export function postgresPool(pool: Pool): Pool {
  const requestOf = (config: QueryConfig): Request<PoolClient> => ({
    text: config.text ?? "",
    on: async (client, text) => client.query("submit" in config ? config : { ...config, text }),
    // The chunk's client may be of another pool, with other parsers.
    under(guard, text) {
      if (!("submit" in config)) Object.assign(config, { text, types: config.types ?? pool.options.types });
      return queryUnder(guard, config, (results) => (results.length > 1 ? results : results[0]));
    },
    saveSettings: (guard, text) => localSettingsIn(text, config.values).map((name) => saveSetting(guard, name)),
  });
  const library: Library<PoolClient> = {
    dialect: "postgres",
    sessionQuery: SESSION_QUERY,
    describeSession: async () => (await pool.query<Row>({ text: SESSION_QUERY, types: AS_TEXT })).rows[0],
    parse: parseScript,
    take: async () => (await pool.connect()).off("error", noteEnding).on("error", noteEnding),
    giveBack: (client, destroy) => client.release(destroy),
    request: (text) => requestOf({ text }),
    emptyAnswer: (): QueryResult => ({ command: "", rowCount: null, oid: 0, fields: [], rows: [] }),
    joinAnswers: (answers) => answers,
    isRefusedWrite: (error) => codeOf(error) === READ_ONLY_TRANSACTION,
  };
  const check = new SessionCheck(library);

  function query(args: readonly unknown[], run: (request: Request<PoolClient>) => Promise<unknown>): unknown {
    const { config, callback } = queryOf(args);
    checkPrisma(config);
    const answer = run(requestOf(config));
    if (!("submit" in config)) return callback ? callBack(async () => [await answer], callback) : answer;
    if (callback) Object.assign(config, { callback });
    answer.catch((error: unknown) => (config as unknown as Submittable).handleError(error));
    return config;
  }

  function clientOf(route: RoutedConnection<PoolClient>, target: object = new EventEmitter()): PoolClient {
    return facade(target, {
      query(...args: unknown[]) {
        const native = route.direct(textOf(args));
        return native ? passOn(native, "query", args) : query(args, (request) => route.run(request));
      },
      release: (error?: unknown) => route.release(Boolean(error)),
    }) as PoolClient;
  }

  const connect = connector(library, check, clientOf);

  return facade(pool, {
    [UNWRAPPED]: pool,
    query: (...args: unknown[]) =>
      isApplication()
        ? passOn(pool, "query", args)
        : query(args, (request) => new RoutedConnection(library, check).runOnce(request)),
    connect(...args: unknown[]) {
      const [, callback] = splitCallback(args);
      if (!callback) return connect();
      return void connect().then(
        (client) => callback(undefined, client, (error?: Error) => client.release(error)),
        (error: unknown) => callback(error, undefined, () => undefined),
      );
    },
  });
}
