import { openDatabase } from "../../database/database.ts";
import { withRowCount } from "../../database/driver.ts";
import { loadedCodeOf } from "../../definition/code-version.ts";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { isOtherCode, threadsRefusal, type StepAddress } from "../../definition/step-address.ts";
import { sql, Sql, type Row, type Rows } from "../../domain/sql.ts";
import type { Cursor, DatabaseReader, DatabaseRef, DialectName, Table } from "../../domain/transaction.ts";
import { messageOf } from "../../errors/errors.ts";
import { takeTurn } from "../../item/rate-limit.ts";
import { settled } from "../../runtime/awaitable.ts";
import type { Databases } from "../database-scope.ts";
import type { StepRun } from "../step-run.ts";
import { pack, unpack } from "./crossing.ts";
import { Thread, type Channel } from "./thread.ts";
import { serveRequest, turns, type ProcessAnswer, type ProcessRequest, type Transport } from "./transport.ts";

export interface ThreadSetUp {
  readonly address: StepAddress;
  readonly code: string | undefined;
  readonly dialects: Readonly<Record<"database" | "target", DialectName>>;
}

/** What a processor thread does for its pool. */
export interface ProcessorCalls {
  setUp(setUp: ThreadSetUp): void;
  process(request: ProcessRequest, signal: AbortSignal): Promise<ProcessAnswer>;
}

/** What the pool does for its threads. */
export interface PoolCalls extends LookUps {
  takeTurn(nothing: undefined, signal: AbortSignal): Promise<void> | undefined;
}

/** Worker threads that have each built the step again, for as long as it runs. */
export function startThreads(run: StepRun, size: number, step: ChunkStep): Transport {
  const { address, scope, windingDown } = run;
  const { rateLimit } = step.options;
  const refusal = threadsRefusal(address);
  if (refusal) scope.log.warn(refusal);
  const setUp: ThreadSetUp = {
    address,
    code: loadedCodeOf(run.job.job),
    dialects: { database: scope.database.dialect, target: scope.target.dialect },
  };
  const lookUps = offerLookUps(scope);
  const offers: PoolCalls = {
    ...lookUps.calls,
    takeTurn: (_, signal) => rateLimit && takeTurn(rateLimit, signal, windingDown),
  };
  const threads = Array.from({ length: refusal ? 0 : size }, () => {
    const thread = new Thread<ProcessorCalls>("processor", {
      title: `A thread of step "${scope.step.name}"`,
      log: (entry) => run.job.log({ ...entry, fields: { ...run.logFields, ...entry.fields } }),
      offers,
    });
    thread.call("setUp", setUp).catch((error: Error) => thread.break(error));
    return thread;
  });
  const idlest = (): Thread<ProcessorCalls> => threads.reduce((best, next) => (next.load < best.load ? next : best));
  const inTurn = turns();
  let isRefused = refusal !== undefined;
  return {
    // Each thread has its next request at hand, so that it works on while this one writes.
    lanes: 2 * size,
    requestMs: 25,
    async process(request, signal) {
      try {
        if (!isRefused) return await idlest().call("process", request, signal);
      } catch (error) {
        if (!isOtherCode(error)) throw error;
        if (!isRefused) scope.log.warn(messageOf(error));
        isRefused = true;
      }
      return inTurn(step, () => serveRequest(step, request, { ...scope, signal }));
    },
    async close() {
      await Promise.all(threads.map((thread) => thread.close()));
      await lookUps.close();
    },
  };
}

// A thread's queries are run by the step's own thread. So threads need no connections, and see what the step sees.

type Which = "database" | "target" | { readonly source: string };

/** Queries and rows are packed. */
interface LookUps {
  dialect(which: Which): Promise<DialectName>;
  query(ask: { which: Which; query: string }): Promise<{ rows: string; rowCount: number }>;
  table(ask: { which: Which; name: string }): Promise<Table>;
  openCursor(ask: { which: Which; query: string }): Promise<number>;
  fetch(ask: { cursor: number; limit: number }): Promise<string>;
  closeCursor(cursor: number): Promise<void>;
}

/** The step's side. `close` closes the cursors that a thread has left open. */
function offerLookUps(scope: Databases): { calls: LookUps; close(): Promise<void> } {
  const cursors = new Map<number, Cursor>();
  let lastCursor = 0;
  const open = async (which: Which): Promise<DatabaseReader> =>
    typeof which === "string" ? scope[which] : scope.connect(which);
  const calls: LookUps = {
    dialect: async (which) => (await open(which)).dialect,
    table: async ({ which, name }) => (await open(which)).table(name),
    async query({ which, query }) {
      const rows = await (await open(which)).sql`${unpackQuery(query)}`;
      return { rows: pack([...rows], "A row"), rowCount: rows.rowCount };
    },
    async openCursor({ which, query }) {
      const cursor = await (await open(which)).cursor(unpackQuery(query));
      cursors.set(++lastCursor, cursor);
      return lastCursor;
    },
    fetch: async ({ cursor, limit }) => pack((await cursors.get(cursor)?.fetch(limit)) ?? [], "A row"),
    async closeCursor(id) {
      const cursor = cursors.get(id);
      cursors.delete(id);
      await cursor?.close();
    },
  };
  return { calls, close: () => settled(Promise.allSettled([...cursors.keys()].map((id) => calls.closeCursor(id)))) };
}

/** The thread's side. `usual` is the step's `database` option, as it was built here. */
export function borrowDatabases(
  call: Channel<LookUps>["call"],
  dialects: Readonly<Record<"database" | "target", DialectName>>,
  usual: DatabaseRef | undefined,
): Databases {
  const borrow = (which: Which, dialect: DialectName): DatabaseReader => ({
    dialect,
    table: (name) => call("table", { which, name }),
    async sql<R>(template: TemplateStringsArray, ...values: readonly unknown[]) {
      const { rows, rowCount } = await call("query", { which, query: packQuery(sql(template, ...values)) });
      return withRowCount(unpack(rows) as Row[], rowCount) as Rows<R>;
    },
    async cursor(query) {
      const cursor = await call("openCursor", { which, query: packQuery(query) });
      return {
        fetch: async (limit) => unpack(await call("fetch", { cursor, limit })) as Row[],
        close: () => call("closeCursor", cursor),
      };
    },
  });
  const database = borrow("database", dialects.database);
  const pools = new Map<object, Promise<DatabaseReader>>();
  return {
    database,
    target: borrow("target", dialects.target),
    async connect(named) {
      if (!named || named.source === usual?.source) return database;
      const { source } = named;
      if (typeof source === "string") return borrow({ source }, await call("dialect", { source }));
      // The application's own pool cannot cross, but this thread has made one like it.
      const opening = pools.get(source) ?? openDatabase(source);
      pools.set(source, opening);
      return opening;
    },
  };
}

function packQuery({ texts, values, backticked }: Sql): string {
  return pack([texts, values, backticked], "A query's value");
}

function unpackQuery(text: string): Sql {
  return new Sql(...(unpack(text) as ConstructorParameters<typeof Sql>));
}
