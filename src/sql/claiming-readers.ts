import { dialectOf } from "../database/dialect.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { ItemReader } from "../item/item-reader.ts";
import { numbered, type Partitioner } from "../item/partitioner.ts";
import { checkKeys, checkText } from "../values/option-checks.ts";
import { checkClaimOptions, claimable, Claims, type ClaimOptions } from "./claims.ts";
import { findColumn } from "./columns.ts";
import { hasValues } from "./matching.ts";
import { checkPartitionCount } from "./partitions/divisible.ts";
import type { SharedPart } from "./partitions/part.ts";
import { requirePartitionUse } from "./partitions/restriction.ts";
import { describeTable, type Key } from "./reading/key-order.ts";
import { asBegun, keyedReader, startReading } from "./reading/keyed-reading.ts";
import { storable, type KeyPosition } from "./reading/keyed-source.ts";
import { rowsOfTable } from "./table-reader.ts";

/**
 * Reads a table by key, and holds each row in its lock columns from before it is read until its chunk commits. At a
 * row that somebody else holds, it waits until that claim ends or lapses.
 */
export function claimingReader<Item = Row>(name: string, options: ClaimOptions = {}): ItemReader<Item> {
  checkText(name, "The table of claimingReader");
  checkClaimOptions(`claimingReader("${name}")`, options);
  const rows = rowsOfTable(name, options);
  const reader: ItemReader<Item, KeyPosition> = {
    kind: `claims on ${describeTable(name, options.key)}`,
    changesSource: true,
    ...keyedReader(rows),
    async open(stored, scope) {
      requirePartitionUse(name, options, scope);
      const begun = asBegun(rows, stored, scope);
      const table = await claimable(name, { ...options, ...(begun.sql && { where: begun.sql }) }, scope);
      const { source } = table;
      const start = await startReading(begun, source, stored, scope);
      let { position } = start;
      const claims = new Claims(table, start.withoutOwn, { taken: [], returned: [] });
      return {
        async read(limit) {
          const { last } = position;
          for (let attempt = 0; last; attempt++) {
            // Rows are claimed in the order of the key, so two readers never wait for each other.
            const [claim, batch] = await claims.take<Item>(limit, source.order.between(position.after, last), "stop");
            if (!claim.hasFound) break;
            if (claim.last) {
              position = { ...position, after: storable(claim.last) };
              return claim.keys.length > 0 ? { ...batch, enlist: ({ tx }) => claims.end(tx, claim) } : batch;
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
  checkText(name, "The table of indicatorReader");
  checkClaimOptions(`indicatorReader("${name}")`, options, ["indicator", "values"]);
  const { indicator = "status" } = options;
  checkText(indicator, "`indicator`");
  const values = { ...STATES, ...options.values };
  if (new Set(Object.values(values)).size !== 4 || Object.keys(values).length !== 4) {
    throw new JobDefinitionError(
      `indicatorReader("${name}"): new, processing, done and error need a value each, all different.`,
    );
  }
  const rows = rowsOfTable(name, options);
  const reader: ItemReader<Item, KeyPosition> = {
    kind: `indicator of ${describeTable(name, options.key)}`,
    changesSource: true,
    ...keyedReader(rows),
    async open(stored, scope) {
      const begun = asBegun(rows, stored, scope);
      const found = await claimable(name, { ...options, ...(begun.sql && { where: begun.sql }) }, scope, [indicator]);
      // A row goes to whichever partition takes it first.
      const table = { ...found, source: { ...found.source, isShared: true } };
      const { source, database } = table;
      const column = findColumn(table.table, indicator);
      /** As a condition or as an assignment. */
      const is = (state: State): Sql => hasValues(dialectOf(database), [column], [values[state]]);
      const isOpen = sql`(${is("new")} or ${is("processing")})`;
      // The table is the record of progress. Only the bound is kept, so that a stream of new rows lets the step end.
      const { position, withoutOwn } = await startReading(begun, source, stored, scope);
      const claims = new Claims(table, withoutOwn, { taken: [is("processing")], returned: [is("new")] });
      /** Each sweep goes on from the last row taken, so as not to pass the finished rows again for every chunk. */
      let after: Key | undefined;
      let hasTaken = false;
      return {
        async read(limit) {
          for (let attempt = 0; position.last;) {
            const range = sql`${source.order.between(after, position.last)} and ${isOpen}`;
            const [claim, batch] = await claims.take<Item>(limit, range, "skip");
            const hasPassedOwn = after !== undefined;
            after = claim.last;
            if (claim.keys.length > 0) {
              hasTaken = true;
              const keysAt = (indexes: readonly number[]): Key[] => indexes.map((at) => claim.keys[at] as Key);
              return {
                ...batch,
                enlist: ({ tx }) => claims.end(tx, claim, [is("done")]),
                skipped: (indexes, { tx }) => claims.mark(tx, keysAt(indexes), is("error")),
              };
            }
            if (after) continue;
            const isExhausted = !hasTaken;
            hasTaken = false;
            if (!isExhausted) continue;
            // Another partition finishes its own rows. If its worker has died, it may be waiting for this one's.
            const isOthers = sql`not ${claims.isOurs} and not ${table.lock.isHeldBySibling}`;
            // Rows that the step has added stay new, and are left for another instance.
            const isLeft = sql`${source.order.between(undefined, position.last)} and ${hasPassedOwn ? is("processing") : isOpen}`;
            const left = await database.sql`select 1 from ${source.from} and ${isLeft} and ${isOthers} limit 1`;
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
