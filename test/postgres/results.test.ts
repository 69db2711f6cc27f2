import { once } from "node:events";
import { Socket } from "node:net";
import { job, openRepository, tasklet, type StepScope } from "batchwright";
import { database, sql } from "batchwright/sql";
import fc from "fast-check";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { testBatch } from "../support/batch.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";

/** A socket whose listeners get what arrives in other pieces. `cut` may also keep some of it back. */
function recutSocket(cut: (arrived: Buffer) => Buffer[]) {
  const socket = new Socket();
  const emit = socket.emit.bind(socket);
  return Object.assign(socket, {
    emit: (event: string, ...args: unknown[]) =>
      event === "data" ? cut(args[0] as Buffer).every((piece) => emit(event, piece)) : emit(event, ...args),
  });
}

/** Calls `use` in a job, with the database behind a pool of one connection. */
async function through(config: pg.PoolConfig, use: (db: StepScope["database"], pool: pg.Pool) => Promise<void>) {
  const { launcher } = await testBatch("sqlite");
  const { url } = await testDatabase("postgres");
  const pool = new pg.Pool({ connectionString: url, max: 1, ...config });
  onTestFinished(() => pool.end());
  await launcher.run(
    job("j", { steps: [tasklet("t", async ({ connect }) => use(await connect(database(pool)), pool))] }),
  );
}

describePostgres("rows from PostgreSQL", () => {
  test("are the same in a look-up as in a transaction, wherever the network cuts them", async () => {
    const text = fc.string({ unit: "grapheme", maxLength: 40 }).filter((each) => !each.includes("\0"));
    const row = fc.record({ t: fc.option(text), i: fc.option(fc.integer()), f: fc.double(), b: fc.boolean() });
    const rows = [...fc.sample(row, { seed: 1, numRuns: 300 }), { t: "é".repeat(100_000), i: 0, f: 1e9, b: true }];
    const lists = ["t", "i", "f", "b"].map((key) => rows.map((each) => each[key]));
    const query = sql`
      select *, i::bigint * 4000000000 as big, 1 as "__proto__"
      from unnest(${lists[0]}::text[], ${lists[1]}::int[], ${lists[2]}::float8[], ${lists[3]}::bool[]) as r (t, i, f, b)`;
    const { launcher } = await testBatch("postgres");
    const plain: Record<string, unknown>[] = [];
    await launcher.run(
      job("j", { steps: [tasklet("t", async ({ tx }) => void plain.push(...(await tx.sql`${query}`)))] }),
    );
    expect(plain.map(({ t, i }) => [t, i])).toEqual(rows.map(({ t, i }) => [t, i]));
    expect(Object.keys(plain[0] ?? {})).toContain("__proto__");

    let size = Infinity;
    const cut = (bytes: Buffer) => {
      const pieces = [bytes.subarray(0, 5)];
      for (let at = 5; at < bytes.length; at += size) pieces.push(bytes.subarray(at, at + size));
      return pieces;
    };
    await through({ stream: () => recutSocket(cut) }, async (db) => {
      for (size of [1, 2, 3, 7, 64, 1000, Infinity]) expect(await db.sql`${query}`).toEqual(plain);
    });
  });

  test("are right when half of a notification came before the query", async () => {
    let isHalving = false;
    let rest = Buffer.alloc(0);
    const socket = recutSocket((bytes) => {
      const all = Buffer.concat([rest, bytes]);
      rest = all.subarray(isHalving ? 8 : all.length);
      if (isHalving) socket.emit("halved");
      isHalving = false;
      return [all.subarray(0, all.length - rest.length)];
    });
    const other = await testDatabase("postgres");
    const channel = `batchwright_${process.pid}`;

    await through({ stream: () => socket }, async (db, pool) => {
      await pool.query(`listen ${channel}`);
      isHalving = true;
      await Promise.all([once(socket, "halved"), other.query(`notify ${channel}, 'some words'`)]);
      expect(await db.sql`select generate_series(1, 2) as n`).toEqual([{ n: 1 }, { n: 2 }]);
    });
  });

  test("keep bytes and floats exact whatever the session's settings", async () => {
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const url = new URL(process.env.BATCHWRIGHT_TEST_POSTGRES ?? "");
    url.searchParams.set("options", "-cbytea_output=escape -cextra_float_digits=0");

    await through({ connectionString: url.href }, async (db) => {
      const rows =
        await db.sql`select ${bytes}::bytea as bytes, array[${bytes}::bytea] as list, 0.1::float8 + 0.2 as sum`;
      expect(rows).toEqual([{ bytes, list: [bytes], sum: 0.1 + 0.2 }]);
    });
  });

  test("fail their query, and not the process, when a value cannot be decoded", async () => {
    const deep = sql`(repeat('[', 12000) || '12345678901234567890' || repeat(']', 12000))::json`;
    await through({}, async (db) => {
      await expect(db.sql`select ${deep} as value`).rejects.toThrow(
        /Row 1 of a result has a value that cannot be read/,
      );
      expect(await db.sql`select 1 as n`).toEqual([{ n: 1 }]);
    });
  });

  test("leave the pool usable when its query_timeout strikes in the middle of one", async () => {
    await through({ query_timeout: 1500 }, async (db) => {
      const slow = db.sql`select repeat('x', 20000), pg_sleep(n) from unnest(array[0, 3]) n`;
      await expect(slow).rejects.toThrow(/timeout/);
      expect(await db.sql`select 1 as n`).toEqual([{ n: 1 }]);
    });
  });
});

describePostgres("a PostgreSQL URL", () => {
  test("is refused, and not shown, when a slash in its password would make the rest a path", async () => {
    const error = await openRepository("postgres://127.0.0.1:12/s3cr@127.0.0.1/db").catch((thrown: unknown) => thrown);
    expect(error).toMatchObject({ code: "INVALID_DATABASE_URL", message: expect.not.stringContaining("s3cr") });
  });
});
