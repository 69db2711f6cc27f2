import { setImmediate as nextTurn } from "node:timers/promises";
import type { Pool as MysqlPool } from "mysql2";
import type { Pool as PostgresPool } from "pg";
import { ambient, enableAmbient } from "../database/ambient.ts";
import { mysqlPool } from "../database/transactional/mysql-pool.ts";
import { postgresPool } from "../database/transactional/postgres-pool.ts";
import { unwrapped } from "../database/wrapped-pools.ts";
import { JobDefinitionError } from "../errors/errors.ts";

const made = new WeakMap<object, object>();

/**
 * Wraps the application's pool of pg or mysql2, to be handed to its ORM. Whatever uses it inside a writer or tasklet
 * joins that transaction, and the transactions that it begins become savepoints. A reader, processor or step listener may
 * only read through it. Everywhere else it is the pool itself.
 */
export function transactional<Pool extends object>(pool: Pool): Pool {
  const wrapped = made.get(pool) ?? wrap(pool);
  made.set(pool, wrapped);
  enableAmbient();
  return wrapped as Pool;
}

function wrap(pool: object): object {
  if (typeof pool === "object" && pool !== null) {
    if (unwrapped(pool) !== pool) return pool;
    if ("idleCount" in pool) return postgresPool(pool as PostgresPool);
    if ("releaseConnection" in pool && "promise" in pool) return mysqlPool(pool as MysqlPool);
    if ("releaseConnection" in pool && "pool" in pool) return transactional(pool.pool as MysqlPool).promise();
  }
  throw new JobDefinitionError(
    "transactional() takes a pool, from new pg.Pool() or from mysql2's createPool(), and not a client, a URL or an ORM.",
  );
}

interface Operation {
  readonly args: unknown;
  // Prisma declares this as a function of `any`.
  query(this: void, args: unknown): PromiseLike<unknown>;
}

/**
 * For `$extends` of a Prisma client on a transactional pool. Prisma sends the queries of one tick together, in the async
 * context of whoever asked first. This gives each of a step's queries a tick of its own.
 */
export const prismaExtension = {
  name: "batchwright",
  query: {
    async $allOperations({ args, query }: Operation): Promise<unknown> {
      const sender = ambient();
      if (sender) {
        sender.isPrismaChecked = true;
        await nextTurn();
      }
      return query(args);
    },
  },
};
