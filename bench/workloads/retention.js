// A purge beside one transaction of plain DELETEs, and the first Prometheus scrape beside that of a short history.
import assert from "node:assert/strict";
import { repositorySchema } from "batchwright";

const TABLES =
  "STEP_EXECUTION_CONTEXT STEP_EXECUTION CHECKPOINT JOB_EXECUTION_CONTEXT JOB_LAUNCH EXECUTION_FLOW JOB_EXECUTION_PARAMS JOB_EXECUTION JOB_INSTANCE";
const DELETE_ALL = TABLES.split(" ").map((table) => `delete from BATCH_${table} where 1 = 1`);

/** Ten pollers' completed runs of one step each. */
function history(count) {
  const time = "'2020-01-01 00:00:00'";
  const key = "substr(cast(n * 2654435761 % 4294967311 as text) || 'abcdefabcdefabcdefabcdefabcdefab', 1, 32)";
  const life = `${time}, ${time}, ${time}, 'COMPLETED'`;
  const rows = {
    JOB_INSTANCE: `n, 0, 'poller-' || (n % 10), ${key}`,
    JOB_EXECUTION: `n, 0, n, ${life}, 'COMPLETED', '', ${time}`,
    JOB_EXECUTION_PARAMS: "n, 'run.id', 'number', cast(n as text), 'Y'",
    JOB_EXECUTION_CONTEXT: "n, '{}', null",
    JOB_LAUNCH: "n, 'next', null, '/'",
    EXECUTION_FLOW: "n, 'poller-' || (n % 10), 'flow'",
    STEP_EXECUTION: `n, 0, 'poll', n, ${life}, 1, 0, 0, 0, 0, 0, 0, 0, 'COMPLETED', '', ${time}`,
    STEP_EXECUTION_CONTEXT: "n, '{}', null",
    "CHECKPOINT (CHECKPOINT_KEY, JOB_INSTANCE_ID, STEP_NAME, VISIT, EPOCH, SEQ, PHASE, SKIP_COUNT, KIND)": `${key}, n, 'poll', 1, 2, 2, 'completed', 0, 'tasklet'`,
  };
  const numbers = `with recursive numbers (n) as (select cast(1 as bigint) union all select n + 1 from numbers where n < ${count})`;
  return Object.entries(rows).map(
    ([table, values]) => `insert into BATCH_${table} ${numbers} select ${values} from numbers`,
  );
}

const node = (script, ...args) => [process.execPath, "--input-type=module", "-e", script, ...args];

const SQLITE = `import Sqlite from "better-sqlite3";
  const db = new Sqlite(process.argv[1]);
  db.pragma("journal_mode = wal");
  db.pragma("synchronous = full");
  db.exec(process.argv[2]);`;

const SCRAPE = `import { openRepository } from "batchwright";
  import { PrometheusMetrics } from "batchwright/operations";
  const repository = await openRepository(process.argv[1]);
  if (!(await new PrometheusMetrics(repository).text()).includes("poller-9")) process.exitCode = 1;
  await repository.close();`;

/** Each gives a repository's URL, the command that runs statements there, and a way to fill it afresh. */
const PLACES = {
  sqlite(bench, name) {
    const command = (statements) => node(SQLITE, bench.path(name), `begin; ${statements.join(";")}; commit`);
    const fill = (count) => {
      bench.remove(name);
      bench.run(node(SQLITE, bench.path(name), repositorySchema("sqlite")));
      bench.run(command(history(count)));
    };
    return { url: `sqlite:${bench.path(name)}`, command, fill };
  },
  mysql(bench) {
    const inItsWords = (statement) =>
      statement.replaceAll("as text)", "as char)").replace("cast(1 as bigint)", "cast(1 as signed)");
    const settings = "set sql_mode = 'PIPES_AS_CONCAT', max_recursive_iterations = 100000000, foreign_key_checks = 0";
    const schema = repositorySchema("mysql");
    const drops = [...schema.matchAll(/CREATE TABLE (\w+)/g)].map(([, name]) => `drop table if exists ${name}`);
    const fill = (count) =>
      bench.run(bench.mariadb(settings, ...drops, schema.trimEnd().slice(0, -1), ...history(count).map(inItsWords)));
    return { url: bench.mysql, command: (statements) => bench.mariadb("begin", ...statements, "commit"), fill };
  },
  postgres(bench) {
    const command = (statements) => bench.psql(statements.join(";"));
    const schema = repositorySchema("postgres");
    const drops = [...schema.matchAll(/CREATE (TABLE|SEQUENCE) (\w+)/g)].map(
      ([, kind, name]) => `drop ${kind} if exists ${name} cascade`,
    );
    const analyses = TABLES.split(" ").map((table) => `analyze BATCH_${table}`);
    const fill = (count) => bench.run(bench.psql(...drops, schema, ...history(count), ...analyses));
    return { url: bench.postgres, command, fill };
  },
};

export default [
  ...Object.entries(PLACES).map(([dialect, place]) => ({
    name: `purge-${dialect}`,
    rounds: 1,
    async setUp(bench) {
      const { url, command, fill } = place(bench, "purge.db");
      const before = () => fill(bench.askedRows ?? 100_000);
      const check = () => assert.equal(bench.run(bench.cli("list", "--json", "--db", url)), "[]");
      return {
        job: { before, check, command: bench.cli("purge", "--older-than", "90d", "--db", url) },
        floor: { before, check, command: command(DELETE_ALL) },
      };
    },
  })),
  {
    name: "metrics-long-history",
    target: 1.5,
    async setUp(bench) {
      const [long, short] = ["long.db", "short.db"].map((name) => PLACES.sqlite(bench, name));
      long.fill(bench.rows);
      short.fill(100);
      return { job: { command: node(SCRAPE, long.url) }, floor: { command: node(SCRAPE, short.url) } };
    },
  },
];
