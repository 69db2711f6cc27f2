// One small application for each ORM, set up as docs/orms.md says. Each has the table `entries (id, n)`, and gives:
//   add(n)                        inserts a row
//   transaction(work, isolation)  calls work with an `add` and a `query` of the ORM's transaction
//   page(after, limit)            the entities of `sources (id)` after a key
import { prismaExtension, transactional } from "batchwright/sql";
import mysql from "mysql2";
import pg from "pg";

export const SIZE = 4;

const isPostgres = (url) => url.startsWith("postgres");

export function poolOf(url, options = {}) {
  return transactional(
    isPostgres(url)
      ? new pg.Pool({ connectionString: url, max: SIZE, ...options })
      : mysql.createPool({ uri: url, connectionLimit: SIZE, ...options }),
  );
}

export const endPool = (pool) => ("promise" in pool ? pool.promise() : pool).end();

async function kysely(url) {
  const { Kysely, MysqlDialect, PostgresDialect, sql } = await import("kysely");
  const pool = poolOf(url);
  const db = new Kysely({ dialect: isPostgres(url) ? new PostgresDialect({ pool }) : new MysqlDialect({ pool }) });
  const on = (handle) => ({
    add: (n) => handle.insertInto("entries").values({ n }).execute(),
    query: async (text) => (await sql.raw(text).execute(handle)).rows,
  });
  return {
    pool,
    ...on(db),
    transaction: (work, level) =>
      (level ? db.transaction().setIsolationLevel(level) : db.transaction()).execute((trx) => work(on(trx))),
    page: (after, limit) =>
      db.selectFrom("sources").selectAll().where("id", ">", after).orderBy("id").limit(limit).execute(),
  };
}

async function drizzle(url) {
  const { gt, sql } = await import("drizzle-orm");
  const { drizzle: open } = await (isPostgres(url)
    ? import("drizzle-orm/node-postgres")
    : import("drizzle-orm/mysql2"));
  const core = await (isPostgres(url) ? import("drizzle-orm/pg-core") : import("drizzle-orm/mysql-core"));
  const [table, integer] = isPostgres(url) ? [core.pgTable, core.integer] : [core.mysqlTable, core.int];
  const [entries, sources] = [table("entries", { n: integer() }), table("sources", { id: integer() })];
  const pool = poolOf(url);
  const db = open({ client: pool });
  const on = (handle) => ({
    add: async (n) => handle.insert(entries).values({ n }),
    query: (text) => handle.execute(sql.raw(text)).then((result) => result.rows ?? result[0]),
  });
  return {
    pool,
    ...on(db),
    transaction: (work, isolationLevel) => db.transaction((tx) => work(on(tx)), isolationLevel && { isolationLevel }),
    page: (after, limit) => db.select().from(sources).where(gt(sources.id, after)).orderBy(sources.id).limit(limit),
  };
}

async function knex(url) {
  const { default: open } = await import("knex");
  const pool = poolOf(url);
  const db = open({ client: isPostgres(url) ? "pg" : "mysql2", connectionPool: pool });
  const on = (handle) => ({
    add: async (n) => handle("entries").insert({ n }),
    query: (text) => handle.raw(text).then((result) => result.rows ?? result[0]),
  });
  return {
    pool,
    ...on(db),
    transaction: (work, isolationLevel) => db.transaction((trx) => work(on(trx)), { isolationLevel }),
    page: (after, limit) => db("sources").where("id", ">", after).orderBy("id").limit(limit),
  };
}

async function typeorm(url) {
  const { DataSource, EntitySchema, MoreThan, QueryFailedError } = await import("typeorm");
  const id = { type: "int", primary: true };
  const Entry = new EntitySchema({ name: "entries", columns: { id: { ...id, generated: true }, n: { type: "int" } } });
  const Source = new EntitySchema({ name: "sources", columns: { id } });
  let pool;
  const driver = {
    Pool: function (options) {
      return (pool = transactional(new pg.Pool(options)));
    },
    createPool: (options) => (pool = transactional(mysql.createPool(options))),
  };
  const type = isPostgres(url) ? "postgres" : "mariadb";
  const db = await new DataSource({ type, url, driver, poolSize: SIZE, entities: [Entry, Source] }).initialize();
  const on = (manager) => ({ add: (n) => manager.save(Entry, { n }), query: (text) => manager.query(text) });
  return {
    pool,
    ...on(db.manager),
    ErrorClass: QueryFailedError,
    transaction: (work, level) =>
      db.transaction(...(level ? [level.toUpperCase()] : []), (manager) => work(on(manager))),
    page: (after, take) => db.manager.find(Source, { where: { id: MoreThan(after) }, order: { id: "ASC" }, take }),
  };
}

