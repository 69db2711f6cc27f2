import { EventEmitter } from "node:events";
import type { ConnectionOptions, Pool, PoolConnection, QueryOptions } from "mysql2";
import type { Row } from "../../domain/sql.ts";
import { TransactionError } from "../../errors/errors.ts";
import { requireDriver } from "../../runtime/own-package.ts";
import { ambient } from "../ambient.ts";
import { callBack, type Callback } from "../callbacks.ts";
import { answering, callUnder, statementOf, transactionMethods, type Method } from "../mysql/guarded-connection.ts";
import { errnoOf, READ_ONLY_TRANSACTION } from "../mysql/mysql-errors.ts";
import { parseScript } from "../mysql/mysql-script.ts";
import type { Answer } from "../mysql/session.ts";
import { UNWRAPPED } from "../wrapped-pools.ts";
import { facade, passOn, textOf } from "./facade.ts";
import type { Library, Request } from "./library.ts";
import { connector, isApplication, refusal, RoutedConnection } from "./routed-connection.ts";
import { SessionCheck } from "./same-session.ts";

const SESSION_QUERY = `
  select concat_ws(' ', @@hostname, @@port, @@datadir) as server, database() as \`database\`, current_user() as account,
    concat_ws(' ', unix_timestamp('2026-01-01'), unix_timestamp('2026-07-01')) as \`time zone\``;

const UNSUPPORTED =
  "In a step, a transactional pool of mysql2 takes query and execute with a callback or a promise, " +
  "and no stream or prepare. Read with keysetReader or queryReader.";

/** The classes of mysql2/promise, whose constructors its types leave out. */
type PromiseClasses = Record<"PromisePool" | "PromisePoolConnection", new (core: object) => object>;

function promiseClasses(): PromiseClasses {
  return requireDriver("mysql2", "MySQL and MariaDB need their driver", "mysql2/promise") as PromiseClasses;
}

/** Wraps the pool of callbacks. One of promises is only a shell around that, which `promise()` makes anew. */
export function mysqlPool(pool: Pool): Pool {
  const config = (pool.config as { connectionConfig: ConnectionOptions }).connectionConfig;
  const requestOf = (method: Method, options: QueryOptions): Request<PoolConnection> => ({
    text: options.sql,
    on: (connection, sql) =>
      new Promise((resolve, reject) =>
        connection[method]({ ...options, sql }, (error, ...answer) => (error ? reject(error) : resolve(answer))),
      ),
    under: (guard, sql) => callUnder(guard, method, { ...options, sql }, config),
  });
  const library: Library<PoolConnection> = {
    dialect: "mysql",
    sessionQuery: SESSION_QUERY,
    async describeSession() {
      const plain = { sql: SESSION_QUERY, rowsAsArray: false, nestTables: false, namedPlaceholders: false };
      return ((await pool.promise().query(plain))[0] as Row[])[0];
    },
    parse: parseScript,
    take: () =>
      new Promise((resolve, reject) => pool.getConnection((error, taken) => (error ? reject(error) : resolve(taken)))),
    giveBack: (connection, destroy) => (destroy ? connection.destroy() : connection.release()),
    request: (sql) => requestOf("query", { sql }),
    emptyAnswer: () => [{ fieldCount: 0, affectedRows: 0, insertId: 0, info: "", warningStatus: 0 }, undefined],
    joinAnswers: (answers) => [0, 1].map((at) => answers.map((answer) => (answer as Answer)[at])),
    isRefusedWrite: (error) => errnoOf(error) === READ_ONLY_TRANSACTION,
  };
  const check = new SessionCheck(library);

  function unsupported(): Error {
    const sender = ambient();
    return sender ? refusal(sender, UNSUPPORTED) : new TransactionError(UNSUPPORTED);
  }

  function send(method: Method, args: unknown[], run: (request: Request<PoolConnection>) => Promise<unknown>): unknown {
    const { options, callback } = statementOf(args);
    if (!callback) throw unsupported();
    return answering(() => run(requestOf(method, options)) as Promise<Answer>, callback);
  }

  function connectionOf(route: RoutedConnection<PoolConnection>, target: object = standIn()): PoolConnection {
    const method =
      (name: Method | "prepare") =>
      (...args: unknown[]): unknown => {
        const native = route.direct(name === "prepare" ? "" : textOf(args));
        if (native) return passOn(native, name, args);
        if (name === "prepare") throw unsupported();
        return send(name, args, (request) => route.run(request));
      };
    const connection: object = facade(target, {
      query: method("query"),
      execute: method("execute"),
      prepare: method("prepare"),
      ...transactionMethods(method("query")),
      release: () => route.release(false),
      destroy: () => route.release(true),
      promise: () => new (promiseClasses().PromisePoolConnection)(connection),
    });
    return connection as PoolConnection;
  }

  /** Stands in for a connection that has not been taken from the pool. */
  const standIn = (): object =>
    Object.assign(new EventEmitter(), {
      config,
      escape: pool.escape.bind(pool),
      escapeId: pool.escapeId.bind(pool),
      format: pool.format.bind(pool),
    });

  const connect = connector(library, check, connectionOf);
  const onPool =
    (method: Method) =>
    (...args: unknown[]): unknown =>
      isApplication()
        ? passOn(pool, method, args)
        : send(method, args, (request) => new RoutedConnection(library, check).runOnce(request));

  const wrapped: Pool = facade(pool, {
    [UNWRAPPED]: pool,
    query: onPool("query"),
    execute: onPool("execute"),
    getConnection: (callback: Callback) => callBack(async () => [await connect()], callback),
    releaseConnection: (connection: PoolConnection) => connection.release(),
    promise: () => new (promiseClasses().PromisePool)(wrapped),
  });
  return wrapped;
}
