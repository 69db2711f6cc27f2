// Fills a repository with history, by SQL, since a million launches would take hours.

/** The first execution is created at this time, and one more each second. */
export const START = Date.UTC(2020, 0, 1);

const WORDS = {
  sqlite: {
    numbers: (last) =>
      `(with recursive s (n) as (select 2 union all select n + 1 from s where n < ${last}) select n from s)`,
    time: `strftime('%Y-%m-%d %H:%M:%f', '2020-01-01', n || ' seconds')`,
  },
  postgres: {
    numbers: (last) => `(select generate_series(2, ${last}) as n)`,
    time: `timestamp '2020-01-01' + n * interval '1 second'`,
  },
  mysql: { numbers: (last) => `(select seq as n from seq_2_to_${last})`, time: `'2020-01-01' + interval n second` },
};

/**
 * The statements that take a repository in which `empty-tasklet` has run once to `count` executions. That job has half
 * of them, `retired` the oldest quarter, `rare` a few of the first, and `nightly` the rest. A third failed, of which a
 * third were resumed, and one of the first stopped.
 */
export function historyStatements(dialect, prefix, count) {
  const { numbers, time } = WORDS[dialect];
  const all = `(select n, case when n % 9 = 2 then n - 1 else n end as i, ${time} as t from ${numbers(count)} s) h`;
  const job = `case when i = 1 then 'empty-tasklet' when i < 5 then 'rare' when i <= ${count / 4} then 'retired'
    when i % 3 = 0 then 'nightly' else 'empty-tasklet' end`;
  const status = `case when n = 3 then 'STOPPED' when n % 3 = 1 then 'FAILED' else 'COMPLETED' end`;
  const life = "CREATE_TIME, START_TIME, END_TIME, LAST_UPDATED, STATUS, EXIT_CODE";
  const lived = `t, t, t, t, ${status}, ${status}`;
  const fill = (table, columns, values, where = "1 = 1") =>
    `insert into ${prefix}${table} (${columns}) select ${values} from ${all} where ${where}`;
  const first = (table, column) => `(select ${column} from ${prefix}${table} f where f.${keyOf(table)} = 1)`;
  const parameter = (name, type, value) =>
    fill(
      "JOB_EXECUTION_PARAMS",
      "JOB_EXECUTION_ID, PARAMETER_NAME, PARAMETER_TYPE, PARAMETER_VALUE, IDENTIFYING",
      `n, '${name}', '${type}', ${value}, 'Y'`,
    );
  const context = (of) =>
    fill(
      `${of}_CONTEXT`,
      `${of}_ID, SHORT_CONTEXT, SERIALIZED_CONTEXT`,
      `n, '{}', ${first(`${of}_CONTEXT`, "SERIALIZED_CONTEXT")}`,
    );
  const sequences = ["JOB_INSTANCE", "JOB_EXECUTION", "STEP_EXECUTION"];

  return [
    `update ${prefix}JOB_EXECUTION set CREATE_TIME = '2020-01-01 00:00:01.000'`,
    fill("JOB_INSTANCE", "JOB_INSTANCE_ID, VERSION, JOB_NAME, JOB_KEY", `n, 1, ${job}, concat('key', n)`, "i = n"),
    fill("JOB_EXECUTION", `JOB_EXECUTION_ID, VERSION, JOB_INSTANCE_ID, ${life}`, `n, 1, i, ${lived}`),
    parameter("run.id", "number", "concat(i, '')"),
    parameter("region", "string", `case when n <= ${count / 4} then 'old' else 'new' end`),
    context("JOB_EXECUTION"),
    fill("JOB_LAUNCH", "JOB_EXECUTION_ID, GIVEN_KEY, DIRECTORY", `n, ${first("JOB_LAUNCH", "GIVEN_KEY")}, '/'`),
    fill("EXECUTION_FLOW", "JOB_EXECUTION_ID, JOB_NAME, FLOW_KEY", `n, ${job}, ${first("EXECUTION_FLOW", "FLOW_KEY")}`),
    fill(
      "STEP_EXECUTION",
      `STEP_EXECUTION_ID, VERSION, STEP_NAME, JOB_EXECUTION_ID, ${life}`,
      `n, 1, 'nothing', n, ${lived}`,
    ),
    context("STEP_EXECUTION"),
    fill(
      "CHECKPOINT",
      "CHECKPOINT_KEY, JOB_INSTANCE_ID, STEP_NAME, VISIT, EPOCH, SEQ, PHASE, SKIP_COUNT, KIND",
      "concat('key', n), n, 'nothing', 1, 1, 1, 'completed', 0, 'tasklet'",
      "i = n",
    ),
    fill(
      "FLOW_TRAIL",
      "JOB_INSTANCE_ID, PLACE, STATUS, EXIT_CODE",
      "n, 'nothing#1', 'COMPLETED', 'COMPLETED'",
      "i = n",
    ),
    fill(
      "FAILURE",
      "JOB_EXECUTION_ID, STEP_EXECUTION_ID, DETAIL",
      `n, n, '{"name":"Error","message":"No.","causes":[]}'`,
      "n % 3 = 1",
    ),
    ...(dialect === "postgres" ? sequences.map((name) => `select setval('${prefix}${name}_SEQ', ${count})`) : []),
  ];
}

function keyOf(table) {
  return table.startsWith("STEP") ? "STEP_EXECUTION_ID" : "JOB_EXECUTION_ID";
}

/** The tables that {@link historyStatements} fills, for a server to gather their statistics as it would by itself. */
export function filledTables(statements) {
  return [...new Set(statements.flatMap((statement) => /^insert into (\w+)/.exec(statement)?.[1] ?? []))];
}
