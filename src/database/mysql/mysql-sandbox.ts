import { frequent, statement, type Driver } from "../driver.ts";
import { MOVES_SEQUENCE, type SandboxRules } from "../sandbox/sandbox-rules.ts";
import { namesIn } from "../sql-text.ts";
import type { MysqlConnection } from "./mysql-connection.ts";
import { mysqlDialect } from "./mysql-dialect.ts";
import { codeOf } from "./mysql-script.ts";
import { SCHEMA_CHANGE } from "./transaction-checks.ts";

const OWN_SCHEMAS = "('mysql', 'information_schema', 'performance_schema', 'sys')";

const WITHOUT_TRANSACTIONS = statement(`
  select lower(table_name) as name, engine as engine from information_schema.tables t join information_schema.engines e using (engine)
  where e.transactions = 'NO' and table_schema not in ${OWN_SCHEMAS}`);

/** All SQL that runs in place of a name, or when a table of that name is written to. Its text is null if it is hidden. */
const DEFINITIONS = statement(`
  select lower(table_name) as name, nullif(view_definition, '') as text, 0 as runs
  from information_schema.views where table_schema not in ${OWN_SCHEMAS}
  union all select lower(routine_name), routine_definition, 1
  from information_schema.routines where routine_schema not in ${OWN_SCHEMAS}
  union all select lower(event_object_table), action_statement, 0
  from information_schema.triggers where trigger_schema not in ${OWN_SCHEMAS}`);

/** The server warns of a rollback in a transaction that has changed what it cannot undo, which the connection makes an error. */
const CHECK_ENGINES = ["savepoint batchwright_engines", "rollback to savepoint batchwright_engines"].map(frequent);

const CREATE_IF_MISSING = /^\s*create\s+table\s+if\s+not\s+exists\s+(?:`([^`]+)`|([\w$]+))(?=[\s(])(?![^]*\bselect\b)/i;

export async function mysqlSandbox(driver: Driver): Promise<SandboxRules> {
  const tables = new Set((await driver.read(driver.compile(mysqlDialect.tableNames))).map(({ name }) => name));
  const { reasons, routines } = await lastingNames(driver);
  return {
    commit: (connection) => connection.run(CHECK_ENGINES),
    // A transaction cannot be made read-only once it has begun. The savepoint undoes a write all the same.
    readOnly: { enter: [], leave: [] },
    // This driver's connections are their own `native`.
    cursor: (connection, query) => (connection.native as MysqlConnection).cursor(query),

    standIn(text) {
      const [, quoted, plain] = CREATE_IF_MISSING.exec(text) ?? [];
      return tables.has(quoted ?? plain) ? "do 0" : undefined;
    },

    refusalOf(text) {
      const code = codeOf(text);
      if (SCHEMA_CHANGE.test(code)) return "On MySQL and MariaDB a change of the schema commits by itself";
      if (/\bsetval ?\(/.test(code)) return MOVES_SEQUENCE;
      if (/\binto (out|dump)file\b/.test(code)) return "It writes a file on the server";
      if (reasons.size === 0) return undefined;
      if (/^execute\b/.test(code)) return "It may write to a table whose engine has no transactions";
      const isQuery = /^\(?(select|show)\b/.test(code);
      const name = namesIn(text).find((each) => reasons.has(each) && (!isQuery || routines.has(each)));
      return name && reasons.get(name);
    },
  };
}

/** Each name through which a write may reach a table that cannot roll it back, with the reason in words. */
async function lastingNames(driver: Driver): Promise<{ reasons: Map<string, string>; routines: Set<string> }> {
  const reasons = new Map<string, string>();
  for (const { name, engine } of await driver.read(WITHOUT_TRANSACTIONS)) {
    reasons.set(String(name), `Table ${String(name)} has the engine ${String(engine)}, which cannot roll a write back`);
  }
  const rows = reasons.size > 0 ? await driver.read(DEFINITIONS) : [];
  const definitions = rows.map(({ name, text }) => ({
    name: String(name),
    // What is hidden, or put together while it runs, may name any table.
    names: typeof text === "string" && !/\bexecute\b/i.test(text) ? new Set(namesIn(text)) : undefined,
  }));
  // The loop also visits the entries that it adds.
  for (const [reached, reason] of reasons) {
    for (const { name, names } of definitions) {
      if (reasons.has(name) || names?.has(reached) === false) continue;
      reasons.set(name, `${reason}, and a view, trigger or routine may lead from ${name} to ${reached}`);
    }
  }
  return { reasons, routines: new Set(rows.filter(({ runs }) => runs).map(({ name }) => String(name))) };
}
