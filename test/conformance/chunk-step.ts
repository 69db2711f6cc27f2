import {
  DatabaseError,
  step,
  Unreadable,
  type ChunkStepOptions,
  type DatabaseReader,
  type ItemReader,
  type StepOptions,
} from "batchwright";
import type { GivenChunkStep, GivenFault } from "./scenario.ts";
import type { Stage } from "./stage.ts";

type Queryable = Pick<DatabaseReader, "dialect" | "sql">;

export function chunkStep(given: GivenChunkStep, options: StepOptions, stage: Stage, first = 1) {
  const strikes = (phase: GivenFault["in"], item: number) =>
    given.faults?.find(
      (fault) =>
        fault.in === phase &&
        fault.item === item &&
        (fault.launches?.includes(stage.launch) ?? true) &&
        stage.use(fault) < (fault.times ?? Infinity),
    );
  const check = async (phase: GivenFault["in"], item: number, database: Queryable) => {
    const fault = strikes(phase, item);
    if (fault) throw await errorOf(fault, database);
  };

  const reader: ItemReader<number, number> = {
    open: (position = first - 1, { database }) => ({
      async read() {
        if (position >= given.items) return null;
        const fault = strikes("read", position + 1);
        if (fault?.consumesItem === false) throw await errorOf(fault, database);
        position++;
        return { records: [fault ? new Unreadable(await errorOf(fault, database)) : position] };
      },
      position: () => position,
    }),
  };

  return step(given.name, withPolicies(given, options))
    .read(reader)
    .process(async (item, scope) => {
      stage.processorCalls.push(item);
      if (stage.launch === 1 && given.stop?.whileProcessing === item) {
        await stage.stop(given.stop.how, scope.step.executionId);
      }
      await check("process", item, scope.database);
      return given.filter?.includes(item) ? null : item;
    })
    .write(async (items, { tx }) => {
      if (given.writerFailsBeforeAnyInsert) for (const item of items) await check("write", item, tx);
      for (const item of items) {
        if (!given.writerFailsBeforeAnyInsert) await check("write", item, tx);
        await tx.sql`insert into committed values (${stage.launch}, ${item})`;
      }
    });
}

function withPolicies({ chunkSize, skip, retry, faults }: GivenChunkStep, options: StepOptions): ChunkStepOptions {
  // Reading ahead could use up a counted fault in a launch that never gets that far. A read hook turns it off.
  const countsReads = faults?.some((fault) => fault.in === "read" && fault.times !== undefined);
  return {
    ...options,
    chunkSize,
    listeners: [...(options.listeners ?? []), ...(countsReads ? [{ beforeRead() {} }] : [])],
    // A missing limit is handed on as it is, for Batchwright to refuse.
    skip: skip && { limit: skip.limit as number, on: skip.on.map(matcherOf) },
    retry: retry && { attempts: (retry.limit ?? 0) + 1, on: retry.on.map(matcherOf), backoff: "0ms" },
  };
}

function matcherOf(name: string) {
  return name === "Sql" ? DatabaseError : classNamed(name);
}

async function errorOf({ error, item }: GivenFault, { dialect, sql }: Queryable) {
  if (error !== "Sql") return new (classNamed(error))(`${error} at item ${item}`);
  // SQLite and MySQL divide by zero without complaint, so they are given other bad values.
  const failing = {
    sqlite: () => sql`select 1 limit 'none'`,
    postgres: () => sql`select 1/0`,
    mysql: () => sql`select pow(10, 400)`,
  };
  return failing[dialect]().catch((thrown: unknown) => thrown);
}

type ErrorClass = new (message: string) => Error;

const classes = new Map<string, ErrorClass>();

function classNamed(name: string) {
  const named = classes.get(name) ?? class extends Error {};
  classes.set(name, named);
  return named;
}
