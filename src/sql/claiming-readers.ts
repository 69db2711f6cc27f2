import { dialectOf } from "../database/dialect.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { numbered, type Partitioner } from "../item/partitioner.ts";
import { checkKeys } from "../values/option-checks.ts";
import { checkClaimOptions, claimable, Claims, type ClaimOptions } from "./claims.ts";
import { findColumn } from "./columns.ts";
import { hasValues } from "./matching.ts";
import { checkPartitionCount } from "./partitions/divisible.ts";
import type { SharedPart } from "./partitions/part.ts";
import { requirePartitionUse } from "./partitions/restriction.ts";
import { describeTable, type Key } from "./reading/key-order.ts";
import { startOf, storable, type KeyPosition } from "./reading/keyed-source.ts";

/**
 * Reads a table by key, and holds each row in its lock columns from before it is read until its chunk commits. At a
 * row that somebody else holds, it waits until that claim ends or lapses.
 */
export function claimingReader<Item = Row>(name: string, options: ClaimOptions = {}): ItemReader<Item> {
  checkClaimOptions(`claimingReader("${name}")`, options);
  const reader: ItemReader<Item, KeyPosition> = {
    kind: `claims on ${describeTable(name, options.key)}`,
    async open(stored, scope) {
      requirePartitionUse(name, options, scope);
      const table = await claimable(name, options, scope);
      const { source } = table;
      let position = await startOf(source, stored);
      const claims = new Claims(table, { taken: [], returned: [] });
      return {
        async read(limit) {
          const { after, last } = position;
          for (let attempt = 0; last; attempt++) {
            // Rows are claimed in the order of the key, so two readers never wait for each other.
            const [claim, batch] = await claims.take<Item>(limit, source.order.between(after, last), "stop");
            if (!claim.hasFound) break;
            if (claim.keys.length > 0) {
              position = { after: storable(claim.keys.at(-1) as Key), last };
              return { ...batch, enlist: ({ tx }) => claims.end(tx, claim) };
            }
            if (attempt === 0) scope.log.info(`Waiting for a row of ${name} that somebody else has claimed.`);
            await claims.pause(attempt);
          }
          return null;
        },
        position: () => position,
        close: () => claims.close(),
      };
    },
  };
  return reader;
}

const STATES = { new: "new", processing: "processing", done: "done", error: "error" } as const;

type State = keyof typeof STATES;

export interface IndicatorOptions extends ClaimOptions {
  /** The column that says how far a row has come. Default `"status"`. */
  readonly indicator?: string;
  /** What it holds in each state, where that is not the state's name. */
  readonly values?: Readonly<Partial<Record<State, string | number>>>;
}

/**
 * Reads the rows whose indicator is `new`, and shares them with all other steps that do so. Each is marked `processing`
 * when it is taken and, in its chunk's transaction, `done`, or `error` if it was skipped. So each is handled once.
 *
 * It ends when no row is new or with another step. The rows of a step that has died are taken over at the timeout.
 */
export function indicatorReader<Item = Row>(name: string, options: IndicatorOptions = {}): ItemReader<Item> {
  checkClaimOptions(`indicatorReader("${name}")`, options, ["indicator", "values"]);
  const { indicator = "status" } = options;
  const values = { ...STATES, ...options.values };
  if (new Set(Object.values(values)).size !== 4 || Object.keys(values).length !== 4) {
    throw new JobDefinitionError(
      `indicatorReader("${name}"): new, processing, done and error need a value each, all different.`,
    );
  }
  const reader: ItemReader<Item, KeyPosition> = {
    kind: `indicator of ${describeTable(name, options.key)}`,
    async open(stored, scope) {
      const table = await claimable(name, options, scope, [indicator]);
      const { source, database } = table;
      const column = findColumn(table.table, indicator);
      /** As a condition or as an assignment. */
      const is = (state: State): Sql => hasValues(dialectOf(database), [column], [values[state]]);
      const isOpen = sql`(${is("new")} or ${is("processing")})`;
      // The table is the record of progress. Only the bound is kept, so that a stream of new rows lets the step end.
      const position = await startOf(source, stored);
      const claims = new Claims(table, { taken: [is("processing")], returned: [is("new")] });
      /** Each sweep goes on from the last row taken, so as not to pass the finished rows again for every chunk. */
      let after: Key | undefined;
      return {
        async read(limit) {
          for (let attempt = 0; position.last;) {
            const range = sql`${source.order.between(after, position.last)} and ${isOpen}`;
            const [claim, batch] = await claims.take<Item>(limit, range, "skip");
            const wasWhole = after === undefined;
            after = claim.keys.at(-1);
            if (after) {
              const keysAt = (indexes: readonly number[]): Key[] => indexes.map((at) => claim.keys[at] as Key);
              return {
                ...batch,
                enlist: ({ tx }) => claims.end(tx, claim, [is("done")]),
                skipped: (indexes, { tx }) => claims.mark(tx, keysAt(indexes), is("error")),
              };
            }
            if (!wasWhole) continue;
            // Another partition finishes its own rows. If its worker has died, it may be waiting for this one's.
            const isOthers = sql`not ${claims.isOurs} and not ${table.lock.isHeldBySibling}`;
            const left = await database.sql`select 1 from ${source.from} and ${range} and ${isOthers} limit 1`;
            if (left.length === 0) break;
            if (attempt === 0) scope.log.info(`Waiting for the rows of ${name} that others are working on.`);
            await claims.pause(attempt++);
          }
          return null;
        },
        position: () => position,
        close: () => claims.close(),
      };
    },
  };
  return reader;
}

export interface SharedClaimsOptions {
  /** How many partitions draw from the table. The default is one for each worker. */
  readonly partitions?: number;
}

/** Partitions that each read the same `indicatorReader`, and take the next free rows whenever they are ready for more. */
export function sharedClaims(options: SharedClaimsOptions = {}): Partitioner<SharedPart> {
  checkKeys(options, ["partitions"], "sharedClaims");
  checkPartitionCount("sharedClaims: partitions", options.partitions);
  return {
    plan: ({ workers }) =>
      numbered(Array.from({ length: options.partitions ?? workers }, () => ({ strategy: "sql shared" }))),
  };
}
