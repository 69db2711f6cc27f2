import type { Row } from "../../domain/sql.ts";
import { messageOf } from "../../errors/errors.ts";
import { frequent, statement, type Driver } from "../driver.ts";
import { toLink } from "../sandbox/footprint.ts";
import { MOVES_SEQUENCE, type SandboxRules } from "../sandbox/sandbox-rules.ts";
import { namesIn, writesIn } from "../sql-text.ts";
import type { MysqlConnection } from "./mysql-connection.ts";
import { mysqlDialect } from "./mysql-dialect.ts";
import { codeOf } from "./mysql-script.ts";
import { SCHEMA_CHANGE, WITHOUT_TRANSACTIONS } from "./transaction-checks.ts";

const OWN_SCHEMAS = "('mysql', 'information_schema', 'performance_schema', 'sys')";

const PLACE = statement(
  "select concat_ws(' ', @@hostname, @@port, @@datadir) as server, lower(database()) as `schema`",
);

const TABLES = statement(`
  select lower(table_name) as name, engine as engine, e.transactions as transactions
  from information_schema.tables t left join information_schema.engines e using (engine) where table_schema not in ${OWN_SCHEMAS}`);

/** All SQL that runs in place of a name, or when a table of that name is written to. Its text is null if it is hidden. */
const DEFINITIONS = statement(`
  select lower(table_schema) as \`schema\`, lower(table_name) as name, nullif(view_definition, '') as text, 'view' as kind
  from information_schema.views where table_schema not in ${OWN_SCHEMAS}
  union all select lower(routine_schema), lower(routine_name), routine_definition, 'routine'
  from information_schema.routines where routine_schema not in ${OWN_SCHEMAS}
  union all select lower(trigger_schema), lower(event_object_table), action_statement, 'trigger'
  from information_schema.triggers where trigger_schema not in ${OWN_SCHEMAS}`);

const KEYS_INTO_OTHER_SCHEMAS = statement(`
  select lower(constraint_schema) as \`schema\`, lower(table_name) as name,
    concat('\`', unique_constraint_schema, '\`.\`', referenced_table_name, '\`') as text
  from information_schema.referential_constraints where unique_constraint_schema <> constraint_schema`);

/** The server warns of a rollback in a transaction that has changed what it cannot undo, which the connection makes an error. */
const CHECK_ENGINES = ["savepoint batchwright_engines", "rollback to savepoint batchwright_engines"].map(frequent);

const CREATE_IF_MISSING = /^\s*create\s+table\s+if\s+not\s+exists\s+(?:`([^`]+)`|([\w$]+))(?=[\s(])(?![^]*\bselect\b)/i;

export async function mysqlSandbox(driver: Driver): Promise<SandboxRules> {
  const tables = new Set((await driver.read(driver.compile(mysqlDialect.tableNames))).map(({ name }) => name));
  const [{ server, schema } = {}] = await driver.read(PLACE);
  const definitions = await driver.read(DEFINITIONS);
  const links = [...definitions, ...(await driver.read(KEYS_INTO_OTHER_SCHEMAS))].map(toLink);
  const { written, named } = lastingNames(await driver.read(TABLES), definitions);
  return {
    namespaces: { server: String(server), schema: String(schema), links },
    commit: (connection) => connection.run(CHECK_ENGINES),
    isLasting: (error) => messageOf(error) === WITHOUT_TRANSACTIONS,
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
      if (written.size === 0) return undefined;
      if (/^execute\b/.test(code)) return "It may write to a table whose engine has no transactions";
      const names = namesIn(text);
      const reasons = [
        ...names.map((name) => named.get(name)),
        ...targetsOf(text, code).map((name) => written.get(name)),
      ];
      return reasons.find((reason) => reason !== undefined);
    },
  };
}

/** The names among which are all the tables that a statement itself may write to. */
function targetsOf(text: string, code: string): readonly string[] {
  if (/^\(?(select|show)\b/.test(code)) return [];
  const [first] = /^(insert|replace)\b/.test(code) ? writesIn(text) : [];
  return namesIn(first?.table ?? text);
}

type Reasons = Map<string, string>;

/** Why a write may last, for each name that leads to one when it is `written` to, and for each that does when it is merely `named`. */
function lastingNames(tables: readonly Row[], rows: readonly Row[]): { written: Reasons; named: Reasons } {
  const [written, named]: [Reasons, Reasons] = [new Map(), new Map()];
  for (const { name, engine } of tables.filter(({ transactions }) => transactions === "NO")) {
    written.set(String(name), `Table ${String(name)} has the engine ${String(engine)}, which cannot roll a write back`);
  }
  const visible = new Set(tables.map(({ name }) => name));
  const definitions = rows.map((row) => ({ ...toLink(row), kind: String(row.kind) }));
  const mark = ({ name, kind }: (typeof definitions)[number], reason: string, runs = kind === "routine"): void => {
    if (!written.has(name)) written.set(name, reason);
    if (runs) named.set(name, reason);
  };
  for (const each of definitions) {
    const writes = writesIn(codeOf(each.text.replaceAll("`", "")).replaceAll(/\b(key|for) update\b/g, ""));
    const isUnknown = writes.some(
      ({ verb, table, names }) => (table ?? verb === "update") && !names.some((name) => visible.has(name)),
    );
    if (each.text !== "" && !isUnknown) continue;
    const what = each.kind === "trigger" ? "A trigger of" : `The ${each.kind}`;
    mark(
      each,
      `${what} ${each.name} may write to a table that cannot roll back, and this account is not allowed to see whether it does`,
    );
  }
  const naming = definitions.map((each) => ({ each, names: new Set(namesIn(each.text)) }));
  // The loop also visits the entries that it adds.
  for (const [reached, reason] of written) {
    for (const { each, names } of naming) {
      // SQL that is put together while it runs may name any table.
      if (each.name === reached || !(names.has(reached) || names.has("execute"))) continue;
      const runs = each.kind === "routine" || (each.isAlias && named.has(reached));
      mark(each, `${reason}, and a view, trigger or routine may lead from ${each.name} to ${reached}`, runs);
    }
  }
  return { written, named };
}
