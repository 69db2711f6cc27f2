import { frequent, statement, type Driver } from "../driver.ts";
import { toLink } from "../sandbox/footprint.ts";
import { MOVES_SEQUENCE, type SandboxRules } from "../sandbox/sandbox-rules.ts";
import { codeIn } from "../script.ts";
import { openCursor } from "./postgres-connection.ts";

const CHECK_NOW = ["set constraints all immediate", "set constraints all deferred"].map(frequent);

/** No statement gives all constraints their initial mode back, so these are named. */
const INITIALLY_IMMEDIATE = frequent(`
  select string_agg(distinct format('%s.%I', connamespace::regnamespace, conname), ', ') as names from pg_constraint
  where condeferrable and not condeferred and has_schema_privilege(connamespace, 'usage')
    and not pg_is_other_temp_schema(connamespace)`);

const LASTING: readonly (readonly [RegExp, string])[] = [
  [/\bsetval\s*\(/i, MOVES_SEQUENCE],
  [/^\s*copy\b[^]*\b(program|to(?!\s+stdout))\b|\blo_export\s*\(/i, "It writes a file or runs a program on the server"],
  [/\bdblink(_exec|_send_query)?\s*\(/i, "dblink commits on a connection of its own"],
];

const PLACE = statement(`
  select extract(epoch from pg_postmaster_start_time()) || current_database() as server, lower(current_schema()) as schema`);

/** Views, foreign keys, tables further along the search path, routines and triggers. No function here fails on a table that is being dropped. */
const LINKS = statement(`
  with schemas as (select oid, lower(nspname) as schema, nspname from pg_namespace where nspname !~ '^(pg_|information_schema$)'),
  relations as (
    select c.oid, schema, nspname, lower(relname) as name, format('%I.%I', nspname, relname) as text
    from pg_class c join schemas s on s.oid = relnamespace where relkind in ('r', 'p', 'v'))
  select v.schema, v.name, t.text, 'view' as kind from pg_rewrite r join relations v on v.oid = ev_class
    join pg_depend d on classid = 'pg_rewrite'::regclass and objid = r.oid join relations t on t.oid = refobjid and t.oid <> v.oid
  union select c.schema, c.name, t.text, 'key' from pg_constraint
    join relations c on c.oid = conrelid join relations t on t.oid = confrelid and t.schema <> c.schema
  union select lower(current_schema()), name, text, 'view' from relations
    where case when nspname = any ((current_schemas(false))[2:]) then pg_table_is_visible(oid) end
  union select schema, lower(proname), prosrc, 'routine' from pg_proc join schemas s on s.oid = pronamespace
  union select schema, name, prosrc, 'trigger' from pg_trigger join relations t on t.oid = tgrelid
    join pg_proc p on p.oid = tgfoid where not tgisinternal`);

export async function postgresSandbox(driver: Driver): Promise<SandboxRules> {
  const [{ server, schema } = {}] = await driver.read(PLACE);
  const links = (await driver.read(LINKS)).map(toLink);
  return { ...RULES, namespaces: { server: String(server), schema: String(schema), links } };
}

const RULES: SandboxRules = {
  async commit(connection) {
    const [immediate] = await connection.run([...CHECK_NOW, INITIALLY_IMMEDIATE]);
    const names = immediate?.names;
    if (typeof names === "string") await connection.run([{ text: `set constraints ${names} immediate`, values: [] }]);
  },
  // As outside a sandbox, a look-up does not wait for a lock for ever.
  readOnly: { enter: ["set transaction read only", "set local lock_timeout = '3s'"].map(frequent), leave: [] },
  // The cursor ends with the savepoint around it, and must not end the transaction.
  cursor: (connection, query) => openCursor({ run: (statements) => connection.run(statements), rollback() {} }, query),
  refusalOf(text) {
    // The body of a DO block is a string.
    const code = /^\s*do\b/i.test(codeIn(text)) ? text : codeIn(text);
    return LASTING.find(([pattern]) => pattern.test(code))?.[1];
  },
};
