// Each of these is timed on a repository with a million executions. Its floor is the same on one with a hundred.
import assert from "node:assert/strict";
import { openRepository } from "batchwright";
import { createHandler } from "batchwright/server";
import Sqlite from "better-sqlite3";
import { filledTables, historyStatements, START } from "../history.js";

const FEW = 100;

const second = (n) => new Date(START + n * 1000).toISOString();
const list = (filter) => `executions?limit=20&${filter}`;

/** Each page, and how many items it has in a history of either size. */
const PAGES = {
  overview: ["overview", 20],
  execution: ["executions/10", 1],
  all: [list(""), 20],
  job: [list("job=nightly"), 20],
  "job-old": [list("job=retired"), 20],
  "job-rare": [list("job=rare"), 2],
  "job-never": [list("job=none"), 0],
  status: [list("status=FAILED,COMPLETED"), 20],
  "status-rare": [list("status=STOPPED"), 1],
  "status-never": [list("status=ABANDONED"), 0],
  instance: [list("instance=10"), 2],
  date: [list(`from=${second(1)}`), 20],
  "date-old": [list(`from=${second(40)}&to=${second(45)}`), 5],
  "date-never": [list("from=2100-01-01"), 0],
  parameter: [list("parameter=region=new"), 20],
  "parameter-old": [list("parameter=region=old"), 20],
  "parameter-rare": [list("parameter=run.id=7"), 1],
  "parameter-never": [list("parameter=region=none"), 0],
  several: [list("job=empty-tasklet&status=COMPLETED&parameter=region=new"), 20],
  "several-never": [list("job=nightly&status=ABANDONED&parameter=region=new"), 0],
};

/** With a short history, which only shows that the workload runs, the runs are short too. */
const RUNS = {
  launch: () => ["empty-tasklet.ts"],
  commit: (bench) => ["small-chunks.ts", `count=${bench.scaled(3000)}`],
  partitions: (bench) => ["tiny-partitions.ts", `count=${bench.scaled(1000, 2)}`],
};

/** The history's rows are known to be sound, so they go in unchecked. What is timed afterwards has every check. */
const QUICKLY = {
  sqlite: (fill) => [
    ...["journal_mode = off", "foreign_keys = off", "cache_size = -500000"].map((each) => `pragma ${each}`),
    ...fill,
    "pragma journal_mode = wal",
  ],
  postgres: (fill, prefix) => [
    `create temporary table links as select conrelid::regclass as owner, conname, pg_get_constraintdef(oid) as rule
      from pg_constraint where contype = 'f' and connamespace = current_schema::regnamespace
        and starts_with(conrelid::regclass::text, lower('${prefix}'))`,
    forEachLink("format('alter table %s drop constraint %I', owner, conname)"),
    ...fill,
    forEachLink("format('alter table %s add constraint %I %s not valid', owner, conname, rule)"),
  ],
  mysql: (fill) => ["set foreign_key_checks = 0", ...fill],
};

function forEachLink(statement) {
  return `do $$ declare one text; begin for one in select ${statement} from links loop execute one; end loop; end $$`;
}

/** How long the requests of one round take on the small repository. */
const ROUND_MS = 50;

/** The URL and table prefix of a repository with `count` executions. It is made once. */
function history(bench, dialect, count) {
  return bench.once(`history-${dialect}-${count}`, () => {
    const file = bench.path(`history-${count}.db`);
    const url = dialect === "sqlite" ? `sqlite:${file}` : bench[dialect];
    const tablePrefix = `H${count}_`;
    const place = ["--db", url, "--table-prefix", tablePrefix];
    bench.run(bench.batchwright("empty-tasklet.ts", ...place, "--next"));

    const statements = QUICKLY[dialect](historyStatements(dialect, tablePrefix, count), tablePrefix);
    const tables = filledTables(statements).join(", ");
    if (dialect === "sqlite") new Sqlite(file).exec(statements.join(";")).close();
    if (dialect === "postgres") bench.run(bench.psql(...statements, `vacuum analyze ${tables}`, bench.checkpoint));
    if (dialect === "mysql") bench.run(bench.mariadb(...statements, `analyze table ${tables}`));
    return { url, tablePrefix, place };
  });
}

/** Asks in this process, since starting one takes longer than a hundred pages. */
async function asker({ url, tablePrefix }, path) {
  const repository = await openRepository(url, { tablePrefix, create: false });
  const handler = createHandler({ repository, token: false });
  const ask = async (times = 1) => {
    let page;
    for (let time = 0; time < times; time++) {
      const response = await handler(new Request(`http://localhost/api/${path}`));
      if (!response.ok) throw new Error(await response.text());
      page = await response.json();
    }
    return (page.items ?? page.failures).length;
  };
  return { ask, close: () => repository.close() };
}

/** @type {import("../run.js").Workload[]} */
export default ["sqlite", "postgres", "mysql"].flatMap((dialect) => [
  // The pages come first, since the runs add to the history.
  ...Object.entries(PAGES).map(([name, [path, items]]) => ({
    name: `history-${dialect}-${name}`,
    target: 1.5,
    rounds: 7,
    async setUp(bench) {
      const few = await asker(history(bench, dialect, FEW), path);
      const many = await asker(history(bench, dialect, bench.rows), path);
      const tearDown = () => Promise.all([few.close(), many.close()]);
      let times = 0;
      try {
        assert.deepEqual([await few.ask(), await many.ask()], [items, items]);
        for (const end = performance.now() + bench.scaled(ROUND_MS); performance.now() < end; times++) await few.ask();
        await many.ask(times);
      } catch (error) {
        await tearDown();
        throw error;
      }
      return { floor: { call: () => few.ask(times) }, job: { call: () => many.ask(times) }, tearDown };
    },
  })),
  ...Object.entries(RUNS).map(([name, argsFor]) => ({
    name: `history-${dialect}-${name}`,
    target: 1.5,
    // A thousand partitions take long enough to be steady.
    rounds: name === "partitions" ? 1 : 3,
    async setUp(bench) {
      const on = (count) => ({
        command: bench.batchwright(...argsFor(bench), ...history(bench, dialect, count).place, "--next"),
      });
      return { floor: on(FEW), job: on(bench.rows) };
    },
  })),
]);