async function sequelize(url) {
  const { BaseError, DataTypes, Op, QueryTypes, Sequelize } = await import("sequelize");
  const db = new Sequelize(url, { logging: false, define: { timestamps: false } });
  const manager = db.connectionManager;
  const sample = await manager.getConnection({ type: "write" });
  const pool = isPostgres(url)
    ? poolOf(url, { types: sample, options: "-c timezone=UTC" })
    : poolOf(url, { typeCast: sample.config.typeCast, timezone: "Z", supportBigNumbers: true, flags: ["-FOUND_ROWS"] });
  await manager.destroyConnection(sample);
  Object.assign(manager, {
    getConnection: async () => (isPostgres(url) ? pool.connect() : (await pool.promise().getConnection()).connection),
    releaseConnection: (connection) => connection.release(),
    destroyConnection: async (connection) => (isPostgres(url) ? connection.release(true) : connection.destroy()),
  });
  const [Entry, Source] = [db.define("entries", { n: DataTypes.INTEGER }), db.define("sources", {})];
  const on = (transaction) => ({
    add: (n) => Entry.create({ n }, { transaction }),
    query: (text) => db.query(text, { transaction, type: QueryTypes.SELECT }),
  });
  return {
    pool,
    ...on(undefined),
    ErrorClass: BaseError,
    transaction: (work, level) => db.transaction({ isolationLevel: level?.toUpperCase() }, (each) => work(on(each))),
    page: (after, limit) => Source.findAll({ where: { id: { [Op.gt]: after } }, order: ["id"], limit }),
  };
}

/** Prisma's driver adapter, called as its client calls it. The client takes 70 MB and a generator. */
async function prismaAdapter(url) {
  const { PrismaPg } = await import("@prisma/adapter-pg");
  const pool = poolOf(url);
  const adapter = await new PrismaPg(pool).connect();
  const extended = (query) => prismaExtension.query.$allOperations({ query });
  const plain = (sql) => ({ sql, args: [], argTypes: [] });
  const on = (handle) => ({
    add: (n) =>
      extended(() =>
        handle.executeRaw({ sql: "insert into entries (n) values ($1)", args: [n], argTypes: [{ scalarType: "int" }] }),
      ),
    async query(text) {
      const { columnNames, rows } = await extended(() => handle.queryRaw(plain(text)));
      return rows.map((row) => Object.fromEntries(columnNames.map((name, at) => [name, row[at]])));
    },
  });
  async function transaction(work, level) {
    const tx = await adapter.startTransaction(level?.toUpperCase());
    try {
      const result = await work(on(tx));
      await tx.executeRaw(plain("COMMIT"));
      await tx.commit();
      return result;
    } catch (error) {
      await tx.executeRaw(plain("ROLLBACK"));
      await tx.rollback();
      throw error;
    }
  }
  const page = (after, limit) =>
    on(adapter).query(`select id from sources where id > ${after} order by id limit ${limit}`);
  return { pool, ...on(adapter), transaction, page };
}

/** BATCHWRIGHT_TEST_PRISMA is the path of a client that was generated from schema.prisma. */
async function prismaClient(url) {
  const [{ PrismaPg }, { PrismaClient }] = [
    await import("@prisma/adapter-pg"),
    await import(process.env.BATCHWRIGHT_TEST_PRISMA),
  ];
  const pool = poolOf(url);
  const schema = new URL(url).searchParams.get("options").split("=")[1];
  const transactionOptions = { maxWait: 60_000, timeout: 60_000 };
  const db = new PrismaClient({ adapter: new PrismaPg(pool, { schema }), transactionOptions }).$extends(
    prismaExtension,
  );
  const on = (handle) => ({
    add: async (n) => handle.entry.create({ data: { n } }),
    query: async (text) => handle.$queryRawUnsafe(text),
  });
  return {
    pool,
    db,
    ...on(db),
    transaction: (work, level) => db.$transaction((tx) => work(on(tx)), level && { isolationLevel: "Serializable" }),
    page: (after, take) => db.source.findMany({ where: { id: { gt: after } }, orderBy: { id: "asc" }, take }),
  };
}

export const APPLICATIONS = {
  Kysely: kysely,
  Drizzle: drizzle,
  Knex: knex,
  TypeORM: typeorm,
  Sequelize: sequelize,
  Prisma: process.env.BATCHWRIGHT_TEST_PRISMA ? prismaClient : prismaAdapter,
};

/** Prisma reaches MySQL through the driver mariadb, and not through mysql2. */
export const ormsOn = (dialect) =>
  Object.keys(APPLICATIONS).filter((name) => name !== "Prisma" || dialect === "postgres");

export const tablesOn = (dialect) => [
  `create table entries (id ${dialect === "postgres" ? "serial" : "int auto_increment"} primary key, n int check (n < 0 or n % 17 <> 0))`,
  "create table sources (id int primary key)",
];
